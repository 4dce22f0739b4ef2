//! Expressions and gates.

use super::*;

fn names_in_mixed_package(expressions: &[&str]) -> Vec<String> {
    let source = format!(
        "package app\n\"my-objects\": x: {}\n_hidden: {}\nvalues: a: 1\nreplicas: 2",
        config_map("a"),
        config_map("b")
    );
    names(&[MODULE, ("a.cue", &source)], &json!({"expressions": expressions}))
}

#[test]
fn expressions_reach_quoted_labels_and_hidden_fields() {
    assert_eq!(names_in_mixed_package(&["\"my-objects\".x", "_hidden"]), ["a", "b"]);
}

#[test]
fn a_whole_package_gives_its_objects_without_its_values_and_settings() {
    assert_eq!(names_in_mixed_package(&["."]), ["a"]);
}

#[test]
fn a_whole_package_may_be_a_list() {
    let source = format!("package app\n[{}]", config_map("c"));
    assert_eq!(names(&[MODULE, ("a.cue", &source)], &json!({"expressions": ["."]})), ["c"]);
}

#[test]
fn a_gate_is_open_only_when_true() {
    let source = format!("{OUT}d: {{}}\nyes: true\nundecided: bool");
    let gates: Vec<_> = ["yes", "!yes", "undecided", "d"]
        .iter()
        .map(|expr| json!({"name": expr, "expr": expr}))
        .collect();
    let (build, _) = render(
        &[MODULE, ("a.cue", &source)],
        &json!({"expressions": ["out"], "gates": gates}),
        &Inputs::default(),
    )
    .unwrap();
    let gates: Vec<_> =
        build.closed_gates.iter().map(|text| text.split('"').nth(1).unwrap()).collect();
    assert_eq!(gates, ["!yes", "undecided", "d"]);
    assert_eq!(build.objects.len(), 1);
}

#[test]
fn a_gate_whose_error_merely_says_not_found_is_closed() {
    let source = format!("{OUT}d: {{}}\nstate: \"not found\" | \"ok\"");
    for expr in [r#"state == "ok""#, r#"error("database not found")"#] {
        let fields = json!({"expressions": ["out"], "gates": [{"name": "g", "expr": expr}]});
        let (build, _) =
            render(&[MODULE, ("a.cue", &source)], &fields, &Inputs::default()).unwrap();
        assert!(matches!(&build.closed_gates[..], [only] if only.contains("not found")), "{expr}");
    }
}
