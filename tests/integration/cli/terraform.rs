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

#[test]
fn outputs_become_values_and_sensitive_ones_stay_secret() {
    let w = world();
    let source = "package app\nout: {apiVersion: \"v1\", kind: \"ConfigMap\", metadata: {name: \"a\", namespace: \"a\"}, data: k: values.db.host}
        leak: {apiVersion: \"v1\", kind: \"ConfigMap\", metadata: {name: \"a\", namespace: \"a\"}, data: k: values.password}
        bad: values.password + \"\" & int";
    let outputs = "output \"db\" { value = { host = \"db.internal\" } }\noutput \"password\" {\n value = \"hunter-two\"\n sensitive = true\n}";
    let c = Checkout::of(
        &w,
        &[
            ("tf/main.tf", outputs),
            ("app/a.cue", source.rsplit_once('\n').unwrap().0),
            ("secret/a.yaml", &secret("s", &json!({}))),
        ],
    );
    tofu(&c, &w, "apply -auto-approve");
    c.write(&[("outputs.json", &tofu(&c, &w, "output -json"))]);
    for file in ["outputs.json", "tf/terraform.tfstate"] {
        c.run(
            &format!("build app -e out -o terraform --values-from-terraform {file}"),
            0,
            &["db.internal"],
        );
    }
    let leak = "build app -e leak -o terraform --values-from-terraform outputs.json";
    c.run(leak, 2, &["--allow-secrets"]);
    c.run(&format!("{leak} --allow-secrets"), 0, &["hunter-two"]);
    c.run("build secret --target-namespace a -o terraform", 2, &["--allow-secrets"]);
    c.write(&[("app/a.cue", source)]);
    c.run(leak, 2, &["\"***\""]);
}
