//! Objects out to OpenTofu, and its outputs in.

use std::process::Command;

use crate::support::*;

fn tofu(c: &Checkout, w: &World, arguments: &str) -> String {
    let mut tofu = Command::new("tofu");
    tofu.env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .current_dir(c.path().join("tf"))
        .args(arguments.split(' '))
        .env("HOME", c.path())
        .env("KUBE_CONFIG_PATH", w.plane.kubeconfig_file());
    kit::run(tofu.env("CHECKPOINT_DISABLE", "1").arg("-no-color"), "")
}

#[test]
fn a_module_applies_plans_empty_and_destroys() {
    let w = world();
    let text = "${var.x} $${y} $$${z} %{ if a } %%{ 100% $ \\ \"q\" \n é";
    let inside = |manifest: &str| merged(manifest, "metadata: {namespace: $NS-tf}");
    let manifests = [
        inside(&config_map("a.b", text)),
        inside(&config_map("a-b", "1")),
        inside(&deployment("web", 1)),
        inside(&service("web")),
        namespace("$NS-tf"),
    ];
    let c = Checkout::of(&w, &[("app/a.yaml", &manifests.join("\n"))]);
    c.write(&[(
        "tf/main.tf.json",
        &c.run(
            "build app -o terraform",
            0,
            &["\"kubernetes_manifest.namespace_$NS-tf\"", "\"deployment_$NS-tf_web\""],
        ),
    )]);
    let installed = std::fs::canonicalize(format!(
        "{}/.tools/test/plugins/registry.terraform.io/hashicorp/kubernetes/3.1.0/linux_amd64",
        kit::ROOT
    ))
    .unwrap();
    let version = c.path().join("plugins/registry.opentofu.org/hashicorp/kubernetes/3.1.0");
    std::fs::create_dir_all(&version).unwrap();
    std::os::unix::fs::symlink(installed, version.join("linux_amd64")).unwrap();
    tofu(&c, &w, "init -plugin-dir=../plugins");
    tofu(&c, &w, "apply -auto-approve");
    assert_eq!(live_value(&w.api.within(&w.expand("$NS-tf")), "a.b"), text);
    tofu(&c, &w, "plan -detailed-exitcode");
    tofu(&c, &w, "destroy -auto-approve");
    w.api.await_gone(&w.expand("Namespace/$NS-tf"));
}

const USES_OUTPUTS: &str = r#"package app
    out: {apiVersion: "v1", kind: "ConfigMap", metadata: {name: "a", namespace: "a"}, data: k: values.db.host}
    leak: {apiVersion: "v1", kind: "ConfigMap", metadata: {name: "a", namespace: "a"}, data: k: values.password}"#;

/// Returns a checkout with a state and its `outputs.json`, in which `password` is sensitive.
fn with_outputs(w: &World) -> Checkout {
    let outputs = "output \"db\" { value = { host = \"db.internal\" } }\noutput \"password\" {\n value = \"hunter-two\"\n sensitive = true\n}";
    let c = Checkout::of(w, &[("tf/main.tf", outputs), ("app/a.cue", USES_OUTPUTS)]);
    tofu(&c, w, "apply -auto-approve");
    c.write(&[("outputs.json", &tofu(&c, w, "output -json"))]);
    c
}

#[test]
fn outputs_or_a_state_file_become_values() {
    let w = world();
    let c = with_outputs(&w);
    for file in ["outputs.json", "tf/terraform.tfstate"] {
        c.run(
            &format!("build app -e out -o terraform --values-from-terraform {file}"),
            0,
            &["db.internal"],
        );
    }
}

#[test]
fn a_sensitive_output_is_printed_only_on_request_and_never_in_an_error() {
    let w = world();
    let c = with_outputs(&w);
    let leak = "build app -e leak -o terraform --values-from-terraform outputs.json";
    c.run(leak, 2, &["--allow-secrets"]);
    c.run(&format!("{leak} --allow-secrets"), 0, &["hunter-two"]);
    c.write(&[("app/a.cue", &format!("{USES_OUTPUTS}\nbad: values.password + \"\" & int"))]);
    c.run(leak, 2, &["\"***\""]);
}

#[test]
fn a_secret_is_not_written_as_terraform_unasked() {
    let c = Checkout::new(&[("a.yaml", &secret("s", &json!({})))]);
    c.run("build --target-namespace a -o terraform", 2, &["--allow-secrets"]);
}
