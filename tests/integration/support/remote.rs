//! A second cluster, for instances that have a kubeconfig.

use std::sync::LazyLock;

use kit::{Plane, World};
use serde_json::{Value, json};

use super::{namespace, secret};

pub static REMOTE: LazyLock<Plane> = LazyLock::new(Plane::start);

/// Makes the test's namespace there, and stores a kubeconfig for it in the Secret `remote`.
pub fn remote(w: &World) -> kit::Api {
    let api = REMOTE.api(&w.api.namespace);
    api.apply(&namespace("$NS"));
    store_kubeconfig(w, "value.yaml", &REMOTE.kubeconfig(&REMOTE.admin_token));
    api
}

pub fn store_kubeconfig(w: &World, key: &str, kubeconfig: &Value) {
    w.api.apply(&secret("remote", &json!({key: kubeconfig.to_string()})));
}

pub fn remote_spec() -> Value {
    json!({"kubeConfig": {"secretRef": {"name": "remote"}}})
}
