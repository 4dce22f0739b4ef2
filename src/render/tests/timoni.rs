//! Timoni modules. What is expected here is what `timoni build` gives for the same files.

use super::*;
use crate::object::NamespacedName;

const PRINTS_V: &str = r#"package main
    import "encoding/json"
    values: {...}
    timoni: {apiVersion: "v1alpha1", instance: {}}
    timoni: apply: a: [{apiVersion: "v1", kind: "ConfigMap", metadata: name: "a", data: v: json.Marshal(values.v)}]"#;

fn build(changes: &[(&str, &str)], fields: &Value) -> Result<Build, String> {
    let module = kit::read_tree(format!("{}/tests/fixtures/timoni", kit::ROOT));
    let module = module.iter().map(|(name, text)| (&**name, str::from_utf8(text).unwrap()));
    let files: BTreeMap<_, _> = module.chain(changes.iter().copied()).collect();
    let mut all = json!({"timoni": {}});
    kit::merge(&mut all, fields);
    let name = NamespacedName::new("apps", "shop");
    let (references, secrets) = (&References::new(), &mut Redactor::default());
    let inputs = Inputs::gather(&spec(&all), &name, Versions::default(), references, secrets);
    Ok(render(&Vec::from_iter(files), &all, &inputs.unwrap())?.0)
}

fn settings(changes: &[(&str, &str)], fields: &Value) -> Value {
    let objects = build(changes, fields).unwrap().objects;
    let is_settings = |it: &&Declared| it.manifest.id().kind.kind == "ConfigMap";
    objects.iter().find(is_settings).unwrap().manifest.value().clone()
}

#[test]
fn values_are_laid_over_the_modules_own_as_timoni_does_it() {
    let values = r#"values: {
        greeting: "Good morning"
        image: tag: "1.29"
        ports: [{containerPort: 8080}]
        test: enabled: true
    }"#;
    let built =
        build(&[("env/prod.cue", values)], &json!({"valuesFiles": ["env/prod.cue"]})).unwrap();
    let object = |kind| {
        built.objects.iter().find(|it| it.manifest.id().kind.kind == kind).unwrap().manifest.value()
    };
    let data = json!({
        "address": "shop.apps.svc",
        "banner": "Welcome: on\n  indented\n",
        "greeting": "Good morning",
        "kubernetes": "1.36.3",
        "module": "0.0.0-devel",
    });
    let metadata = json!({"name": "shop", "namespace": "apps"});
    assert_eq!(
        *object("ConfigMap"),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    );
    assert_eq!(object("Secret")["data"]["token"], "R29vZCBtb3JuaW5n");
    let web = json!([{"name": "web", "image": "nginx:1.29", "ports": [{"name": "http", "containerPort": 8080}]}]);
    assert_eq!(object("Deployment")["spec"]["template"]["spec"]["containers"], web);
    // This hash of the marshalled values depends on the order of their fields.
    assert_eq!(
        object("Job")["spec"]["template"]["metadata"]["annotations"]["checksum"],
        "99be0a6f035ffd14d609378b273e0da8775e6c7a16abb215bb1c0700ad741bf4"
    );
}

#[test]
fn groups_become_waves_in_the_order_of_their_declaration() {
    let objects = build(&[], &json!({"values": {"test": {"enabled": true}}})).unwrap().objects;
    let wave =
        |kind| objects.iter().find(|it| it.manifest.id().kind.kind == kind).unwrap().origin.wave();
    assert_eq!(["Secret", "Deployment", "Job"].map(wave), [0, 1, 2]);
}

#[test]
fn name_namespace_and_versions_may_be_set() {
    let versions = json!([{"name": "moduleVersion", "value": "2.0.0"}, {"name": "kubeVersion", "value": "1.30.0"}]);
    let object =
        settings(&[], &json!({"timoni": {"name": "a", "namespace": "b"}, "tagVars": versions}));
    assert_eq!([&object["metadata"]["name"], &object["metadata"]["namespace"]], ["a", "b"]);
    assert_eq!([&object["data"]["module"], &object["data"]["kubernetes"]], ["2.0.0", "1.30.0"]);
    let moved = settings(&[], &json!({"targetNamespace": "c"}));
    assert_eq!(moved["data"]["address"], "shop.c.svc");
}

#[test]
fn a_values_file_may_have_timonis_form_or_helms() {
    for text in ["values: {greeting: Hi}\nnote: unused", "greeting: Hi"] {
        let object = settings(&[("prod.yaml", text)], &json!({"valuesFiles": ["prod.yaml"]}));
        assert_eq!(object["data"]["greeting"], "Hi");
    }
}

