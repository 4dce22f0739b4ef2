//! Reads from an OCIRepository which manifest it stands for, and how its registry is reached.

use std::net::IpAddr;

use reqwest::Url;
use serde_json::Value;

use super::Error;
use crate::{
    object::ObjectId,
    source::{Artifact, digest::Digest},
};

pub const DOCKER_HUB: &str = "index.docker.io";

pub struct Repository {
    pub id: ObjectId,
    /// The registry's host, with its port if it has one.
    pub host: String,
    pub path: String,
    /// The digest of the manifest.
    pub digest: Digest,
    pub insecure: bool,
    /// Each of these four names an object in the source's namespace.
    pub secret: Option<String>,
    pub service_account: Option<String>,
    pub certificates: Option<String>,
    pub proxy: Option<String>,
}

impl Repository {
    /// `live` is the OCIRepository `id`, and `artifact` is what was read of it before.
    pub fn of(id: &ObjectId, live: &Value, artifact: &Artifact) -> Result<Self, Error> {
        let spec = &live["spec"];
        let text = |value: &Value| value.as_str().filter(|it| !it.is_empty()).map(str::to_owned);
        if let Some(provider) = text(&spec["provider"]).filter(|provider| provider != "generic") {
            return Err(Error::Provider { id: id.clone().into(), provider });
        }
        let digest = artifact.manifest_digest().and_then(|digest| digest.parse().ok());
        let is_current =
            live["status"]["artifact"]["revision"] == *artifact.revision && is_resolved(live);
        let digest = digest.filter(|_| is_current).ok_or_else(|| Error::Unresolved(id.clone()))?;
        let url = text(&spec["url"]).unwrap_or_default();
        let (host, path) = split(&url).ok_or(Error::Url(url))?;
        Ok(Self {
            id: id.clone(),
            host,
            path,
            digest,
            insecure: spec["insecure"] == true,
            secret: text(&spec["secretRef"]["name"]),
            service_account: text(&spec["serviceAccountName"]),
            certificates: text(&spec["certSecretRef"]["name"]),
            proxy: text(&spec["proxySecretRef"]["name"]),
        })
    }

    /// `rest` follows the repository's path, as in `manifests/DIGEST`.
    pub fn url(&self, scheme: &str, rest: &str) -> Result<Url, Error> {
        let text = format!("{scheme}://{}/v2/{}/{rest}", self.host, self.path);
        Url::parse(&text).map_err(|_| Error::Url(text))
    }

    /// Like source-controller, we fall back to plain HTTP for a local address even without `insecure`.
    pub fn allows_http(&self) -> bool {
        let url = self.url("http", "").ok();
        let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
        self.insecure
            || match host.trim_matches(['[', ']']).parse() {
                Ok(IpAddr::V4(address)) => address.is_loopback() || address.is_private(),
                Ok(IpAddr::V6(address)) => address.is_loopback(),
                Err(_) => host.rsplit('.').next() == Some("localhost"),
            }
    }
}

/// Whether the artifact is of the present spec, and so has passed its `verify`.
///
/// `ArtifactInStorage` is renewed only by a reconcile that gets that far. It stays when a later one
/// fails, so an outage of the registry or a newer version that is refused changes nothing.
///
/// Suspending is a change of the spec that is never reconciled, though `Ready` is carried over to it.
/// The artifact then stands, unless the spec has `verify` and the one that was stored had none.
fn is_resolved(live: &Value) -> bool {
    let conditions = || live["status"]["conditions"].as_array().into_iter().flatten();
    let holds_for = |name: &str, generation: &Value| {
        conditions().any(|it| {
            it["type"] == name && it["status"] == "True" && it["observedGeneration"] == *generation
        })
    };
    if live["spec"]["suspend"] == true {
        // `SourceVerified` is about the newest version, so its status says nothing of the stored one.
        let mut verified = conditions().filter(|it| it["type"] == "SourceVerified");
        return live["spec"]["verify"].is_null()
            || verified.any(|it| holds_for("ArtifactInStorage", &it["observedGeneration"]));
    }
    ["Ready", "ArtifactInStorage"]
        .iter()
        .any(|name| holds_for(name, &live["metadata"]["generation"]))
}

