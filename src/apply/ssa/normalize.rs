//! Rewrites what server-side apply would take differently from how it is meant.

use base64::{Engine, prelude::*};
use serde_json::Value;

use crate::object::{GroupKind, OWNER_NAME, OWNER_NAMESPACE};

/// What the server sets, and a manifest made with `kubectl get` still carries.
const SERVERS_OWN: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub fn normalize(kind: &GroupKind, object: &mut Value) {
    remove(object, "", "status");
    for field in &SERVERS_OWN {
        remove(object, "/metadata", field);
    }
    for label in &[OWNER_NAME, OWNER_NAMESPACE] {
        remove(object, "/metadata/labels", label);
    }
    remove(object, "/metadata/annotations", "kubectl.kubernetes.io/last-applied-configuration");
    // In a map of strings, `key:` alone means the empty string.
    let data = ["/data", "/stringData"].into_iter().filter(|_| kind.group.is_empty());
    for pointer in data.chain(["/metadata/labels", "/metadata/annotations"]) {
        let values = object
            .pointer_mut(pointer)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|map| map.values_mut());
        values.filter(|value| value.is_null()).for_each(|value| *value = "".into());
    }
    if kind.is_built_in() {
        drop_nulls(object);
    }
    match kind.pair() {
        ("", "Secret") => drop(fold_string_data(object)),
        ("", "Service") => default_protocols(object.pointer_mut("/spec")),
        ("", "Pod") => default_container_protocols(object, "/spec"),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") => {
            default_container_protocols(object, "/spec/template/spec");
        }
        ("batch", "CronJob") => {
            default_container_protocols(object, "/spec/jobTemplate/spec/template/spec");
        }
        // Kubernetes fills these in, and would be fought for them.
        ("rbac.authorization.k8s.io", "ClusterRole") if object["aggregationRule"].is_object() => {
            remove(object, "", "rules");
        }
        _ if kind.is_crd() => {
            const CONFIG: &str = "/spec/conversion/webhook/clientConfig";
            let bundle = object.pointer(CONFIG).and_then(|config| {
                BASE64_STANDARD.decode(config["caBundle"].as_str()?.replace('\n', "")).ok()
            });
            // A placeholder, which an injector replaces.
            if !bundle.is_some_and(|pem| String::from_utf8_lossy(&pem).contains("-----BEGIN ")) {
                remove(object, CONFIG, "caBundle");
            }
        }
        _ => {}
    }
}

fn remove(object: &mut Value, pointer: &str, field: &str) {
    object.pointer_mut(pointer).and_then(Value::as_object_mut).map(|map| map.remove(field));
}

/// A null would claim the field, and reset what others have put there.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The server never stores `stringData`, so a key removed from it would live on in `data`.
/// A malformed Secret is left for the server to refuse.
fn fold_string_data(secret: &mut Value) -> Option<()> {
    let plain = secret["stringData"].as_object()?.iter();
    let encoded: Vec<_> = plain
        .map(|(key, text)| Some((key.clone(), BASE64_STANDARD.encode(text.as_str()?).into())))
        .collect::<Option<_>>()?;
    let fields = secret.as_object_mut()?;
    fields.entry("data").or_insert_with(|| serde_json::json!({})).as_object_mut()?.extend(encoded);
    fields.remove("stringData").map(drop)
}

fn default_container_protocols(object: &mut Value, pod: &str) {
    let containers = object.pointer_mut(&format!("{pod}/containers")).and_then(Value::as_array_mut);
    containers.into_iter().flatten().for_each(|container| default_protocols(Some(container)));
}

/// The protocol is part of a port's merge key.
fn default_protocols(holder: Option<&mut Value>) {
    let ports = holder.and_then(|holder| holder.get_mut("ports")?.as_array_mut());
    for port in ports.into_iter().flatten().filter_map(Value::as_object_mut) {
        port.entry("protocol").or_insert("TCP".into());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn normalized(group: &str, kind: &str, mut object: Value) -> Value {
        normalize(&GroupKind::new(group, kind), &mut object);
        object
    }

    #[test]
    fn what_would_look_like_endless_drift_is_rewritten() {
        let secret = json!({"data": {"a": "old", "b": "Yg=="}, "stringData": {"a": "a", "c": null}, "status": {}, "metadata": {"uid": "1"}});
        assert_eq!(
            normalized("", "Secret", secret),
            json!({"data": {"a": "YQ==", "b": "Yg==", "c": ""}, "metadata": {}})
        );
        let pod = json!({"spec": {"nodeName": null, "containers": [{"ports": [{}, {"protocol": "UDP"}]}]}});
        assert_eq!(
            normalized("", "Pod", pod),
            json!({"spec": {"containers": [{"ports": [{"protocol": "TCP"}, {"protocol": "UDP"}]}]}})
        );
        let crd = |config| json!({"spec": {"conversion": {"webhook": {"clientConfig": config}}}});
        assert_eq!(
            normalized(
                "apiextensions.k8s.io",
                "CustomResourceDefinition",
                crd(json!({"caBundle": "Cg=="}))
            ),
            crd(json!({}))
        );
        let custom = json!({"spec": {"nullable": null}});
        assert_eq!(normalized("a.example", "Widget", custom.clone()), custom);
    }
}
