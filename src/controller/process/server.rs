//! Serves the health probes and the metrics over HTTP.
//!
//! Both ports are bound before [`start`] returns, so a port that is in use stops the process at once.

use std::{
    fmt, io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use tokio::net::TcpListener;

use super::flags::{Address, Flags};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on the address of {flag}")]
pub struct Error {
    flag: &'static str,
    source: io::Error,
}

/// Starts both servers in the background. Each scrape calls `render_metrics`.
pub async fn start(
    flags: &Flags,
    render_metrics: impl Fn() -> Result<String, fmt::Error> + Clone + Send + Sync + 'static,
) -> Result<(), Error> {
    // The probes always pass, as in Flux. A standby replica is healthy, and restarting the
    // controller would not bring back an unreachable API server.
    let probes = Router::new().route("/healthz", get("ok")).route("/readyz", get("ok"));
    listen("--health-addr", flags.health_addr, probes).await?;

    let scrape = move || async move {
        match render_metrics() {
            Ok(text) => Ok(([(CONTENT_TYPE, OPEN_METRICS)], text)),
            Err(fmt::Error) => Err(StatusCode::INTERNAL_SERVER_ERROR),
        }
    };
    let metrics = Router::new().route("/metrics", get(scrape));
    listen("--metrics-addr", flags.metrics_addr, metrics).await
}

async fn listen(flag: &'static str, address: Address, routes: Router) -> Result<(), Error> {
    let candidates: Vec<SocketAddr> = match address {
        Address::Nowhere => return Ok(()),
        // An IPv6 socket accepts IPv4 too. The IPv4 address is for a kernel without IPv6.
        Address::Everywhere(port) => {
            vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
        }
        Address::At(address) => vec![address],
    };
    let failed = |source| Error { flag, source };
    let listener = TcpListener::bind(&candidates[..]).await.map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    tracing::info!(flag, %address, "listening");
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
