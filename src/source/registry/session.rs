//! Finds out how a registry wants to be asked: by which scheme, and with which authorization.

use std::time::Duration;

use http_auth::ChallengeParser;
use reqwest::{
    Response, StatusCode, Url,
    header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderValue, WWW_AUTHENTICATE},
};
use serde_json::Value;

use super::{Error, Repository};
use crate::source::{
    self,
    download::{Location, check_status},
    retry,
};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.index.v1+json";
const MAX_TOKEN_ANSWER: usize = 1 << 20;

pub struct Session<'a> {
    http: &'a reqwest::Client,
    repository: &'a Repository,
    scheme: &'static str,
    headers: HeaderMap,
}

impl<'a> Session<'a> {
    /// `login` is in base64. It is sent only once the registry has asked for one.
    pub async fn open(
        http: &'a reqwest::Client,
        repository: &'a Repository,
        login: Option<&str>,
    ) -> Result<Self, source::Error> {
        retry::run(|patience| async move {
            let headers =
                HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(MANIFEST_TYPES))]);
            let mut session = Self { http, repository, scheme: "https", headers };
            let answer = session.first_answer(patience).await?;
            if answer.status() == StatusCode::UNAUTHORIZED {
                let authorization = session.authorization(&answer, login, patience).await?;
                session.headers.extend(authorization);
            }
            Ok(session)
        })
        .await
    }

    pub fn manifest(&self) -> Result<Location<'a>, Error> {
        self.location(&format!("manifests/{}", self.repository.digest))
    }

    /// A redirect to another host, such as that of a blob store, does not get the authorization.
    pub fn location(&self, rest: &str) -> Result<Location<'a>, Error> {
        let url = self.repository.url(self.scheme, rest)?;
        Ok(Location { http: self.http, url, headers: self.headers.clone() })
    }

    async fn first_answer(&mut self, patience: Duration) -> Result<Response, source::Error> {
        let secure = self.manifest()?.get(patience).await;
        if secure.is_ok() || !self.repository.allows_http() {
            return secure;
        }
        self.scheme = "http";
        // A server that speaks TLS answers 400, and then it is the first error that names the cause.
        match self.manifest()?.get(patience).await {
            Ok(answer) if answer.status() != StatusCode::BAD_REQUEST => Ok(answer),
            _ => secure,
        }
    }

    async fn authorization(
        &self,
        refusal: &Response,
        login: Option<&str>,
        patience: Duration,
    ) -> Result<HeaderMap, source::Error> {
        let basic = login.map(|login| authorization(&format!("Basic {login}"))).unwrap_or_default();
        let Some(url) = self.token_url(refusal)? else { return Ok(basic) };
        let service = Location { http: self.http, url, headers: basic };
        let mut answer = service.get(patience).await?;
        check_status(&service.url, &answer)?;
        let mut body = Vec::new();
        while body.len() <= MAX_TOKEN_ANSWER
            && let Some(chunk) = service.within(patience, answer.chunk()).await?
        {
            body.extend(chunk);
        }
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let mut tokens = ["token", "access_token"].into_iter().filter_map(|key| body[key].as_str());
        let token = tokens.find(|token| !token.is_empty());
        let token = token.ok_or_else(|| self.bad_service("gives no token"))?;
        Ok(authorization(&format!("Bearer {token}")))
    }

    /// Returns where to get a token, if the registry wants one.
    fn token_url(&self, refusal: &Response) -> Result<Option<Url>, Error> {
        let texts =
            refusal.headers().get_all(WWW_AUTHENTICATE).iter().flat_map(HeaderValue::to_str);
        let mut challenges = texts.flat_map(ChallengeParser::new).flatten();
        let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("Bearer"));
        let Some(challenge) = bearer else { return Ok(None) };
        let parameter = |name: &str| {
            let found = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        let url = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
        // The login goes there, so it may be no less protected than the registry.
        let url = url.filter(|url| ["https", self.scheme].contains(&url.scheme()));
        let mut url = url.ok_or_else(|| self.bad_service("has no https address"))?;
        let scope = format!("repository:{}:pull", self.repository.path);
        let service = parameter("service").map(|service| ("service", service));
        url.query_pairs_mut().append_pair("scope", &scope).extend_pairs(service);
        Ok(Some(url))
    }

    fn bad_service(&self, problem: &'static str) -> Error {
        Error::TokenService { host: self.repository.host.clone(), problem }
    }
}

/// A text that fits in no header gives none, and the registry then refuses the request.
fn authorization(text: &str) -> HeaderMap {
    let header = HeaderValue::from_str(text).into_iter().map(|mut value| {
        value.set_sensitive(true);
        (AUTHORIZATION, value)
    });
    header.collect()
}
