//! An admission webhook that answers as a test tells it to.

use std::{net::SocketAddr, sync::Arc};

use axum::{Router, body::Bytes, serve::Listener};
use base64::{Engine, prelude::*};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
    server::TlsStream,
};

use crate::{Plane, RUNTIME, Task};

pub struct Webhook {
    _server: Task,
}

struct Tls(TcpListener, TlsAcceptor);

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
        let chain = vec![CertificateDer::from_pem_slice(plane.certificate.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(plane.key.as_bytes()).unwrap();
        let config = ServerConfig::builder_with_provider(
            tokio_rustls::rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
        let listener = Tls(
            RUNTIME.block_on(TcpListener::bind(("127.0.0.1", port))).unwrap(),
            Arc::new(config).into(),
        );
        let review = async move |body: Bytes| {
            let review: Value = serde_json::from_slice(&body).unwrap();
            let mut response = answer(&review["request"]);
            response["uid"] = review["request"]["uid"].clone();
            ([("Content-Type", "application/json")], json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}).to_string())
        };
        Self {
            _server: Task(RUNTIME.spawn(async move {
                axum::serve(listener, Router::new().fallback(review)).await.unwrap()
            })),
        }
    }
}

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = self.0.accept().await.unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
