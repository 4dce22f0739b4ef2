//! An admission webhook that answers as a test tells it to.

use axum::{Router, body::Bytes};
use base64::{Engine, prelude::*};
use serde_json::{Value, json};

use crate::{Plane, Task, serve_tls};

pub struct Webhook {
    _server: Task,
}

impl Webhook {
    /// Allows everything.
    pub fn start(plane: &Plane, port: u16) -> Self {
        Self::denying(plane, port, |_| None)
    }

    /// Denies each request for which `deny` returns a Status. It has the plane's own certificate.
    pub fn denying(
        plane: &Plane,
        port: u16,
        deny: impl Fn(&Value) -> Option<Value> + Clone + Send + Sync + 'static,
    ) -> Self {
        Self::answering(plane, port, move |request| {
            let status = deny(request);
            json!({"allowed": status.is_none(), "status": status})
        })
    }

    /// Applies this JSON patch to every object.
    pub fn mutating(plane: &Plane, port: u16, patch: &Value) -> Self {
        let patch = BASE64_STANDARD.encode(patch.to_string());
        Self::answering(
            plane,
            port,
            move |_| json!({"allowed": true, "patchType": "JSONPatch", "patch": patch}),
        )
    }

    fn answering(
        plane: &Plane,
        port: u16,
        answer: impl Fn(&Value) -> Value + Clone + Send + Sync + 'static,
    ) -> Self {
        let review = async move |body: Bytes| {
            let review: Value = serde_json::from_slice(&body).unwrap();
            let mut response = answer(&review["request"]);
            response["uid"] = review["request"]["uid"].clone();
            ([("Content-Type", "application/json")], json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}).to_string())
        };
        Self { _server: serve_tls(plane, port, false, Router::new().fallback(review)) }
    }
}
