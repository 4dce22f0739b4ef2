//! Serves the health probes and the metrics over HTTP.
//!
//! Both ports are bound before [`start`] returns, so a port that is in use stops the process at once.

use std::{
    fmt,
    io::{self, BufWriter, Write},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use axum::{
    Router,
    response::{IntoResponse, Response},
    routing::get,
};
use flate2::{Compression, write::GzEncoder};
use http::{
    HeaderMap, StatusCode,
    header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, VARY},
};
use tokio::net::TcpListener;

use super::flags::{Address, Flags};
use crate::runtime::blocking;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on the address of {flag}")]
pub struct Error {
    flag: &'static str,
    source: io::Error,
}

/// Starts both servers in the background. Each scrape calls `write_metrics`.
pub async fn start(
    flags: &Flags,
    write_metrics: impl Fn(&mut dyn fmt::Write) -> fmt::Result + Clone + Send + Sync + 'static,
) -> Result<(), Error> {
    // The probes always pass, as in Flux. A standby replica is healthy, and restarting the
    // controller would not bring back an unreachable API server.
    let probes = Router::new().route("/healthz", get("ok")).route("/readyz", get("ok"));
    listen("--health-addr", flags.health_addr, probes).await?;

    let scrape = move |headers: HeaderMap| async move {
        let answer = move || scrape(&headers, fmt::from_fn(|text| write_metrics(text)));
        blocking(answer).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let metrics = Router::new().route("/metrics", get(scrape));
    listen("--metrics-addr", flags.metrics_addr, metrics).await
}

/// The text is compressed as it is written, since that of a large fleet has tens of megabytes.
fn scrape(headers: &HeaderMap, metrics: impl fmt::Display) -> io::Result<Response> {
    let accepted = headers.get(ACCEPT_ENCODING).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let common = [(CONTENT_TYPE, OPEN_METRICS), (VARY, "accept-encoding")];
    if !accepts_gzip(accepted) {
        return Ok((common, metrics.to_string()).into_response());
    }
    let mut packed = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
    write!(packed, "{metrics}")?;
    let body = packed.into_inner()?.finish()?;
    Ok((common, [(CONTENT_ENCODING, "gzip")], body).into_response())
}

fn accepts_gzip(encodings: &str) -> bool {
    encodings.to_lowercase().replace(' ', "").split(',').any(|encoding| {
        let (name, weight) = encoding.split_once(";q=").unwrap_or((encoding, "1"));
        name == "gzip" && weight.parse().is_ok_and(|weight: f32| weight > 0.0)
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gzip_is_used_only_if_it_is_named_and_not_refused() {
        for (encodings, expected) in [
            ("gzip", true),
            ("deflate, GZIP; q=0.5", true),
            ("gzip;q=0, identity", false),
            ("zstd", false),
            ("", false),
        ] {
            assert_eq!(accepts_gzip(encodings), expected, "{encodings}");
        }
    }
}
