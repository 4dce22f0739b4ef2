//! `flux-cue migrate` for a Timoni bundle.

use crate::support::*;

const BUNDLE: &str = r#"bundle: {
    apiVersion: "v1alpha1"
    name: "shop"
    instances: {
        store: {
            module: {url: "oci://registry.example/store", version: "1.2.3", digest: "sha256:abc"}
            namespace: "data"
            values: password: _secrets.password
        }
        if _secrets.password != "" {
            my_app: {module: url: "oci://registry.example/app", namespace: "web"}
        }
    }
}
_secrets: password: string"#;

#[test]
fn a_bundle_becomes_sources_and_instances_in_its_order() {
    let w = world();
    let cli = Checkout::new(&[
        ("bundle.cue", BUNDLE),
        ("other/secrets.cue", "_secrets: password: \"change-me\""),
    ]);
    cli.run("migrate -f bundle.cue", 2, &["bundle.cue:"]);
    let line = "migrate -f bundle.cue -f other/secrets.cue";
    let objects = kit::documents(&cli.run(line, 0, &["declare data, web", "in the clear"]));
    let [store_source, store, app_source, app] = &objects[..] else { panic!("{objects:#?}") };
    assert_eq!(store_source["spec"]["ref"], json!({"tag": "1.2.3", "digest": "sha256:abc"}));
    assert_eq!(store["spec"]["values"], json!({"password": "change-me"}));
    assert_eq!(app_source["spec"]["ref"], json!({"tag": "latest"}));
    assert_eq!(app["metadata"], json!({"name": "my-app", "namespace": "web"}));
    assert_eq!(app["spec"]["timoni"], json!({"name": "my_app", "namespace": "web"}));
    assert_eq!(app["spec"]["dependsOn"], json!([{"name": "store", "namespace": "data"}]));

    for object in kit::documents(&cli.run(&format!("{line} -n {}", w.api.namespace), 0, &[])) {
        w.api.try_apply(&object).unwrap();
    }
    assert_eq!(w.api.names("CueInstance"), ["my-app", "store"]);
}

#[test]
fn what_a_bundle_cannot_carry_over_is_named() {
    let bundle = r#"bundle: instances: {
        local: {module: url: "file://../module", namespace: "a"}
        app: {
            module: url: "oci://registry.example/app" @timoni(runtime:string:URL)
            namespace: "a"
            values: token: string @timoni(runtime:string:TOKEN)
            values: replicas: *2 | int @timoni(runtime:number:REPLICAS)
        }
    }"#;
    let cli =
        Checkout::new(&[("bundle.cue", bundle), ("bundle.yaml", "bundle: {}"), ("a.cue", "a: 1")]);
    let losses = ["instance local is left out", "no runtime fills REPLICAS, TOKEN, URL"];
    let objects = kit::documents(&cli.run("migrate -f bundle.cue", 1, &losses));
    assert_eq!(objects[0]["spec"]["url"], "oci://registry.example/app");
    assert_eq!(objects[1]["spec"]["values"], json!({"token": "${TOKEN}", "replicas": 2}));
    assert_eq!(objects[1]["spec"]["dependsOn"], Value::Null);
    cli.run("migrate -f bundle.yaml", 2, &["cue import"]);
    cli.run("migrate -f a.cue", 2, &["no Timoni bundle"]);
    for (edited, cause) in [
        (bundle.replace("values: token", "vaules: token"), "unknown field `vaules`"),
        (
            bundle.replace("token: string", "token: int, values: token: int"),
            "write its value in place of the @timoni attribute",
        ),
    ] {
        cli.write(&[("bundle.cue", &edited)]);
        cli.run("migrate -f bundle.cue", 2, &[cause]);
    }
}
