//! Runs `flux-cue` as a user would.

use std::process::Command;

use crate::fixtures::{World, assert_contains};

const CLI: &str = env!("CARGO_BIN_EXE_flux-cue");

/// A directory in which `flux-cue` is run.
pub struct Checkout(pub tempfile::TempDir, Option<(std::path::PathBuf, String)>);

impl Checkout {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let checkout = Self(tempfile::tempdir().unwrap(), None);
        checkout.write(files);
        checkout
    }

    /// With the test's cluster and namespace.
    pub fn of(w: &World, files: &[(&str, &str)]) -> Self {
        let checkout = Self(
            tempfile::tempdir().unwrap(),
            Some((w.plane.kubeconfig_file(), w.namespace.clone())),
        );
        checkout.write(files);
        checkout
    }

    pub fn write(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            let path = self.0.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, self.expand(text)).unwrap();
        }
    }

    fn expand(&self, text: &str) -> String {
        text.replace("$NS", self.1.as_ref().map_or("default", |(_, namespace)| namespace))
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(CLI);
        command
            .current_dir(&self.0)
            .args(self.expand(line).split(' '))
            .env("HOME", self.0.path())
            .env("KUBECONFIG", "/nonexistent");
        command
            .env("CUE_REGISTRY", "none")
            .env_remove("KUBERNETES_SERVICE_HOST")
            .stdin(std::process::Stdio::null());
        if let Some((kubeconfig, namespace)) = &self.1 {
            command.env("KUBECONFIG", kubeconfig).args(["-n", namespace]);
        }
        command
    }

    /// Checks the exit code, and that the two outputs together hold each part. Returns standard output.
    #[track_caller]
    pub fn run(&self, line: &str, code: i32, parts: &[&str]) -> String {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let both = format!("{stdout}{stderr}");
        assert!(
            output.status.code() == Some(code) && !both.contains('\x1b'),
            "flux-cue {line}: {}\n{both}",
            output.status
        );
        for part in parts {
            assert_contains(&both, &[&self.expand(part)]);
        }
        stdout
    }
}
