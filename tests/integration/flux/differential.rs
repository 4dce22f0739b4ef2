//! Our builds of `tests/fixtures/flux` against those of `flux build kustomization`.

use std::{collections::BTreeMap, process::Command};

use base64::{Engine, prelude::*};

use crate::support::*;

/// Reads objects by their kind and name. Flux adds its owner labels, and we write `stringData` as `data`.
fn objects(yaml: &str) -> BTreeMap<String, Value> {
    let normalized = |mut object: Value| {
        let metadata = object["metadata"].as_object_mut().unwrap();
        let labels = metadata.entry("labels").or_insert(json!({})).as_object_mut().unwrap();
        labels.retain(|key, _| !key.starts_with("kustomize.toolkit.fluxcd.io/name"));
        if let Some(Value::Object(data)) = object.as_object_mut().unwrap().remove("stringData") {
            for (key, text) in data {
                object["data"][key] = BASE64_STANDARD.encode(text.as_str().unwrap()).into();
            }
        }
        (format!("{} {}", object["kind"], object["metadata"]["name"]), object)
    };
    kit::documents(yaml).into_iter().map(normalized).collect()
}

#[test]
fn every_fixture_gives_the_same_objects_as_with_flux() {
    let age = Age::generate();
    let [plain, encrypted] = [(); 2].map(|()| Checkout::new(&[]));
    encrypted.write(&[(".config/sops/age/keys.txt", &age.0)]);
    for (name, content) in kit::read_tree(format!("{}/tests/fixtures/flux", kit::ROOT)) {
        let text = String::from_utf8(content).unwrap();
        plain.write(&[(&name, &text)]);
        let text = match name.strip_prefix("encrypted/sops.") {
            Some("env") => age.encrypt("dotenv", &text),
            Some("bin") => age.encrypt("binary", &text),
            Some(_) => age.encrypt("yaml", &text),
            None => text,
        };
        encrypted.write(&[(&name, &text)]);
    }
    let instances = encrypted.run("migrate -f kustomizations.yaml", 0, &[]);
    encrypted.write(&[("instances.yaml", &instances)]);

    let mut counts = Vec::new();
    for instance in kit::documents(&instances) {
        let name = instance["metadata"]["name"].as_str().unwrap();
        let mut flux = Command::new("flux");
        flux.args(["build", "kustomization", name, "--namespace=default", "--dry-run"])
            .args(["--kustomization-file=kustomizations.yaml", "--path"])
            .arg(instance["spec"]["kustomize"]["path"].as_str().unwrap())
            .env("KUBECONFIG", "/dev/null")
            .current_dir(plain.path());
        let theirs = objects(&kit::run(&mut flux, ""));
        let ours =
            objects(&encrypted.run(&format!("build -f instances.yaml --name {name}"), 0, &[]));
        assert_eq!(ours.keys().collect::<Vec<_>>(), theirs.keys().collect::<Vec<_>>(), "{name}");
        for (id, object) in &ours {
            assert_eq!(*object, theirs[id], "{name}: {id}");
        }
        counts.push(ours.len());
    }
    assert_eq!(counts, [6, 5, 4, 1, 2, 4, 4]);
}
