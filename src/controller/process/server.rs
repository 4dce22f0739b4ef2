//! Serves the probes and the metrics.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use axum::{Router, extract::State, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use tokio::net::TcpListener;

use super::flags::Address;
use crate::controller::{Context, Error};

pub async fn start(cx: &Arc<Context>) -> Result<(), Error> {
    // As in Flux they always pass: a standby is healthy, and no restart cures the API server.
    let probes = Router::new().route("/healthz", get("ok")).route("/readyz", get("ok"));
    listen("--health-addr", cx.flags.health_addr, probes).await?;
    let metrics = async |State(cx): State<Arc<Context>>| {
        let instances = cx.directory.all();
        let text = cx
            .metrics
            .encode(instances.iter().map(Arc::as_ref).filter(|instance| cx.serves(instance)));
        let format = [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
        text.map(|text| (format, text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    listen(
        "--metrics-addr",
        cx.flags.metrics_addr,
        Router::new().route("/metrics", get(metrics)).with_state(Arc::clone(cx)),
    )
    .await
}

async fn listen(flag: &str, address: Address, routes: Router) -> Result<(), Error> {
    let candidates: Vec<SocketAddr> = match address {
        Address::Nowhere => return Ok(()),
        // The first takes IPv4 too, and the second is for a kernel without IPv6.
        Address::Everywhere(port) => {
            vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
        }
        Address::At(address) => vec![address],
    };
    let bound = TcpListener::bind(&candidates[..])
        .await
        .and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) =
        bound.map_err(Error::io(format!("listen on the address of {flag}")))?;
    tracing::info!(flag, %address, "listening");
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
