//! An admission webhook that allows everything.

use std::{net::SocketAddr, sync::Arc};

use axum::{Router, body::Bytes, serve::Listener};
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
    /// Serves with the plane's own certificate.
    pub fn start(plane: &Plane, port: u16) -> Self {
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
        let allow = async |body: Bytes| {
            let review: Value = serde_json::from_slice(&body).unwrap();
            let response = json!({"uid": review["request"]["uid"], "allowed": true});
            ([("Content-Type", "application/json")], json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}).to_string())
        };
        Self {
            _server: Task(RUNTIME.spawn(async move {
                axum::serve(listener, Router::new().fallback(allow)).await.unwrap()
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
