//! Reads the ConfigMap of `kubeConfig.configMapRef`.
//!
//! A tenant chooses the address that gets the token. So the token must be one of the tenant's own
//! accounts, and good for nothing but that address, unless the operator allows another audience.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::config::{Cluster, Context, Kubeconfig, NamedCluster, NamedContext};
use reqwest::Url;

use crate::object::{NamespacedName, is_name};

/// What the operator has set.
#[derive(Clone, Copy)]
pub struct TokenRules<'a> {
    pub default_account: Option<&'a String>,
    /// These are allowed besides the address.
    pub audiences: &'a [String],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenSettings {
    pub account: NamespacedName,
    pub(super) audiences: Vec<String>,
    address: String,
    authority: Option<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSettings {
    #[error("the provider {0} is not supported; use generic, or a kubeconfig in secretRef")]
    Cloud(String),
    #[error("set its key provider to generic")]
    Provider,
    #[error("set its key address to the API server's https URL, without a user, query or fragment")]
    Address,
    #[error("its key ca.crt holds no PEM certificate")]
    Authority,
    #[error("set its key serviceAccountName to a ServiceAccount of the instance's namespace")]
    Account,
    #[error(
        "the audience {0:?} is not the address; remove it, or allow it with --kubeconfig-audience"
    )]
    Audience(String),
}

impl TokenSettings {
    /// `namespace` is the instance's.
    pub fn read(
        data: &BTreeMap<String, Vec<u8>>,
        namespace: &str,
        rules: TokenRules,
    ) -> Result<Self, InvalidSettings> {
        let get = |key: &str| {
            let text = String::from_utf8_lossy(data.get(key)?).trim().to_owned();
            (!text.is_empty()).then_some(text)
        };
        match get("provider").unwrap_or_default().as_str() {
            "generic" => {}
            cloud @ ("aws" | "azure" | "gcp") => return Err(InvalidSettings::Cloud(cloud.into())),
            _ => return Err(InvalidSettings::Provider),
        }
        let address = get("address").filter(|it| is_address(it)).ok_or(InvalidSettings::Address)?;
        let authority = get("ca.crt");
        if authority.as_ref().is_some_and(|it| !it.contains("-----BEGIN CERTIFICATE-----")) {
            return Err(InvalidSettings::Authority);
        }
        let account = get("serviceAccountName").or_else(|| rules.default_account.cloned());
        let account = account.filter(|it| is_name(it)).ok_or(InvalidSettings::Account)?;
        let listed = get("audiences").unwrap_or_else(|| address.clone());
        let audiences = listed.lines().map(str::trim).filter(|line| !line.is_empty());
        let audiences: Vec<_> = audiences.map(str::to_owned).collect();
        let is_allowed = |it: &String| *it == address || rules.audiences.contains(it);
        if let Some(other) = audiences.iter().find(|it| !is_allowed(it)) {
            return Err(InvalidSettings::Audience(other.clone()));
        }
        Ok(Self {
            account: NamespacedName::new(namespace, &account),
            audiences,
            address,
            authority,
        })
    }

    /// Returns a kubeconfig without credentials.
    pub(in crate::cluster) fn kubeconfig(&self) -> Kubeconfig {
        let name = || "it".to_owned();
        let cluster = Cluster {
            server: Some(self.address.clone()),
            certificate_authority_data: self
                .authority
                .as_ref()
                .map(|it| BASE64_STANDARD.encode(it)),
            ..Cluster::default()
        };
        let context = Context { cluster: name(), ..Context::default() };
        Kubeconfig {
            clusters: vec![NamedCluster {
                name: name(),
                cluster: Some(cluster),
                ..NamedCluster::default()
            }],
            contexts: vec![NamedContext {
                name: name(),
                context: Some(context),
                ..NamedContext::default()
            }],
            current_context: Some(name()),
            ..Kubeconfig::default()
        }
    }
}

/// The text becomes the audience, so it must name the very host that it leads to.
fn is_address(text: &str) -> bool {
    text.starts_with("https://")
        && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"@?#\\".contains(&byte))
        && Url::parse(text).is_ok()
        && text.parse::<http::Uri>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDRESS: &str = "https://eu-1.example:6443";

    fn read(
        changes: &[(&str, &str)],
        default: Option<&str>,
    ) -> Result<TokenSettings, InvalidSettings> {
        let plain = [("provider", "generic"), ("address", ADDRESS), ("serviceAccountName", "own")];
        let data =
            plain.iter().chain(changes).map(|(key, it)| ((*key).into(), it.as_bytes().into()));
        let default = default.map(str::to_owned);
        let rules = TokenRules { default_account: default.as_ref(), audiences: &["fleet".into()] };
        TokenSettings::read(&data.collect(), "ns", rules)
    }

    #[test]
    fn the_account_and_the_audience_have_defaults() {
        let plain = read(&[], Some("default")).unwrap();
        assert_eq!(
            (plain.account.to_string(), &*plain.audiences),
            ("ns/own".into(), &[ADDRESS.to_owned()][..])
        );
        let unnamed = read(&[("serviceAccountName", "")], Some("default")).unwrap();
        assert_eq!(unnamed.account.to_string(), "ns/default");
        let address = format!("{ADDRESS}\r\n");
        assert_eq!(read(&[("provider", "generic\n"), ("address", &address)], None), Ok(plain));
        let listed = read(&[("audiences", &format!(" fleet\r\n\r\n{address}"))], None).unwrap();
        assert_eq!(listed.audiences, ["fleet", ADDRESS]);
    }

    #[test]
    fn what_could_send_a_useful_token_elsewhere_is_refused() {
        for (key, value, expected) in [
            ("provider", "gcp", InvalidSettings::Cloud("gcp".into())),
            ("provider", "", InvalidSettings::Provider),
            ("address", "", InvalidSettings::Address),
            ("address", "http://eu-1.example", InvalidSettings::Address),
            ("address", "https://vault.example@eu-1.example", InvalidSettings::Address),
            ("address", "https://vault.example\\.eu-1.example", InvalidSettings::Address),
            ("address", "https://a.example\nvault", InvalidSettings::Address),
            ("address", "https://", InvalidSettings::Address),
            ("ca.crt", "LS0tLS1CRUdJTg==", InvalidSettings::Authority),
            ("serviceAccountName", "", InvalidSettings::Account),
            ("serviceAccountName", "../../other/serviceaccounts/a", InvalidSettings::Account),
            ("audiences", "fleet\nvault", InvalidSettings::Audience("vault".into())),
        ] {
            assert_eq!(read(&[(key, value)], None), Err(expected), "{key}: {value}");
        }
    }
}
