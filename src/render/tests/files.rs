//! Which manifest files are read, and what is refused in them.

use super::*;

fn names_among_manifests(fields: &Value) -> Vec<String> {
    let files = [
        ("top.YAML", &*config_map("a")),
        ("policy.cue", "@extern(embed)\npackage main\nx: _ @embed(file=embedded.yaml)"),
        ("embedded.yaml", &config_map("c")),
        ("apps/b.yml", &config_map("b")),
        ("apps/.hidden.yaml", &config_map("c")),
        ("apps/c.json", &config_map("c")),
        (
            "apps/data.yaml",
            "replicas: 2\n---\napiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization",
        ),
    ];
    names(&files, fields)
}

#[test]
fn the_default_manifests_are_the_visible_yaml_files_of_the_path() {
    assert_eq!(names_among_manifests(&json!({"path": "apps"})), ["b"]);
}

#[test]
fn with_a_package_the_parents_files_count_too_unless_they_are_embedded() {
    assert_eq!(names_among_manifests(&json!({"path": "apps", "package": "main"})), ["a", "b"]);
}

#[test]
fn patterns_replace_the_default_manifests() {
    let fields = json!({"path": "apps", "manifests": ["*.json", "../t*.yaml"]});
    assert_eq!(names_among_manifests(&fields), ["a", "c"]);
}

fn error_beside_a_good_file(content: &str) -> String {
    error(&[("a.yaml", &config_map("a")), ("b.yaml", content)], &json!({}))
}

#[test]
fn an_object_with_capitalised_keys_is_refused_and_not_skipped() {
    assert!(error_beside_a_good_file("ApiVersion: v1\nKind: A").contains("apiVersion is missing"));
}

#[test]
fn a_damaged_object_is_named_by_its_file_and_line() {
    let message = error_beside_a_good_file("\napiVersion: v1\nknd: A");
    assert!(message.starts_with("b.yaml:2: kind is missing"), "{message}");
}

#[test]
fn one_object_cannot_have_two_contents() {
    assert!(
        error_beside_a_good_file(&config_map("a").replace("v1", "v2")).contains("declared twice")
    );
}