/// Splits `oci://HOST/PATH`. Both parts go into a URL, so they may hold nothing that means more there.
fn split(url: &str) -> Option<(String, String)> {
    let (host, path) = url.strip_prefix("oci://")?.trim_end_matches('/').split_once('/')?;
    let is_made_of = |text: &str, marks: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let is_element = |part: &str| is_made_of(part, "._-") && !part.starts_with('.');
    if !is_made_of(host, ".-_:[]") || !path.split('/').all(is_element) {
        return None;
    }
    // These are Docker Hub's short forms.
    let is_host = host.contains(['.', ':']) || host == "localhost";
    Some(match host {
        _ if !is_host => (DOCKER_HUB.into(), format!("{host}/{path}")),
        "docker.io" | DOCKER_HUB if !path.contains('/') => {
            (DOCKER_HUB.into(), format!("library/{path}"))
        }
        "docker.io" => (DOCKER_HUB.into(), path.into()),
        _ => (host.into(), path.into()),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn repository(changes: &Value) -> Result<Repository, Error> {
        let artifact = json!({"revision": format!("1.0.0@sha256:{}", "a".repeat(64))});
        let ready = json!({"type": "Ready", "status": "True", "observedGeneration": 2});
        let mut live = json!({
            "metadata": {"generation": 2},
            "spec": {"url": "oci://registry.example/team/app", "provider": "generic"},
            "status": {"artifact": artifact, "conditions": [ready]},
        });
        kit::merge(&mut live, changes);
        Repository::of(
            &ObjectId::new("", "OCIRepository", "a", "b"),
            &live,
            &serde_json::from_value(artifact).unwrap(),
        )
    }

    #[test]
    fn only_a_digest_of_the_present_generation_is_taken() {
        let condition =
            |name, status, at| json!({"type": name, "status": status, "observedGeneration": at});
        for (conditions, expected) in [
            (json!([condition("Ready", "True", 2)]), true),
            (json!([condition("Ready", "True", 1)]), false),
            (
                json!([condition("Ready", "False", 2), condition("ArtifactInStorage", "True", 2)]),
                true,
            ),
            (
                json!([condition("Ready", "False", 2), condition("ArtifactInStorage", "True", 1)]),
                false,
            ),
            (json!([condition("FetchFailed", "True", 2)]), false),
        ] {
            assert_eq!(
                repository(&json!({"status": {"conditions": conditions}})).is_ok(),
                expected,
                "{conditions}"
            );
        }
        assert!(repository(&json!({"status": {"artifact": {"revision": "newer"}}})).is_err());
    }

    #[test]
    fn a_suspended_source_keeps_its_digest_unless_that_lacks_a_signature() {
        let verify = json!({"provider": "cosign"});
        for (verify, name, status, generation, expected) in [
            (&Value::Null, "Ready", "False", 2, true),
            (&verify, "Ready", "True", 2, false),
            (&verify, "SourceVerified", "True", 1, true),
            // A newer version was refused.
            (&verify, "SourceVerified", "False", 1, true),
            // A later spec passed, and its artifact was never stored.
            (&verify, "SourceVerified", "True", 2, false),
        ] {
            let conditions = json!([
                {"type": "ArtifactInStorage", "status": "True", "observedGeneration": 1},
                {"type": name, "status": status, "observedGeneration": generation},
            ]);
            let spec = json!({"suspend": true, "verify": verify});
            let found = repository(&json!({"spec": spec, "status": {"conditions": conditions}}));
            assert_eq!(found.is_ok(), expected, "{spec} {conditions}");
        }
    }

    #[test]
    fn a_url_names_one_repository_of_one_registry() {
        for (url, expected) in [
            ("oci://registry.example/a/b.c/", Some(("https://registry.example/v2/a/b.c/", false))),
            ("oci://10.0.0.1:5000/a", Some(("https://10.0.0.1:5000/v2/a/", true))),
            ("oci://[::1]:5000/a", Some(("https://[::1]:5000/v2/a/", true))),
            ("oci://localhost:5000/a", Some(("https://localhost:5000/v2/a/", true))),
            ("oci://localhost.example/a", Some(("https://localhost.example/v2/a/", false))),
            ("oci://docker.io/a", Some(("https://index.docker.io/v2/library/a/", false))),
            ("oci://team/a", Some(("https://index.docker.io/v2/team/a/", false))),
            ("oci://registry.example/a/../b", None),
            ("oci://registry.example/a?b", None),
            ("oci://user@registry.example/a", None),
            ("https://registry.example/a", None),
        ] {
            let found = repository(&json!({"spec": {"url": url}})).ok();
            let found =
                found.map(|it| (it.url("https", "").unwrap().to_string(), it.allows_http()));
            assert_eq!(found, expected.map(|(url, plain)| (url.to_owned(), plain)), "{url}");
        }
    }
}
