//! Holds the schemas that `vet` goes by against a real API server.

use std::{collections::BTreeMap, process::Command};

use kit::{documents, merge};

use crate::support::*;

const WIDGET_SPEC: &str = "
type: object
required: [name, size]
properties:
  name: {type: string, pattern: '^[a-z]+$'}
  size: {type: integer, minimum: 1, default: 1}
  mode: {type: string, pattern: '^(?i)(abort|warn)?$', enum: [Warn, Warn, Abort]}
  word: {type: string, pattern: '^\\S+$'}
  port: {x-kubernetes-int-or-string: true}
  open: {type: object, x-kubernetes-preserve-unknown-fields: true}
  embedded: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
  one:
    type: object
    properties: {a: {type: integer}, b: {type: integer}}
    oneOf: [{required: [a]}, {required: [b]}]
";

/// Defines the kind Widget, and waits until the server publishes its schema. Returns the CRD.
fn define_widgets(w: &World) -> Value {
    let mut crd = documents(&w.expand(&widget_crd(&["v1"]))).remove(0);
    let schema = json!({"type": "object", "properties": {"spec": documents(WIDGET_SPEC)[0]}});
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema;
    w.api.define(std::slice::from_ref(&crd));
    let path = w.expand("/openapi/v3/apis/$NS.example/v1");
    until("the schema", || {
        w.api.send("GET", &path, "json", "").is_ok_and(|it| it.to_string().contains("embedded"))
    });
    crd
}

/// Other tests define kinds and break aggregated APIs, so this has a plane of its own.
fn own_world(plane: &Plane) -> World<'_> {
    World::start(plane, Launch::new(CONTROLLER))
}

/// Returns the fields that `vet` finds fault with in each of the objects.
fn faults(objects: &[Value], schemas: &str) -> Vec<Vec<String>> {
    let c = Checkout::new(&[]);
    for (index, object) in objects.iter().enumerate() {
        c.write(&[(&format!("{index}.json"), &object.to_string())]);
    }
    let line =
        format!("vet --manifests *.json --target-namespace a --strict -o json --schemas {schemas}");
    let report: Value = serde_json::from_slice(&c.command(&line).output().unwrap().stdout).unwrap();
    let mut faults = vec![Vec::new(); objects.len()];
    for finding in report["findings"].as_array().unwrap() {
        let index =
            finding["file"].as_str().and_then(|it| it.strip_suffix(".json")?.parse::<usize>().ok());
        assert!(index.is_some(), "{finding}");
        faults[index.unwrap()].push(finding["field"].as_str().unwrap().to_owned());
    }
    faults
}

#[test]
fn vet_gives_the_servers_verdict_by_the_bundled_schemas_and_by_the_servers_own() {
    let plane = Plane::start().with_crds();
    let w = own_world(&plane);
    let crd = define_widgets(&w);
    let [mut objects, mut expected] = [const { Vec::new() }; 2];
    for group in documents(&w.expand(include_str!("verdicts.yaml")))[0].as_array().unwrap() {
        for case in group["cases"].as_array().unwrap() {
            let mut object = group["object"].clone();
            object["metadata"] = json!({"name": format!("case-{}", objects.len())});
            merge(&mut object, &case[1]);
            let verdict = server_side(&w, &object.to_string(), true);
            assert_eq!(verdict.is_ok(), case[0] == "", "{object}: {verdict:?}");
            objects.push(object);
            expected.push(case[0].clone());
        }
    }
    let c = Checkout::of(&w, &[("crd.json", &crd.to_string())]);
    c.run("schemas", 0, &["kinds to schemas"]);
    for schemas in ["crd.json", "schemas"] {
        let faults = faults(&objects, c.path().join(schemas).to_str().unwrap());
        for ((object, field), faults) in objects.iter().zip(&expected).zip(faults) {
            assert_eq!(faults.join(" "), *field, "{object}, by {schemas}");
        }
    }
}

