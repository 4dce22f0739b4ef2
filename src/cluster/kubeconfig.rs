//! Reads a tenant's kubeconfig. kube would run its programs and open its files, so whatever is not
//! inline is refused before kube sees it.

use kube::config::{AuthInfo, Kubeconfig};
use serde_json::{Value, json};

use crate::redact::Redactor;

/// What the operator lets a kubeconfig do beyond inline credentials.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trust {
    pub exec: bool,
    pub insecure_tls: bool,
}

const CLUSTER: [&str; 6] = [
    "server",
    "certificate-authority-data",
    "tls-server-name",
    "proxy-url",
    "disable-compression",
    "insecure-skip-tls-verify",
];
const USER: [&str; 6] =
    ["token", "username", "password", "client-certificate-data", "client-key-data", "exec"];
const FILES: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];

/// Returns the current context alone, rebuilt from the fields that are known to be safe.
pub fn read(text: &[u8], trust: Trust, secrets: &mut Redactor) -> Result<Kubeconfig, String> {
    // A parser's own message would quote the file.
    let file: Value =
        serde_saphyr::from_slice(text).map_err(|_| "it is not one YAML or JSON document")?;
    let named = |list: &str, field: &str, name: &Value| {
        let entry =
            file[list].as_array().into_iter().flatten().find(|entry| entry["name"] == *name);
        entry.map(|entry| &entry[field]).filter(|found| found.is_object())
    };
    let context = named("contexts", "context", &file["current-context"])
        .ok_or("its current-context names no context")?;
    let cluster = named("clusters", "cluster", &context["cluster"])
        .ok_or("its current context names no cluster")?;
    let user =
        named("users", "user", &context["user"]).ok_or("its current context names no user")?;
    for field in &["token", "password", "client-key-data"] {
        secrets.add_document(&user[field]);
    }
    let has = |field: &str| {
        [cluster, user]
            .iter()
            .any(|part| ![json!(null), json!(""), json!(false)].contains(&part[field]))
    };
    if let Some(field) = FILES.iter().find(|field| has(field)) {
        return Err(format!(
            "{field} names a file of the controller; put the content inline (kubectl config view --flatten)"
        ));
    }
    for (field, allowed, cure) in [
        ("auth-provider", false, "use a token or a client certificate"),
        (
            "exec",
            trust.exec,
            "use a token or a client certificate, or start the controller with --insecure-kubeconfig-exec",
        ),
        (
            "insecure-skip-tls-verify",
            trust.insecure_tls,
            "use certificate-authority-data, or start the controller with --insecure-kubeconfig-tls",
        ),
    ] {
        if has(field) && !allowed {
            return Err(format!("{field} is not allowed; {cure}"));
        }
    }
    let keep = |part: &Value, fields: &[&str]| -> Value {
        fields
            .iter()
            .filter(|field| has(field) && !part[field].is_null())
            .map(|field| (*field, part[field].clone()))
            .collect()
    };
    let safe = json!({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": keep(cluster, &CLUSTER)}],
        "users": [{"name": "it", "user": keep(user, &USER)}],
    });
    serde_json::from_value(safe)
        .map_err(|_| "a field of its cluster or user has the wrong type".to_owned())
}

/// Returns whether there was any.
pub fn drop_impersonation(auth: &mut AuthInfo) -> bool {
    (auth.impersonate_uid, auth.impersonate_groups, auth.impersonate_user_extra) =
        (None, None, None);
    auth.impersonate.take().is_some()
}
