//! Short-lived tokens of a ServiceAccount in our own cluster, with which we sign in to another.

mod settings;

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Request, header};
use jiff::Timestamp;
use kube::{Client, client::Body};
use serde_json::{Value, json};
pub use settings::{TokenRules, TokenSettings};
use tokio::sync::Mutex;

use super::{Cluster, Error, ObjectApi, connect::user_name};

const LIFETIME: Duration = Duration::from_hours(1);
const AUTHENTICATION: &str = "authentication.k8s.io/v1";

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("its ServiceAccount is the controller's own; name another in serviceAccountName")]
    OwnAccount,
    #[error("this cluster itself accepts that audience; give the other cluster one of its own")]
    OwnAudience,
    #[error("cannot {0}: {1}")]
    Request(&'static str, Error),
    #[error("the API server's answer holds no token")]
    NoToken,
}

pub struct AccountToken {
    /// This cluster has the account.
    home: Cluster,
    settings: TokenSettings,
    current: Mutex<Option<Issued>>,
}

struct Issued {
    token: String,
    /// This is on the wall clock, as the token's expiry is.
    renew_at: Timestamp,
}

impl AccountToken {
    pub fn new(home: Cluster, settings: TokenSettings) -> Arc<Self> {
        Arc::new(Self { home, settings, current: Mutex::default() })
    }

    /// Returns a token that has a fifth of its life left, or more.
    pub async fn get(&self) -> Result<String, TokenError> {
        let mut current = self.current.lock().await;
        if let Some(issued) = current.as_ref().filter(|it| Timestamp::now() < it.renew_at) {
            return Ok(issued.token.clone());
        }
        Ok(current.insert(self.issue().await?).token.clone())
    }

    /// Wraps the client so that each request has the token of that moment.
    pub fn sign_in(self: &Arc<Self>, client: Client) -> Client {
        let tokens = Arc::clone(self);
        let service = tower::service_fn(move |mut request: Request<Body>| {
            let (client, tokens) = (client.clone(), Arc::clone(&tokens));
            async move {
                let token = tokens.get().await.map_err(|it| kube::Error::Service(it.into()))?;
                let value = HeaderValue::try_from(format!("Bearer {token}"));
                let mut value = value.map_err(|it| kube::Error::HttpError(it.into()))?;
                value.set_sensitive(true);
                request.headers_mut().insert(header::AUTHORIZATION, value);
                client.send(request).await
            }
        });
        Client::new(service, "default")
    }

    /// A check that cannot be made counts as failed.
    async fn issue(&self) -> Result<Issued, TokenError> {
        let api = self.home.with_timeout();
        let TokenSettings { account, audiences, .. } = &self.settings;
        let path = format!("/apis/{AUTHENTICATION}/selfsubjectreviews");
        let own = create(&api, &path, "SelfSubjectReview", None).await;
        let own = own.map_err(|error| TokenError::Request("find out our own account", error))?;
        if own["userInfo"]["username"].as_str() == user_name(account).ok().as_deref() {
            return Err(TokenError::OwnAccount);
        }

        let start = Timestamp::now();
        let path = format!(
            "/api/v1/namespaces/{}/serviceaccounts/{}/token",
            account.namespace, account.name
        );
        let spec = json!({"audiences": audiences, "expirationSeconds": LIFETIME.as_secs()});
        let issued = create(&api, &path, "TokenRequest", Some(spec)).await;
        let issued = issued.map_err(|error| TokenError::Request("get a token", error))?;
        let expires = issued["expirationTimestamp"].as_str().and_then(|it| it.parse().ok());
        let (token, expires) = issued["token"].as_str().zip(expires).ok_or(TokenError::NoToken)?;

        let path = format!("/apis/{AUTHENTICATION}/tokenreviews");
        let review = create(&api, &path, "TokenReview", Some(json!({"token": token}))).await;
        let review = review.map_err(|error| TokenError::Request("review the token", error))?;
        if review["authenticated"] == true {
            return Err(TokenError::OwnAudience);
        }
        let renew_at = start.checked_add(start.duration_until(expires) / 5 * 4).unwrap_or(start);
        Ok(Issued { token: token.to_owned(), renew_at })
    }
}

/// Sends one of the requests that store nothing, and returns the status of its answer.
async fn create(
    api: &ObjectApi,
    path: &str,
    kind: &str,
    spec: Option<Value>,
) -> Result<Value, Error> {
    let mut body = json!({"apiVersion": AUTHENTICATION, "kind": kind});
    if let Some(spec) = spec {
        body["spec"] = spec;
    }
    let request = Request::post(path).header(header::CONTENT_TYPE, "application/json");
    let request = request.body(body.to_string().into_bytes()).map_err(kube::Error::HttpError)?;
    Ok(api.send(request).await?["status"].take())
}