/// Returns a value with every field that the server's schema has, down to where a type repeats.
fn filled<'a>(schema: &'a Value, types: &'a Value, around: &mut Vec<&'a str>) -> Value {
    if let Some(name) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
        let name = name.rsplit('/').next().unwrap();
        if around.contains(&name) {
            return json!({});
        }
        around.push(name);
        let value = filled(&types[name], types, around);
        around.pop();
        return value;
    }
    match schema["type"].as_str() {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        Some("array") => json!([filled(&schema["items"], types, around)]),
        Some("boolean") => true.into(),
        Some("object") if schema["additionalProperties"].is_object() => {
            json!({"a": filled(&schema["additionalProperties"], types, around)})
        }
        Some("object") => {
            let fields = schema["properties"].as_object().into_iter().flatten();
            fields.map(|(name, field)| (name, filled(field, types, around))).collect()
        }
        Some("string") => "1234".into(),
        _ => 1.into(),
    }
}

#[test]
fn the_bundled_schemas_take_every_field_of_every_kind_that_the_server_has() {
    let plane = Plane::start();
    let api = plane.api("default");
    let get = |path: &str| api.send("GET", &format!("/openapi/v3{path}"), "json", "").unwrap();
    let mut objects = BTreeMap::new();
    for path in get("")["paths"].as_object().unwrap().keys().filter(|it| it.starts_with("api")) {
        let types = get(&format!("/{path}"))["components"]["schemas"].take();
        for (name, schema) in types.as_object().into_iter().flatten() {
            let named = &schema["x-kubernetes-group-version-kind"][0];
            let is_object = schema["properties"]["metadata"].to_string().contains("ObjectMeta");
            // Subresources have kinds too.
            let kind = named["kind"]
                .as_str()
                .filter(|it| !["Eviction", "Scale", "TokenRequest"].contains(it));
            let Some(kind) = kind.filter(|_| is_object) else { continue };
            let api_version =
                [&named["group"], &named["version"]].map(|it| it.as_str().unwrap()).join("/");
            let mut object = filled(schema, &types, &mut Vec::new());
            let identity = json!({"apiVersion": api_version.trim_start_matches('/'), "kind": kind});
            merge(&mut object, &identity);
            object["metadata"]["name"] = format!("a{}", objects.len()).into();
            objects.entry(name.clone()).or_insert(object);
        }
    }
    assert!(objects.len() > 50, "{}", objects.len());
    let values: Vec<_> = objects.values().cloned().collect();
    let faults = objects.keys().zip(faults(&values, &format!("{}/crds", kit::ROOT)));
    let faults: Vec<_> = faults.filter(|(_, faults)| !faults.is_empty()).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_clusters_kinds_can_be_imported_in_cue() {
    let plane = Plane::start().with_crds();
    let w = own_world(&plane);
    define_widgets(&w);
    let c = Checkout::of(&w, &[]);
    c.run("schemas --cue", 2, &["is not a CUE module"]);
    c.run("init", 0, &["flux-cue schemas --cue"]);
    c.run("schemas --cue", 0, &["kinds to ./cue.mod/gen"]);
    let types = r#"package app
        import (
            apps "k8s.io/apps/v1"
            core "k8s.io/core/v1"
            widgets "$NS.example/v1"
            flux "cue.contrib.flux.io/v1alpha1"
        )
        objects: deployment: apps.#Deployment
        objects: service: core.#Service
        objects: widget: widgets.#Widget & {spec: name: "a"}
        objects: instance: flux.#CueInstance & {spec: {interval: "1m", prune: true, sourceRef: {kind: "Bucket", name: "a"}}}
    "#;
    c.write(&[("types.cue", types)]);
    c.run("build -f instance.yaml", 0, &["kind: Widget", "kind: CueInstance", "replicas: 2"]);
    for (mistake, field) in
        [("deployment: spec: replica: 1", "replica"), ("widget: spec: size: \"1\"", "size")]
    {
        c.write(&[("mistake.cue", &format!("package app\nobjects: {mistake}"))]);
        c.run("build -f instance.yaml", 2, &[field]);
    }
}

#[test]
fn the_json_schemas_of_our_kinds_take_the_starter_and_refuse_a_slip() {
    let c = Checkout::new(&[]);
    c.run("init", 0, &[]);
    let good = std::fs::read_to_string(c.path().join("instance.yaml")).unwrap();
    c.write(&[("bad.yaml", &good.replace("prune:", "prun:"))]);
    let passes = |file| {
        let schema = format!("{}/schemas/cueinstance.json", kit::ROOT);
        let mut cue = Command::new("cue");
        cue.args(["vet", "jsonschema:", &schema, "yaml:", file]).current_dir(c.path());
        cue.output().unwrap().status.success()
    };
    assert!(passes("instance.yaml") && !passes("bad.yaml"));
}