#[test]
fn values_files_are_read_and_merged_as_by_timoni() {
    for (defaults, files, expected) in [
        ("{}", &["values: {v: {z: yes, n: 1.10, a: 0755}}"][..], r#"{"z":"yes","n":1.10,"a":493}"#),
        ("{}", &["{\"v\":\t{\"z\": \"\\ud83d\\ude00\", \"a\": 1.0}}"], r#"{"z":"😀","a":1.0}"#),
        ("{}", &["v: [{c: 1}]", "v: [{d: 1}]"], r#"[{"d":1,"c":1}]"#),
        ("{}", &["\u{feff}v: 1\r\n---\r\n---\r\nv: 2\r\n"], "2"),
        ("v: 1.0", &["values:\n# v: 2", ""], "1.0"),
    ] {
        let names: Vec<_> = (0..files.len()).map(|index| format!("{index}.yaml")).collect();
        let defaults = format!("values: {defaults}");
        let mut changes = vec![("timoni.cue", PRINTS_V), ("values.cue", &defaults)];
        changes.extend(names.iter().map(String::as_str).zip(files.iter().copied()));
        assert_eq!(settings(&changes, &json!({"valuesFiles": names}))["data"]["v"], expected);
    }
}

#[test]
fn any_text_in_a_file_of_values_stays_that_text() {
    let hashes = "#".repeat(70);
    let parts = [
        "\"", "\"\"\"", "\n\"\"\"", "'", "#", &hashes, "\\", "(a)", "\n", "\r", "\t", " ", "a: 1",
        "//",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = || -> String { (0..8).map(|_| parts[random.usize(..parts.len())]).collect() };
    let values: Value = (0..2000).map(|_| (text(), text())).collect();
    let file = json!({"v": values}).to_string();
    let changes = [("timoni.cue", PRINTS_V), ("v.json", &file)];
    let object = settings(&changes, &json!({"valuesFiles": ["v.json"]}));
    let printed: Value = serde_json::from_str(object["data"]["v"].as_str().unwrap()).unwrap();
    assert_eq!(printed, values);
}

#[test]
fn each_mistake_names_its_cause() {
    let greeting = json!({"values": {"greeting": "Hi"}});
    for (changes, fields, cause) in [
        (&[][..], json!({"values": {"greting": "Hi"}}), "greting: field not allowed"),
        (&[], json!({"values": {"replicas": -1}}), "(the instance's values)"),
        (&[], json!({"expressions": ["timoni.apply"]}), "spec.timoni excludes"),
        (&[], json!({"timoni": null}), "for a Timoni module, set spec.timoni"),
        (&[("timoni.cue", "package main")], json!({}), "this is no Timoni module"),
        (&[("values.cue", "package main")], json!({}), "timoni.instance.config.greeting"),
        (&[("values.cue", "package main\nvalues: greeting: string")], greeting, "values.cue:2:"),
    ] {
        let message = build(changes, &fields).err().unwrap();
        assert!(message.contains(cause) && !message.contains("zz"), "{message}");
        assert!(!cause.contains("values") || !message.contains("timoni.instance"), "{message}");
    }
}

#[test]
fn the_first_layer_of_a_published_module_asks_for_timoni() {
    let files = [MODULE, ("cue.mod/pkg/timoni.sh/core/a.cue", "package core")];
    for fields in [json!({}), json!({"valuesFiles": ["a.yaml"]}), json!({"expressions": ["a"]})] {
        assert!(error(&files, &fields).contains("set spec.timoni to get the rest"));
    }
}

#[test]
fn a_health_check_of_the_module_is_reported_if_it_would_judge_an_object() {
    let checks = r#"package main
        timoni: healthChecks: {
            a: #HealthCheckForCondition & {group: "apps", kind: "Deployment"}
            b: #HealthCheck & {group: "batch", #object: {...}, current: #object.status.done}
            c: #HealthCheck & {group: "apps", kind: "StatefulSet", current: true}
        }"#;
    let rule = json!([{"apiVersion": "apps/v1", "current": "true"}]);
    for (fields, kinds) in [
        (json!({}), Some("judges Deployment;")),
        (json!({"values": {"test": {"enabled": true}}}), Some("judges Deployment, Job;")),
        (json!({"healthCheckExprs": rule}), None),
    ] {
        let warnings = build(&[("checks.cue", checks)], &fields).unwrap().warnings;
        assert_eq!(warnings.len(), kinds.iter().count(), "{fields}");
        assert!(
            warnings.iter().zip(kinds).all(|(it, kinds)| it.message.contains(kinds)),
            "{fields}"
        );
    }
}
