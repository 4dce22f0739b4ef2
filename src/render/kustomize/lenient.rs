//! Flux reads the top kustomization less strictly than kustomize does. It passes over unknown keys, such
//! as an `apiVersion` in a patch's target, and takes a number or a boolean for text.

use serde_json::Value;

use super::file::{FIELDS, Kustomization, is_key};

const GENERATOR: &str = "behavior env envs files literals name namespace options";

pub fn lenient(mut kustomization: Kustomization) -> Kustomization {
    tidy(&mut kustomization.fields, "", false);
    kustomization
}

/// Returns the keys that kustomize knows in the map, or the list of maps, at a path.
fn known_keys(path: &str) -> Option<&'static [&'static str]> {
    Some(match path {
        "" => &[FIELDS],
        ".metadata" => &["annotations labels name namespace"],
        ".patches" | ".patchesJson6902" => &["options patch path target"],
        ".patches.target"
        | ".patchesJson6902.target"
        | ".replacements.targets.select"
        | ".replacements.targets.reject" => {
            &["annotationSelector group kind labelSelector name namespace version"]
        }
        ".images" | ".imageTags" => &["digest name newName newTag tagSuffix"],
        ".labels" => &["fields includeSelectors includeTemplates pairs"],
        ".replicas" => &["count name"],
        ".configMapGenerator" => &[GENERATOR],
        ".secretGenerator" => &[GENERATOR, "type"],
        ".generatorOptions" | ".configMapGenerator.options" | ".secretGenerator.options" => {
            &["annotations disableNameSuffixHash immutable labels"]
        }
        ".replacements" => &["path source sourceValue targets"],
        ".replacements.source" => &["fieldPath group kind name namespace options version"],
        ".replacements.targets" => &["fieldPaths options reject select"],
        _ => return None,
    })
}

/// Whether the value of a key is text, or a map of texts.
fn holds_text(key: &str) -> bool {
    const KEYS: &str = "annotations commonAnnotations commonLabels labels name namePrefix nameSuffix \
        namespace newTag pairs";
    KEYS.split_whitespace().any(|known| known == key)
}

fn tidy(value: &mut Value, path: &str, is_text: bool) {
    match value {
        Value::Number(_) | Value::Bool(_) if is_text => *value = value.to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(|item| tidy(item, path, false)),
        Value::Object(fields) => {
            if let Some(known) = known_keys(path) {
                let known = || known.iter().flat_map(|keys| keys.split_whitespace());
                fields.retain(|key, _| known().any(|known| is_key(key, known)));
            }
            for (key, field) in fields {
                tidy(field, &format!("{path}.{key}"), is_text || holds_text(key));
            }
        }
        _ => {}
    }
}
