//! Downloads an artifact and verifies it.
//!
//! No archive is returned unless it matches its digest, and no more than the size limit is stored.

use std::{fs::File, path::Path};

use reqwest::{StatusCode, Url};
use tokio::io::{AsyncSeekExt, AsyncWriteExt};

use super::{
    Error,
    digest::{Digest, Verifier},
};
use crate::{runtime::blocking, text::Size};

/// Returns the archive in a file without a name, so that a crash cannot leave it behind.
pub async fn download(
    http: &reqwest::Client,
    url: &str,
    digest: &Digest,
    limit: Size,
    directory: &Path,
) -> Result<File, Error> {
    let url = locate(url, |name| std::env::var(name).ok())?;
    let failed = |source: reqwest::Error| Error::Download {
        url: url.to_string(),
        source: source.without_url(),
    };
    let response = http.get(url.clone()).send().await.map_err(failed)?;
    if response.status() == StatusCode::NOT_FOUND {
        return Err(Error::NotFound(url.into()));
    }
    let mut response = response.error_for_status().map_err(failed)?;
    if response.content_length().is_some_and(|length| length > limit.0) {
        return Err(Error::TooLarge(limit));
    }
    let directory = directory.to_owned();
    let file = blocking(move || tempfile::tempfile_in(directory)).await.map_err(Error::Store)?;
    let mut file = tokio::fs::File::from(file);
    let mut verifier = Verifier::new(digest);
    let mut size = 0;
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        size += chunk.len() as u64;
        if size > limit.0 {
            return Err(Error::TooLarge(limit));
        }
        verifier.update(&chunk);
        file.write_all(&chunk).await.map_err(Error::Store)?;
    }
    verifier.finish()?;
    file.flush().await.map_err(Error::Store)?;
    file.rewind().await.map_err(Error::Store)?;
    Ok(file.into_std().await)
}

/// Returns the URL to fetch. Outside the cluster, an environment variable can name a port-forward to
/// use in place of the artifact's host, as it does for Flux's own controllers.
fn locate(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Url, Error> {
    let parse = |text: &str| {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| Error::BadUrl(text.to_owned()))
    };
    let url = parse(text)?;
    let is_watcher = text.contains("//source-watcher");
    let name = if is_watcher { "SOURCE_WATCHER_LOCALHOST" } else { "SOURCE_CONTROLLER_LOCALHOST" };
    let Some(host) = variable(name).filter(|host| !host.is_empty()) else { return Ok(url) };
    let mut local = parse(&format!("{}://{host}", url.scheme()))?;
    local.set_path(url.path());
    local.set_query(url.query());
    Ok(local)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn localhost_variables_replace_host_and_port_alone() {
        let set = |name: &str| {
            Some(if name.contains("WATCHER") { "localhost:2" } else { "localhost:1" }.into())
        };
        let url = "http://source-controller.flux-system.svc.cluster.local./a/b.tar.gz?c";
        assert_eq!(locate(url, |_| None).unwrap().as_str(), url);
        assert_eq!(locate(url, set).unwrap().as_str(), "http://localhost:1/a/b.tar.gz?c");
        assert_eq!(
            locate("http://source-watcher:80/a", set).unwrap().as_str(),
            "http://localhost:2/a"
        );
        assert!(matches!(locate("file:///etc/passwd", set), Err(Error::BadUrl(_))));
    }
}
