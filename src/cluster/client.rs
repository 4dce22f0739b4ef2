//! Requests for objects of any kind, made as one identity and within a deadline.

use std::{sync::Arc, time::Duration};

use http::{Method, header};
use kube::core::Status;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Connection, ObjectWatch, Resource};
use crate::{
    api::{Reason, Target},
    failure::{Abort, Failure, Retry},
    object::{CONTROLLER, ObjectId},
    text::{Pretty, describe},
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
/// Several times the largest object that etcd stores.
const LARGEST_ANSWER: usize = 8 << 20;
const JSON: &str = "application/json";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    #[error("the API server did not answer within the timeout of {}", Pretty(*.0))]
    Timeout(Duration),
    #[error("cannot reach the API server: {0}")]
    Transport(String),
    #[error("{0}")]
    NotServed(String),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::Transport(describe(&other)),
        }
    }
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused(status) = self { Some(status.code) } else { None }
    }

    /// Whether the server calls the object invalid, and names a field for every cause. An
    /// admission policy's refusal has the same code, but names none.
    pub fn blames_fields(&self) -> bool {
        let Self::Refused(status) = self else { return false };
        let causes = status.details.as_ref().map_or(&[][..], |details| &details.causes);
        status.code == 422
            && !causes.is_empty()
            && causes.iter().all(|cause| !cause.field.is_empty())
    }

    pub fn retry(&self) -> Retry {
        let is_misspelt = self.to_string().contains("failed to create typed patch object");
        if self.blames_fields() || is_misspelt { Retry::RetryInterval } else { Retry::Backoff }
    }

    /// `action` completes "Kind/name ... failed".
    pub fn about(&self, id: &ObjectId, action: &str) -> Failure {
        let reason = match self {
            Self::Refused(status) if !status.reason.is_empty() && !status.reason.contains(' ') => {
                format!(" ({})", status.reason)
            }
            _ => String::new(),
        };
        Failure::new(
            Reason::ReconciliationFailed,
            self.retry(),
            format!("{id} {action} failed{reason}: {self}"),
        )
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(Reason::ReconciliationFailed, error.retry(), error.to_string())
    }
}

