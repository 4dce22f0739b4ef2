//! Tags, values, gates and registries.

use std::sync::{Arc, Mutex};

use base64::{Engine, prelude::*};

use crate::support::*;

fn program(data: &str) -> String {
    format!(
        "package app\nout: {{apiVersion: \"v1\", kind: \"ConfigMap\", metadata: name: \"out\", data: {{{data}}}}}"
    )
}

#[test]
fn a_changed_config_map_or_secret_wakes_the_instance() {
    let w = world();
    w.publish(&[(
        "a.cue",
        &program(
            r#"
        tag: *"unset" | string @tag(tag)
        zone: string @tag(z,var=zone)
        revision: string @tag(r,var=revision)
        name: string @tag(n,var=instanceName)
        k: "\(values.a.b) \(values.a.c) \(values.db.password)""#,
        ),
    )]);
    w.instance("app", json!({
        "expressions": ["out"],
        "tags": [{"name": "tag", "valueFrom": {"configMapKeyRef": {"name": "later", "key": "k", "optional": true}}}],
        "tagVars": [{"name": "zone", "valueFrom": {"secretKeyRef": {"name": "s", "key": "zone"}}}],
        "valuesFrom": [{"kind": "ConfigMap", "name": "base", "valuesKey": "k"}, {"kind": "Secret", "name": "s", "allKeys": true, "targetPath": "db"}],
        "values": {"a": {"c": "inline"}},
    }));
    w.failed("app", "BuildFailed", "Secret s not found");
    w.api.apply(&secret("s", &json!({"zone": "west", "password": "one"})));
    w.failed("app", "BuildFailed", "spec.valuesFrom: ConfigMap base not found");
    w.api.apply(&config_map("base", "a: {b: 1, c: 2}"));
    w.ready("app");
    assert_eq!(
        w.api.object("ConfigMap/out")["data"],
        json!({"tag": "unset", "zone": "west", "revision": w.revision(), "name": "app", "k": "1 inline one"})
    );
    w.api.apply(&secret("s", &json!({"zone": "west", "password": "two"})));
    await_value(&w.api, "out", "1 inline two");
    w.api.apply(&config_map("later", "set"));
    w.api.await_object("ConfigMap/out", |map| map["data"]["tag"] == "set");
}

#[test]
fn the_same_files_under_a_new_revision_are_built_again_if_they_use_it() {
    let w = world();
    w.publish(&[("a.cue", &program("k: string @tag(r,var=revision)"))]);
    w.instance("app", json!({"expressions": ["out"]}));
    w.ready("app");
    w.api.set_status("GitRepository/source", json!({"artifact": {"revision": "renamed"}}));
    await_value(&w.api, "out", "renamed");
}

#[test]
fn a_closed_gate_is_named_and_changes_nothing() {
    let w = world();
    let spec = |open: &str| json!({"expressions": ["out"], "tags": [{"name": "open", "value": open}], "gates": [{"name": "release", "expr": "open"}]});
    let publish = |name| {
        w.publish(&[(
            "a.cue",
            &format!(
                "package app\nopen: bool @tag(open,type=bool)\nout: {}",
                config_map(name, "1")
            ),
        )]);
    };
    publish("a");
    w.instance("app", spec("true"));
    w.ready("app");
    w.instance("app", spec("false"));
    w.failed("app", "GateClosed", "gate \"release\" is closed");
    publish("b");
    w.reconcile("app");
    assert_eq!(w.api.names("ConfigMap"), ["a"]);
    w.instance("app", spec("true"));
    w.ready("app");
    assert_eq!(w.api.names("ConfigMap"), ["b"]);
}

#[test]
fn the_target_namespace_leaves_cluster_scoped_objects_alone() {
    let role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "$NS",
        "metadata: {namespace: stray}",
    );
    let w =
        world_running(&[&role, &merged(&config_map("a", "1"), "metadata: {namespace: elsewhere}")]);
    assert_eq!(
        w.inventory("app"),
        ["a__ConfigMap", &w.expand("_$NS_rbac.authorization.k8s.io_ClusterRole")]
    );
}

#[test]
fn common_metadata_overrides_only_the_keys_that_it_has() {
    let w = world();
    w.declare(&[&merged(&config_map("a", "1"), "metadata: {labels: {team: own, kept: own}}")]);
    w.instance("app", json!({"commonMetadata": {"labels": {"team": "common"}, "annotations": {"note": "common"}}}));
    w.ready("app");
    let metadata = w.api.object("ConfigMap/a")["metadata"].take();
    assert_eq!(metadata["labels"]["team"], "common");
    assert_eq!(metadata["labels"]["kept"], "own");
    assert_eq!(metadata["annotations"]["note"], "common");
}

/// `cue mod registry` has no authentication, so this stands before it and asks for a password.
fn require_password(upstream: String, expected: String) -> (String, kit::Task) {
    let check = async move |request: axum::extract::Request| {
        let response = http::Response::builder();
        if request.headers().get("authorization").is_none_or(|given| *given != expected) {
            return response
                .status(401)
                .header("WWW-Authenticate", "Basic realm=\"test\"")
                .body(axum::body::Body::empty())
                .unwrap();
        }
        let answer = reqwest::get(format!("http://{upstream}{}", request.uri())).await.unwrap();
        let response = answer
            .headers()
            .iter()
            .fold(response.status(answer.status()), |response, (name, value)| {
                response.header(name, value)
            });
        response.body(answer.bytes().await.unwrap().into()).unwrap()
    };
    kit::serve(axum::Router::new().fallback(check))
}

