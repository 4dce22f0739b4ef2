//! Repositories for `vet --all` and `diff --all`.

use std::process::Command;

use super::{Checkout, Value, World, json, merged};

/// Returns a CueInstance in the namespace `apps` that applies the files of a folder there.
pub fn instance_of(name: &str, folder: &str, spec: &str) -> String {
    let plain = json!({
        "apiVersion": "cue.contrib.flux.io/v1alpha1",
        "kind": "CueInstance",
        "metadata": {"name": name, "namespace": "apps"},
        "spec": {
            "interval": "10m",
            "prune": true,
            "sourceRef": {"kind": "GitRepository", "name": "repo"},
            "root": folder,
            "defaultNamespace": "apps",
        },
    });
    merged(&plain.to_string(), &format!("spec: {{{spec}}}")) + "\n"
}

impl Checkout {
    /// Runs `vet` with these arguments. Returns each finding as `level place instance object field`.
    #[track_caller]
    pub fn findings(&self, arguments: &str, code: i32, parts: &[&str]) -> Vec<String> {
        let report = self.run(&format!("vet {arguments} -o json"), code, parts);
        let report: Value = serde_json::from_str(&report).unwrap();
        let findings = report["findings"].as_array().unwrap().iter().map(|finding| {
            let place = finding["file"].as_str().map(|file| format!("{file}:{}", finding["line"]));
            let [level, instance, object, field] =
                ["level", "instance", "object", "field"].map(|key| finding[key].as_str());
            let parts = [level, place.as_deref(), instance, object, field];
            parts.into_iter().flatten().collect::<Vec<_>>().join(" ").trim().to_owned()
        });
        findings.collect()
    }

    #[track_caller]
    pub fn git(&self, line: &str) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        git.args(["-c", "protocol.file.allow=always"]).args(line.split(' '));
        kit::run(git.current_dir(self.path()).env("HOME", self.path()), "")
    }

    #[must_use]
    pub fn committed(self) -> Self {
        self.git("init --quiet");
        self.git("add --all");
        self.git("commit --quiet --message base");
        self
    }

    pub fn remove(&self, file: &str) {
        std::fs::remove_file(self.path().join(file)).unwrap();
    }

    /// Runs `diff --all` against the last commit. Returns each change as `instance object action`,
    /// and an instance's state if it has not just changed.
    #[track_caller]
    pub fn changes(&self, code: i32, parts: &[&str]) -> Vec<String> {
        let report = self.run("diff --all --base HEAD -o json", code, parts);
        let report: Value = serde_json::from_str(&report).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut lines = Vec::new();
        for instance in report["instances"].as_array().unwrap() {
            let name = text(&instance["instance"]);
            if instance["state"] != "changed" {
                lines.push(format!("{name} {}", text(&instance["state"])));
            }
            for change in instance["objects"].as_array().unwrap() {
                lines.push(format!(
                    "{name} {} {}",
                    text(&change["object"]),
                    text(&change["action"])
                ));
            }
        }
        lines
    }
}

/// Applies a manifest of any kind in the test's namespace, or with `is_dry` only tries to. The error
/// is the server's refusal.
pub fn server_side(w: &World, manifest: &str, is_dry: bool) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, manifest).unwrap();
    let mut kubectl = w.plane.kubectl();
    kubectl.args(["apply", "--server-side", "-n", &w.api.namespace, "-f"]).arg(file.path());
    let output = kubectl.args(is_dry.then_some("--dry-run=server")).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}
