//! What people and other tools do to live objects.

use fastrand::Rng;

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Edit {
    Change,
    /// The object has lost the labels that say whose it is.
    Disown,
    Delete,
}

/// Makes one edit, unless the object is not there or does not have the field just now.
pub fn make(w: &World, random: &mut Rng, object: &str) -> Option<Edit> {
    let (kind, name) = object.split_once('/').unwrap();
    let send = |method, manager: &str, format, body: Value| {
        let force = if format == "apply-patch+yaml" { "&force=true" } else { "" };
        let path = format!("{}?fieldManager={manager}{force}", w.api.path(object));
        w.api.send(method, &path, format, &body.to_string()).ok().map(|_| Edit::Change)
    };
    let patch =
        |manager, operation: Value| send("PATCH", manager, "json-patch+json", json!([operation]));
    let (field, value, list) = match kind {
        "ConfigMap" => ("/data/k", json!("edited"), None),
        "Secret" => ("/data/k", json!("ZWRpdGVk"), None),
        "Deployment" => ("/spec/replicas", json!(999), Some("/spec/template/spec/initContainers")),
        _ => ("/spec/ports/0/name", json!("edited"), Some("/spec/ports")),
    };
    let replace = json!({"op": "replace", "path": field, "value": value});
    let remove = |path: &str| patch("kubectl-edit", json!({"op": "remove", "path": path}));
    match (random.u8(..10), list) {
        (0, _) => patch("kubectl-edit", replace),
        (1, _) => patch("script", replace),
        (2, _) => patch(
            "kubectl-label",
            json!({"op": "add", "path": "/metadata/labels/extra", "value": "x"}),
        ),
        (3, _) => remove("/metadata/labels/declared"),
        (4, _) => remove("/metadata/labels").map(|_| Edit::Disown),
        (5, _) => send("DELETE", "", "json", json!({})).map(|_| Edit::Delete),
        (6, _) => {
            // Without its manager, a field that was just added by hand would rightly be left alone.
            let has_edit =
                |it: &Value| it["metadata"]["managedFields"].to_string().contains("kubectl-");
            let mut live = w.api.get(object).filter(|live| !has_edit(live))?;
            *live.pointer_mut(field)? = value;
            live["metadata"]["managedFields"] = json!([{}]);
            send("PUT", "kubectl-replace", "json", live)
        }
        (_, Some(list)) => patch(
            "kubectl-edit",
            json!({"op": "move", "from": format!("{list}/1"), "path": format!("{list}/0")}),
        ),
        (_, None) if kind == "Secret" => {
            let metadata = json!({"name": name, "uid": w.api.get(object)?["metadata"]["uid"]});
            let body = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "stringData": {"k": "edited"}});
            send("PATCH", "vault", "apply-patch+yaml", body)
        }
        (_, None) => remove(field),
    }
}