const USES_LIBRARY: &str = "module: \"example.com/app\"\nlanguage: version: \"v0.16.0\"\ndeps: \"example.com/lib@v0\": v: \"v0.1.0\"";

/// A registry that holds `example.com/lib`, and asks for the password in the Secret `login`.
struct PrivateRegistry {
    address: String,
    /// This is behind it, and asks for no password.
    open: CueRegistry,
    _front: kit::Task,
}

fn private_registry(w: &World) -> PrivateRegistry {
    let open = CueRegistry::start();
    let password = BASE64_STANDARD.encode("tenant:password");
    let (url, front) = require_password(open.address.clone(), format!("Basic {password}"));
    let address = url.trim_start_matches("http://").to_owned();
    let docker = json!({"credsStore": "never-run", "auths": {&address: {"auth": password}}});
    w.api.apply(&secret("login", &json!({".dockerconfigjson": docker.to_string()})));
    PrivateRegistry { address, open, _front: front }
}

#[test]
fn a_private_module_needs_credentials_even_when_another_tenant_has_cached_it() {
    let w = world();
    let registry = private_registry(&w);
    w.publish(&[
        ("cue.mod/module.cue", USES_LIBRARY),
        (
            "a.cue",
            &program("k: lib.greeting")
                .replace("package app", "package app\nimport \"example.com/lib\""),
        ),
    ]);
    w.instance("app", json!({"expressions": ["out"], "registry": {"config": registry.address, "secretRef": {"name": "login"}}}));
    w.ready("app");
    assert_eq!(live_value(&w.api, "out"), "hello");
    w.instance(
        "anonymous",
        json!({"expressions": ["out"], "registry": {"config": registry.address}}),
    );
    w.failed("anonymous", "BuildFailed", "401");
    w.instance("offline", json!({"expressions": ["out"]}));
    w.failed("offline", "BuildFailed", "check spec.registry");
}

#[test]
fn a_loose_file_may_import_from_a_registry() {
    let w = world();
    let registry = private_registry(&w);
    let source = program("k: lib.greeting").replace("package app", "import \"example.com/lib\"");
    w.publish(&[("cue.mod/module.cue", USES_LIBRARY), ("dev/a.cue", &source)]);
    let registry = json!({"config": registry.address, "secretRef": {"name": "login"}});
    w.instance(
        "app",
        json!({"path": "dev", "inputs": ["a.cue"], "expressions": ["out"], "registry": registry}),
    );
    w.ready("app");
    assert_eq!(live_value(&w.api, "out"), "hello");
}

#[test]
fn a_commands_imports_are_fetched_before_it_loses_the_network() {
    let w = world_with(&["--allow-commands"]);
    let registry = private_registry(&w);
    let tool = r#"package app
        import ("tool/cli", "example.com/lib")
        command: dump: p: cli.Print & {text: "{apiVersion: v1, kind: ConfigMap, metadata: {name: \(lib.greeting)}}"}"#;
    w.publish(&[("cue.mod/module.cue", USES_LIBRARY), ("dump_tool.cue", tool)]);
    w.instance("app", json!({"command": "dump", "registry": {"config": format!("{}+insecure", registry.address), "secretRef": {"name": "login"}}}));
    w.ready("app");
    assert!(w.api.get("ConfigMap/hello").is_some());
}

#[test]
fn a_registry_that_fails_in_any_way_is_soon_asked_again() {
    let w = world();
    let registry = private_registry(&w);
    // A request fails if its path has the text. Without a status, its body is cut off.
    let fault = Arc::new(Mutex::new(None::<(&str, Option<u16>)>));
    let (shared, upstream) = (Arc::clone(&fault), registry.open.address.clone());
    let spoil = async move |uri: http::Uri| {
        let answer = reqwest::get(format!("http://{upstream}{uri}")).await.unwrap();
        let (mut status, mut headers) = (answer.status(), answer.headers().clone());
        let mut body = answer.bytes().await.unwrap();
        match shared.lock().unwrap().filter(|(part, _)| uri.path().contains(part)) {
            Some((_, Some(code))) => status = code.try_into().unwrap(),
            Some((_, None)) => body.truncate(body.len() / 2),
            None => {}
        }
        headers.remove("content-length");
        (status, headers, body)
    };
    let source = program("k: lib.greeting")
        .replace("package app", "package app\nimport \"example.com/lib\"");
    w.publish(&[("cue.mod/module.cue", USES_LIBRARY), ("a.cue", &source)]);
    for spoilt in
        [("manifests", Some(503)), ("manifests", Some(404)), ("blobs", Some(429)), ("blobs", None)]
    {
        *fault.lock().unwrap() = Some(spoilt);
        // Each address has a module cache of its own.
        let (url, _front) = kit::serve(axum::Router::new().fallback(spoil.clone()));
        let config = url.trim_start_matches("http://");
        w.instance("app", json!({"expressions": ["out"], "registry": {"config": config}}));
        assert_contains(&w.failed("app", "BuildFailed", ""), &["check spec.registry"]);
        *fault.lock().unwrap() = None;
        w.ready("app");
    }
}
