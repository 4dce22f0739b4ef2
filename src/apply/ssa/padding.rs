//! kustomize-controller passes built-in kinds through their Go types, and so applies some empty maps
//! that no manifest has. An apply that stops sending such a map removes all that the server has put
//! there, such as the labels of a Job's pods, or the defaults of a LimitRange.

use serde_json::{Value, json};

use super::sets::is_leaf;

/// Takes those maps out of kustomize-controller's set of fields, so that they stay without a manager.
pub fn remove_from(set: &mut Value) {
    for (parent, members) in set.as_object_mut().into_iter().flatten() {
        remove_from(members);
        let Some(members) = members.as_object_mut() else { continue };
        members.retain(|key, below| match key.as_str() {
            "f:metadata" if parent == "f:template" => {
                !is_leaf(below) && *below != json!({"f:creationTimestamp": {}})
            }
            "f:resources" if parent.starts_with("k:") => !is_leaf(below),
            _ => true,
        });
    }
}

/// Adds them to the manifest of a workload.
pub fn add_to(manifest: &mut Value) {
    for template in ["", "/spec/template", "/spec/jobTemplate/spec/template"] {
        let Some(template) = manifest.pointer_mut(template) else { continue };
        add_map(template, "metadata");
        for list in ["/spec/containers", "/spec/initContainers"] {
            let containers = template.pointer_mut(list).and_then(Value::as_array_mut);
            containers.into_iter().flatten().for_each(|container| add_map(container, "resources"));
        }
    }
}

fn add_map(parent: &mut Value, field: &str) {
    if let Some(fields) = parent.as_object_mut() {
        fields.entry(field).or_insert(json!({}));
    }
}
