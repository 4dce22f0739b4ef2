//! Modules that `cue mod publish` has put into a registry.

use crate::support::*;

#[test]
fn a_published_cue_module_deploys_and_follows_a_new_version() {
    let w = world();
    let registry = CueRegistry::start();
    let source = json!({"kind": "OCIRepository"});
    let spec = json!({"sourceRef": source, "expressions": ["out"], "values": {"name": "a"}, "registry": {"config": registry.address}});
    w.instance("app", spec);
    for version in ["v0.1.0", "v0.2.0"] {
        let source = format!(
            r#"package app
            import "example.com/lib"
            values: name: string
            out: {{apiVersion: "v1", kind: "ConfigMap", metadata: name: values.name, data: k: "\(lib.greeting) {version}"}}"#
        );
        let dependencies = r#"deps: "example.com/lib@v0": {v: "v0.1.0", default: true}"#;
        registry.publish("example.com/app", version, dependencies, &[("app.cue", &source)]);
        // With `operation: copy`, source-controller serves the layer as it is.
        w.flux.publish(
            &w.api,
            "OCIRepository/source",
            version,
            &registry.zip("example.com/app", version),
        );
        await_value(&w.api, "a", &format!("hello {version}"));
    }
}
