//! Turns the Secrets of an OCIRepository into a login and an HTTP client, as source-controller does.
//!
//! No error quotes what a Secret holds.

use std::collections::BTreeMap;

use base64::{Engine, prelude::*};
use reqwest::{Certificate, Identity, Proxy};
use serde_json::Value;

use super::{Error, Repository, repository::DOCKER_HUB};

/// The decoded data of a Secret.
type Data = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Default)]
pub struct Access {
    /// These are the Secret of `secretRef`, and then the pull secrets of the ServiceAccount.
    pub logins: Vec<Data>,
    pub certificates: Option<Data>,
    pub proxy: Option<Data>,
}

impl Access {
    /// Returns the login for the repository, in base64 as for Basic authentication. Of several entries
    /// that match, the longest wins, and then the first.
    pub(super) fn login(&self, repository: &Repository) -> Result<Option<String>, Error> {
        let mut best: Option<(usize, String)> = None;
        for secret in &self.logins {
            let entries = entries(secret)
                .ok_or_else(|| unusable(repository, "pull secret", "is no Docker configuration"))?;
            for (name, entry) in entries.as_object().into_iter().flatten() {
                if let (Some(length), Some(login)) = (match_length(name, repository), basic(entry))
                    && best.as_ref().is_none_or(|(longest, _)| length > *longest)
                {
                    best = Some((length, login));
                }
            }
        }
        Ok(best.map(|(_, login)| login))
    }

    /// This reads the system's certificates, so it blocks.
    pub(super) fn client(&self, repository: &Repository) -> Result<reqwest::Client, Error> {
        let bad_certificates = |problem| unusable(repository, "certSecretRef", problem);
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("cue-controller/", env!("CARGO_PKG_VERSION")))
            .tls_danger_accept_invalid_certs(repository.insecure && self.certificates.is_none());
        if let Some(data) = &self.certificates {
            let key = |name, older| data.get(name).or(data.get(older)).filter(|it| !it.is_empty());
            if let Some(pem) = key("ca.crt", "caFile") {
                let authorities =
                    Certificate::from_pem_bundle(pem).ok().filter(|all| !all.is_empty());
                builder = builder.tls_certs_merge(
                    authorities.ok_or_else(|| bad_certificates("has no PEM in ca.crt"))?,
                );
            }
            if let (Some(certificate), Some(key)) =
                (key("tls.crt", "certFile"), key("tls.key", "keyFile"))
            {
                let identity = Identity::from_pem(&[certificate, &b"\n"[..], key].concat());
                builder = builder.identity(
                    identity.map_err(|_| bad_certificates("has no PEM in tls.crt or tls.key"))?,
                );
            }
        }
        if let Some(data) = &self.proxy {
            let text = |key| data.get(key).and_then(|it| str::from_utf8(it).ok()).map(str::trim);
            let proxy = text("address").and_then(|address| Proxy::all(address).ok());
            let proxy = proxy
                .ok_or_else(|| unusable(repository, "proxySecretRef", "has no URL in address"))?;
            builder = builder.proxy(match text("username") {
                Some(username) => proxy.basic_auth(username, text("password").unwrap_or_default()),
                None => proxy,
            });
        }
        builder
            .build()
            .map_err(|_| bad_certificates("or the system has a certificate that TLS refuses"))
    }
}

fn unusable(repository: &Repository, what: &'static str, problem: &'static str) -> Error {
    Error::Secret { id: repository.id.clone().into(), what, problem }
}

/// Returns the logins by registry. A Secret of another type has none.
fn entries(secret: &Data) -> Option<Value> {
    match (secret.get(".dockerconfigjson"), secret.get(".dockercfg")) {
        (Some(file), _) => Some(serde_json::from_slice::<Value>(file).ok()?["auths"].clone()),
        (None, Some(file)) => serde_json::from_slice(file).ok(),
        (None, None) => Some(Value::Null),
    }
}

fn basic(entry: &Value) -> Option<String> {
    let login = match entry["auth"].as_str().filter(|auth| !auth.is_empty()) {
        Some(auth) => BASE64_STANDARD_NO_PAD.decode(auth.trim().trim_end_matches('=')).ok()?,
        None => format!("{}:{}", entry["username"].as_str()?, entry["password"].as_str()?).into(),
    };
    Some(BASE64_STANDARD.encode(login))
}

/// An entry's name is a host, in which `*` stands for one label, and perhaps the start of a path.
fn match_length(name: &str, repository: &Repository) -> Option<usize> {
    let name = name.trim_start_matches("https://").trim_start_matches("http://");
    let (host, path) = name.split_once('/').unwrap_or((name, ""));
    let host = if host == "docker.io" { DOCKER_HUB } else { host };
    let path = path.trim_end_matches('/');
    let path = if matches!(path, "v1" | "v2") { "" } else { path };
    let [wanted, actual] = [host, &repository.host].map(|it| it.split('.').collect::<Vec<_>>());
    let is_host = wanted.len() == actual.len()
        && wanted.iter().zip(&actual).all(|(wanted, actual)| *wanted == "*" || wanted == actual);
    (is_host && repository.path.starts_with(path)).then_some(host.len() + path.len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::ObjectId;

    #[test]
    fn a_login_goes_only_to_the_registry_that_it_names() {
        let entry = |user: &str| json!({"username": user, "password": "p"});
        let auths = json!({
            "https://index.docker.io/v1/": {"auth": BASE64_STANDARD_NO_PAD.encode("hub:p")},
            "registry.example": entry("host"),
            "registry.example/team": entry("team"),
            "*.wild.example": entry("wild"),
        });
        let first =
            Data::from([(".dockerconfigjson".into(), json!({"auths": auths}).to_string().into())]);
        let older = json!({"registry.example": entry("later"), "old.example:5000": entry("old")});
        let second = Data::from([(".dockercfg".into(), older.to_string().into())]);
        let access = Access { logins: vec![first, second], ..Access::default() };
        for (host, path, user) in [
            (DOCKER_HUB, "a/b", Some("hub")),
            ("registry.example", "app", Some("host")),
            ("registry.example", "team/app", Some("team")),
            ("a.wild.example", "app", Some("wild")),
            ("old.example:5000", "app", Some("old")),
            ("old.example", "app", None),
            ("registry.example.test", "app", None),
            ("a.b.wild.example", "app", None),
        ] {
            let repository = Repository {
                id: ObjectId::new("", "OCIRepository", "a", "b"),
                host: host.into(),
                path: path.into(),
                digest: "a".repeat(64).parse().unwrap(),
                insecure: false,
                secret: None,
                service_account: None,
                certificates: None,
                proxy: None,
            };
            let expected = user.map(|user| BASE64_STANDARD.encode(format!("{user}:p")));
            assert_eq!(access.login(&repository).unwrap(), expected, "{host}/{path}");
        }
    }
}
