//! Validation by `spec.validate`.

use super::*;

const POLICY: &str = r#"package main
#Policy: {metadata: {labels: {"app.io/owner"!: string, ...}, ...}, data?: [string]: =~"^ok", ...}
#All: [...#Policy]
#Deep: {metadata: nested.#Typo, ...}
nested: #Policy2: #Policy
number: 5
out: {apiVersion: "v1", kind: "ConfigMap", metadata: name: "cue"}
"#;
const OBJECTS: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: good, labels: {app.io/owner: me}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: bad}, data: {a: wrong, b: worse}}";

fn violations(schema: &str, kind: &str) -> Vec<String> {
    let fields = json!({"path": "apps", "expressions": ["out"], "validate": {"schema": schema, "type": kind}});
    render(&[("policy.cue", POLICY), ("apps/a.yaml", OBJECTS)], &fields, &Inputs::default())
        .unwrap()
        .1
}

#[test]
fn every_violation_is_reported_with_its_field_and_rule() {
    for schema in ["#Policy", "#All", "nested.#Policy2"] {
        let expected = [
            "ConfigMap/bad: data.a: invalid value \"wrong\" (out of bound =~\"^ok\") (policy.cue:2:85)",
            "ConfigMap/bad: data.b: invalid value \"worse\" (out of bound =~\"^ok\") (policy.cue:2:85)",
            "ConfigMap/bad: metadata.labels.\"app.io/owner\": field is required but not present (policy.cue:2:31)",
        ];
        assert_eq!(violations(schema, "yaml"), expected, "{schema}");
    }
}

#[test]
fn the_type_chooses_which_objects_are_validated() {
    assert!(
        matches!(&violations("#Policy", "cue")[..], [only] if only.starts_with("ConfigMap/cue: "))
    );
    assert_eq!(violations("#Policy", "all").len(), 4);
}

#[test]
fn a_misspelt_schema_fails_the_build_even_with_nothing_to_validate() {
    for schema in ["#Polcy", "nested.#Polcy", "nested.typo", "#Deep", "number", "\"#Policy\""] {
        for kind in ["yaml", "cue"] {
            let message = error(
                &[("policy.cue", POLICY), ("a.yaml", OBJECTS)],
                &json!({"validate": {"schema": schema, "type": kind}}),
            );
            assert!(message.contains("cannot be used"), "{schema}: {message}");
        }
    }
}

fn validate_by(source: &str) -> Result<(Build, Vec<String>), String> {
    render(
        &[("p.cue", source), ("a.yaml", &config_map("a"))],
        &json!({"validate": {"schema": "#P"}}),
        &Inputs::default(),
    )
}

#[test]
fn a_misspelt_field_of_a_definition_fails_the_build() {
    let error = validate_by(
        "package p\n#Names: {dns: string, ...}\n#P: {metadata: {name: #Names.dsn, ...}, ...}",
    )
    .err()
    .unwrap();
    assert!(error.contains("cannot be used") && error.contains("dsn"), "{error}");
}

#[test]
fn a_field_that_the_object_lacks_is_a_violation() {
    assert_eq!(
        validate_by("package p\n#P: {metadata: _, if metadata.absent {a: 1}, ...}")
            .unwrap()
            .1
            .len(),
        1
    );
}

#[test]
fn policy_sees_the_value_that_is_applied() {
    let source = format!(
        "{OUT}d: n: *1 | int\n\
         #P: {{data: n: >=2, metadata: {{namespace!: \"there\", labels!: team!: string, ...}}, ...}}"
    );
    let fields = json!({
        "expressions": ["out"], "targetNamespace": "there", "commonMetadata": {"labels": {"team": "a"}},
        "validate": {"schema": "#P", "type": "cue"},
    });
    let (_, violations) =
        render(&[MODULE, ("a.cue", &source)], &fields, &Inputs::default()).unwrap();
    assert!(
        matches!(&violations[..], [only] if only.contains("data.n: invalid value 1")),
        "{violations:?}"
    );
}
