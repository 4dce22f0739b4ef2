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
fn a_file_that_is_only_text_is_refused_and_not_skipped() {
    for content in [
        "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
        "-----BEGIN AGE ENCRYPTED FILE-----\nYWdl\n-----END AGE ENCRYPTED FILE-----\n",
        "$ANSIBLE_VAULT;1.1;AES256\n3930\n",
        "<html><body>Bad Gateway</body></html>\n",
    ] {
        let error = error_beside_a_good_file(content);
        assert!(error.contains(":1: this is plain text"), "{error}");
    }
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

/// Builds `app`, which holds the ConfigMaps `a` and `b`, and one more file.
fn beside_two_files(name: &str, content: &str, mut fields: Value) -> Result<usize, String> {
    let files = [
        ("app/a.yaml", &*config_map("a")),
        ("app/b.yml", &config_map("b")),
        ("app/sub/c.yaml", &config_map("c")),
        ("app/README.md", ""),
        (name, content),
    ];
    fields["path"] = "app".into();
    render(&files, &fields, &Inputs::default()).map(|(build, _)| build.objects.len())
}

#[test]
fn a_kustomization_that_does_more_than_name_the_folders_files_is_refused() {
    for (content, cause) in [
        ("resources: [a.yaml, b.yml]\nnamespace: x", "has the field \"namespace\""),
        ("resources: [a.yaml]\npatches: [{path: b.yml}]", "has the field \"patches\""),
        ("resources: a.yaml", "has the field \"resources\""),
        ("kind: Component\nresources: [a.yaml, b.yml]", "is a Component"),
        ("resources: [a.yaml]", "does not name app/b.yml"),
        ("kind: Kustomization", "does not name app/a.yaml"),
        ("resources: [a.yaml, b.yml, sub]", "names the resource \"sub\""),
        ("resources: [a.yaml, b.yml, sub/c.yaml]", "names the resource"),
        ("resources: [a.yaml, b.yml, ../base]", "names the resource"),
        ("resources: [a.yaml, b.yml, https://example.com/a.yaml]", "names the resource"),
        ("resources: [/a.yaml, b.yml]", "names the resource"),
        ("# nothing", "is empty"),
        ("resources: [a.yaml, b.yml]\n---\nnamespace: x", "not one map"),
        ("resources: [a.yaml", "cannot be read"),
    ] {
        for name in ["app/kustomization.yaml", "app/kustomization.yml", "app/Kustomization"] {
            let message = beside_two_files(name, content, json!({})).unwrap_err();
            assert!(message.starts_with(name) && message.contains(cause), "{message}");
            assert_eq!(beside_two_files(name, content, json!({"manifests": ["a.*"]})), Ok(1));
            assert_eq!(beside_two_files(name, content, json!({"exclude": [name]})), Ok(2));
        }
    }
}

#[test]
fn a_kustomization_that_changes_nothing_is_passed_over() {
    let whole = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n\
        metadata: {name: x}\nresources: [b.yml, a.yaml]\npatches: []\nimages:";
    let flux = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\n\
        metadata: {name: x}\nspec: {}";
    for (name, content, count) in [
        ("app/kustomization.yaml", whole, 2),
        ("app/Kustomization", "resources: [./a.yaml, ../app/b.yml]", 2),
        ("app/sub/kustomization.yaml", "namespace: x", 2),
        ("kustomization.yaml", "namespace: x", 2),
        ("app/kustomization.yaml", flux, 3),
    ] {
        assert_eq!(beside_two_files(name, content, json!({})), Ok(count), "{content}");
    }
}

#[test]
fn a_parents_kustomization_counts_if_files_are_taken_from_beside_it() {
    let files = [
        ("app/a.cue", "package app"),
        ("app/a.yaml", &config_map("a")),
        ("kustomization.yaml", "resources: [app]"),
        ("patch.yaml", &config_map("b")),
    ];
    assert_eq!(names(&files[..3], &json!({"path": "app"})), ["a"]);
    assert!(error(&files, &json!({"path": "app"})).starts_with("kustomization.yaml names"));
}
