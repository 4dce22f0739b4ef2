//! Downloads an artifact and verifies it.
//!
//! No archive is returned unless it matches its digest, and no more than the size limit is stored.

use std::{fs::File, path::Path, time::Duration};

use reqwest::{
    Response, StatusCode, Url,
    header::{self, HeaderMap},
};
use tokio::{
    io::{AsyncSeekExt, AsyncWriteExt},
    time::timeout,
};

use super::{
    Error,
    digest::{Digest, Verifier},
    retry,
};
use crate::{runtime::blocking, text::Size};

/// Where something is fetched from.
pub struct Location<'a> {
    pub http: &'a reqwest::Client,
    pub url: Url,
    pub headers: HeaderMap,
}

impl Location<'_> {
    /// Sends the request, and gives up if the server stays silent for as long as `patience`.
    pub async fn get(&self, patience: Duration) -> Result<Response, Error> {
        let request = self.http.get(self.url.clone()).headers(self.headers.clone());
        // Idle connections tend to die together, and each would then cost an attempt.
        self.within(patience, request.header(header::CONNECTION, "close").send()).await
    }

    pub async fn within<T>(
        &self,
        patience: Duration,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Error> {
        let url = || self.url.to_string();
        match timeout(patience, step).await {
            Ok(result) => {
                result.map_err(|error| Error::Download { url: url(), source: error.without_url() })
            }
            Err(_) => Err(Error::Silent { url: url(), time: patience }),
        }
    }
}

/// Returns the content in a file without a name, so that a crash cannot leave it behind.
pub async fn download(
    from: &Location<'_>,
    digest: &Digest,
    limit: Size,
    directory: &Path,
) -> Result<File, Error> {
    retry::run(|patience| download_once(from, digest, limit, directory, patience)).await
}

async fn download_once(
    from: &Location<'_>,
    digest: &Digest,
    limit: Size,
    directory: &Path,
    patience: Duration,
) -> Result<File, Error> {
    let mut response = from.get(patience).await?;
    check_status(&from.url, &response)?;
    if response.content_length().is_some_and(|length| length > limit.0) {
        return Err(Error::TooLarge(limit));
    }
    let directory = directory.to_owned();
    let file = blocking(move || tempfile::tempfile_in(directory)).await.map_err(Error::Store)?;
    let mut file = tokio::fs::File::from(file);
    let mut verifier = Verifier::new(digest);
    let mut size = 0;
    while let Some(chunk) = from.within(patience, response.chunk()).await? {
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

pub fn check_status(url: &Url, response: &Response) -> Result<(), Error> {
    match response.status() {
        status if status.is_success() => Ok(()),
        StatusCode::NOT_FOUND => Err(Error::NotFound(url.to_string())),
        status => {
            let text = response.headers().get(header::RETRY_AFTER).and_then(|it| it.to_str().ok());
            let retry_after =
                text.and_then(|text| retry::retry_after(text, jiff::Timestamp::now()));
            Err(Error::Refused { url: url.to_string(), status, retry_after })
        }
    }
}

/// Returns the URL to fetch. Outside the cluster, an environment variable can name a port-forward to
/// use in place of the artifact's host, as it does for Flux's own controllers.
pub fn locate(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Url, Error> {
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