impl From<Error> for Abort {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

#[derive(Clone)]
pub struct Cluster {
    pub connection: Arc<Connection>,
    /// Whom to impersonate.
    user: Option<String>,
    timeout: Duration,
    deadline: Instant,
    pub is_read_only: bool,
}

impl Cluster {
    pub fn new(connection: Arc<Connection>, user: Option<String>, timeout: Duration) -> Self {
        Self { connection, user, timeout, deadline: Instant::now() + timeout, is_read_only: false }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Starts the timeout anew, for the next piece of work.
    pub fn renew(&mut self) {
        self.deadline = Instant::now() + self.timeout;
    }

    /// One that starts no watch, and refuses every write.
    pub fn read_only(&self) -> Self {
        Self { is_read_only: true, ..self.clone() }
    }

    /// Only for what is never shown to a tenant.
    pub fn without_impersonation(&self) -> Self {
        Self { user: None, ..self.clone() }
    }

    pub async fn target(&self) -> Result<Target, Error> {
        let uid = self.connection.uid.get_or_try_init(|| async {
            match self.without_impersonation().read("/api/v1/namespaces/kube-system").await {
                Ok(namespace) => Ok(namespace["metadata"]["uid"].as_str().map(str::to_owned)),
                Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
                Err(error) => Err(error),
            }
        });
        let uid = self.within(uid).await?.clone();
        Ok(Target { uid, server: self.connection.server.clone() })
    }

    /// Reads an object, with a probe that tells when to read it again. An object of a kind that is
    /// not served has no probe.
    pub async fn observe(
        &self,
        id: &ObjectId,
        version: &str,
    ) -> Result<(Option<Value>, Option<ObjectWatch>), Error> {
        let Some(resource) = self.find(&id.kind, version).await? else { return Ok((None, None)) };
        let mut probe = self.probe(&resource, id).await;
        let live = self.get(&resource, id).await?;
        probe.saw(live.as_ref());
        Ok((live, Some(probe)))
    }

    /// Reads an object without watching it.
    pub async fn look_up(&self, id: &ObjectId, version: &str) -> Result<Option<Value>, Error> {
        let Some(resource) = self.find(&id.kind, version).await? else { return Ok(None) };
        self.get(&resource, id).await
    }

    /// Must come before the read or write that it is to follow up, or a change could pass unseen.
    pub async fn probe(&self, resource: &Resource, id: &ObjectId) -> ObjectWatch {
        if self.is_read_only {
            ObjectWatch::blind()
        } else {
            self.connection.watches.probe(resource, id).await
        }
    }

    pub async fn get(&self, resource: &Resource, id: &ObjectId) -> Result<Option<Value>, Error> {
        if matches!(&*id.name, "" | "." | "..") || id.name.contains(['/', '%']) {
            return Ok(None);
        }
        let result = self.request(Method::GET, resource, id, "", JSON, Vec::new()).await;
        absent_is_none(result)
    }

    pub async fn apply(
        &self,
        resource: &Resource,
        id: &ObjectId,
        body: &str,
        dry_run: bool,
    ) -> Result<Value, Error> {
        let query = format!(
            "?fieldManager={CONTROLLER}&force=true{}",
            if dry_run { "&dryRun=All" } else { "" }
        );
        self.request(
            Method::PATCH,
            resource,
            id,
            &query,
            "application/apply-patch+yaml",
            body.into(),
        )
        .await
    }

    /// A list is a JSON patch, and a map is a merge patch.
    pub async fn patch(
        &self,
        resource: &Resource,
        id: &ObjectId,
        patch: &Value,
        dry_run: bool,
    ) -> Result<Value, Error> {
        let format = if patch.is_array() {
            "application/json-patch+json"
        } else {
            "application/merge-patch+json"
        };
        let query =
            format!("?fieldManager={CONTROLLER}{}", if dry_run { "&dryRun=All" } else { "" });
        self.request(Method::PATCH, resource, id, &query, format, patch.to_string().into()).await
    }

    pub async fn dry_run_create(
        &self,
        resource: &Resource,
        id: &ObjectId,
        body: &str,
    ) -> Result<Value, Error> {
        let url =
            format!("{}?fieldManager={CONTROLLER}&dryRun=All", collection(resource, &id.namespace));
        self.send(Method::POST, &url, JSON, body.into()).await
    }

    /// Deletes the object only if it is still exactly the one whose metadata is given.
    /// Returns whether it is gone, rather than held by finalizers.
    pub async fn delete(
        &self,
        resource: &Resource,
        id: &ObjectId,
        metadata: &Value,
    ) -> Result<bool, Error> {
        let preconditions =
            json!({"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]});
        let options = json!({"propagationPolicy": "Background", "preconditions": preconditions});
        let result =
            self.request(Method::DELETE, resource, id, "", JSON, options.to_string().into()).await;
        if absent_is_none(result)?
            .is_none_or(|answer| answer["metadata"]["deletionTimestamp"].is_null())
        {
            return Ok(true);
        }
        Ok(self
            .get(resource, id)
            .await?
            .is_none_or(|live| live["metadata"]["uid"] != metadata["uid"]))
    }

    pub async fn pods(&self, namespace: &str, selector: &str) -> Result<Value, Error> {
        self.read(&format!(
            "/api/v1/namespaces/{}/pods?limit=100&labelSelector={}",
            escape(namespace),
            escape(selector)
        ))
        .await
    }

    pub async fn read(&self, url: &str) -> Result<Value, Error> {
        self.send(Method::GET, url, JSON, Vec::new()).await
    }

    async fn request(
        &self,
        method: Method,
        resource: &Resource,
        id: &ObjectId,
        query: &str,
        format: &str,
        body: Vec<u8>,
    ) -> Result<Value, Error> {
        let url = format!("{}/{}{query}", collection(resource, &id.namespace), escape(&id.name));
        let result = self.send(method, &url, format, body).await;
        if result
            .as_ref()
            .is_err_and(|error| error.code() == Some(404) && !is_about_an_object(error))
        {
            self.connection.discovery.forget(&resource.api.group);
        }
        result
    }

    async fn send(
        &self,
        method: Method,
        url: &str,
        format: &str,
        body: Vec<u8>,
    ) -> Result<Value, Error> {
        if self.is_read_only && method != Method::GET && !url.ends_with("dryRun=All") {
            return Err(Error::Transport("this connection is for reading only".into()));
        }
        let mut request =
            http::Request::builder().method(method).uri(url).header(header::CONTENT_TYPE, format);
        if let Some(user) = &self.user {
            request = request.header("Impersonate-User", user);
        }
        let request = request.body(body).map_err(kube::Error::HttpError)?;
        let text =
            self.within(async { Ok(self.connection.client.request_text(request).await?) }).await?;
        if text.len() > LARGEST_ANSWER {
            return Err(Error::Transport("its answer is larger than 8Mi".into()));
        }
        let answer = serde_json::from_str(&text)
            .map_err(|error| Error::Transport(format!("its answer cannot be read: {error}")))?;
        if matches!(answer, Value::Object(_)) {
            Ok(answer)
        } else {
            Err(Error::Transport("its answer is not an object".into()))
        }
    }

    pub async fn within<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        if Instant::now() >= self.deadline {
            return Err(Error::Timeout(self.timeout));
        }
        tokio::time::timeout_at(self.deadline, work)
            .await
            .unwrap_or(Err(Error::Timeout(self.timeout)))
    }
}

pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub fn group_root(group: &str) -> String {
    if group.is_empty() { "/api".to_owned() } else { format!("/apis/{}", escape(group)) }
}

fn collection(resource: &Resource, namespace: &str) -> String {
    let api = &resource.api;
    let root = group_root(&api.group);
    let scope = if resource.is_namespaced {
        format!("/namespaces/{}", escape(namespace))
    } else {
        String::new()
    };
    format!("{root}/{}{scope}/{}", escape(&api.version), escape(&api.plural))
}

/// A 404 for the resource itself says only that this version is no longer served.
fn is_about_an_object(error: &Error) -> bool {
    matches!(error, Error::Refused(status) if status.details.as_ref().is_some_and(|details| !details.name.is_empty()))
}

fn absent_is_none(result: Result<Value, Error>) -> Result<Option<Value>, Error> {
    match result {
        Err(error) if error.code() == Some(404) && is_about_an_object(&error) => Ok(None),
        other => other.map(Some),
    }
}
