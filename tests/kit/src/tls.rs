//! Serves HTTPS on loopback, with the control plane's own certificate.

use std::{net::SocketAddr, sync::Arc};

use axum::{Router, serve::Listener};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::WebPkiClientVerifier,
    },
    server::TlsStream,
};

use crate::{Plane, RUNTIME, Task};

struct Tls(TcpListener, TlsAcceptor);

/// With `is_mutual`, a client must show that same certificate.
pub fn serve_tls(plane: &Plane, port: u16, is_mutual: bool, routes: Router) -> Task {
    let certificate = CertificateDer::from_pem_slice(plane.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(plane.key.as_bytes()).unwrap();
    let provider = Arc::new(tokio_rustls::rustls::crypto::aws_lc_rs::default_provider());
    let mut clients = WebPkiClientVerifier::no_client_auth();
    if is_mutual {
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone()).unwrap();
        clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .unwrap();
    }
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![certificate], key)
        .unwrap();
    let listener = RUNTIME.block_on(TcpListener::bind(("127.0.0.1", port))).unwrap();
    let listener = Tls(listener, Arc::new(config).into());
    Task(RUNTIME.spawn(async move { axum::serve(listener, routes).await.unwrap() }))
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
