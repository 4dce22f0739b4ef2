//! The repositories that the benchmark deploys.

use std::fs;

use kit::merge;
use serde_json::{Value, json};

/// The resources of an app's objects, as the audit log names them.
pub const RESOURCES: [&str; 4] = ["serviceaccounts", "services", "deployments", "ingresses"];

pub type Files = Vec<(&'static str, String)>;

/// Returns the objects of one app in Flux's own benchmark. `version` changes every object.
pub fn objects(name: &str, version: usize) -> [Value; RESOURCES.len()] {
    let object = |api_version: &str, kind: &str, rest: Value| {
        let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default", "labels": {"version": format!("v{version}")}}});
        merge(&mut object, &rest);
        object
    };
    let container = json!({"name": "app", "image": format!("app:{version}"), "ports": [{"name": "http", "containerPort": 8080}], "resources": {"limits": {"memory": "64Mi"}}});
    let pods = json!({"metadata": {"labels": {"app": "app"}}, "spec": {"serviceAccountName": name, "containers": [container]}});
    [
        object("v1", "ServiceAccount", json!({})),
        object(
            "v1",
            "Service",
            json!({"spec": {"selector": {"app": "app"}, "ports": [{"port": 80, "targetPort": "http", "protocol": "TCP"}]}}),
        ),
        object(
            "apps/v1",
            "Deployment",
            json!({"spec": {"selector": {"matchLabels": {"app": "app"}}, "template": pods}}),
        ),
        object(
            "networking.k8s.io/v1",
            "Ingress",
            json!({"spec": {"defaultBackend": {"service": {"name": name, "port": {"number": 80}}}}}),
        ),
    ]
}

pub fn module(body: &str) -> Files {
    vec![
        (
            "cue.mod/module.cue",
            "module: \"example.com/app\"\nlanguage: version: \"v0.16.0\"".into(),
        ),
        ("app.cue", format!("package app\n{body}")),
    ]
}

/// Returns a module that declares one app, which the tag `name` names.
pub fn app(version: usize) -> Files {
    module(&format!(
        "_name: string @tag(name)\nout: {}",
        json!(objects("NAME", version)).to_string().replace("\"NAME\"", "_name")
    ))
}

/// Writes the files to a directory, for a plain `cue export`.
pub fn write(files: &[(&str, String)]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = directory.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    directory
}

/// Returns a module that declares `count` copies of an app's Deployment.
pub fn deployments(count: usize, version: usize) -> Files {
    let [_, _, deployment, _] = objects("NAME", version);
    let object = deployment.to_string().replace("\"NAME\"", r#""app-\(i)""#);
    module(&format!(
        "import \"list\"\nout: [for i in list.Range(0, {count}, 1) {{{object}}}]\n#Policy: {{metadata: {{labels!: version!: =~\"^v\", ...}}, ...}}"
    ))
}
