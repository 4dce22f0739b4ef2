//! Hands `sops` the keys of a tenant's Secret, laid out as Flux expects them, and no others.

use std::{fs, path::Path};

use base64::{Engine, prelude::*};
use serde_json::Value;

use crate::{
    render::{Data, Options, documents},
    sandbox::Sandbox,
};

const AWS: [(&str, &str); 3] = [
    ("aws_access_key_id", "AWS_ACCESS_KEY_ID"),
    ("aws_secret_access_key", "AWS_SECRET_ACCESS_KEY"),
    ("aws_session_token", "AWS_SESSION_TOKEN"),
];
const AZURE: [(&str, &str); 9] = [
    ("tenant", "AZURE_TENANT_ID"),
    ("appId", "AZURE_CLIENT_ID"),
    ("password", "AZURE_CLIENT_SECRET"),
    ("tenantId", "AZURE_TENANT_ID"),
    ("clientId", "AZURE_CLIENT_ID"),
    ("clientSecret", "AZURE_CLIENT_SECRET"),
    ("clientCertificatePassword", "AZURE_CLIENT_CERTIFICATE_PASSWORD"),
    ("clientCertificateSendChain", "AZURE_CLIENT_SEND_CERTIFICATE_CHAIN"),
    ("authorityHost", "AZURE_AUTHORITY_HOST"),
];
/// The variables by which the controller's own identity reaches `sops`, when that is allowed.
const AMBIENT: [&str; 6] = ["AWS_", "AZURE_", "GOOGLE_", "VAULT_", "SOPS_AGE_KEY", "IDENTITY_"];

/// What `sops` is given. `home` is an empty private directory.
#[derive(Debug, Default)]
struct Grant {
    variables: Vec<(String, String)>,
    files: Vec<(&'static str, Vec<u8>)>,
    network: bool,
}

/// Also tells whether a key is held by a server.
pub fn hand_over(
    mut sandbox: Sandbox,
    keys: &Data,
    home: &Path,
    options: &Options,
) -> Result<(Sandbox, bool), String> {
    let grant = grant(keys, home, options)?;
    for (name, content) in grant.files {
        fs::write(home.join(name), content)
            .map_err(|error| format!("cannot store the keys: {error}"))?;
    }
    if options.sops_own_identity {
        for (name, value) in
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        {
            if AMBIENT.iter().any(|prefix| name.starts_with(prefix)) {
                if Path::new(&value).is_absolute() {
                    sandbox = sandbox.read(value.as_ref());
                }
                sandbox = sandbox.env(&name, value);
            }
        }
    }
    for (name, value) in grant.variables {
        sandbox = sandbox.env(&name, value);
    }
    Ok((if grant.network { sandbox.network() } else { sandbox }.read(home), grant.network))
}

fn grant(keys: &Data, home: &Path, options: &Options) -> Result<Grant, String> {
    let mut grant = Grant { network: options.sops_own_identity, ..Grant::default() };
    let file = |name: &str| home.join(name).display().to_string();
    let vaults = if options.sops_vault_addresses.is_empty() {
        "none".to_owned()
    } else {
        vault_prefixes(options).join(",")
    };
    grant.set("SOPS_HC_VAULT_ALLOWLIST", vaults);
    grant.set("HOME", file(""));
    grant.set("GNUPGHOME", file(""));
    if !options.sops_own_identity {
        // Each cloud's library would otherwise fall back to the node's identity.
        grant.set("AWS_EC2_METADATA_DISABLED", "true");
        grant.set("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential");
        grant.set("GOOGLE_APPLICATION_CREDENTIALS", file("gcp.json"));
    }
    let (mut age, mut pgp) = (Vec::new(), Vec::new());
    for (name, content) in keys {
        let text = String::from_utf8_lossy(content);
        let document = || {
            let first = documents::read(name, content).ok().and_then(|all| all.into_iter().next());
            first
                .map(|document| document.value)
                .filter(Value::is_object)
                .ok_or_else(|| format!("key {name} of the Secret is not a YAML or JSON map"))
        };
        match (&**name, name.rsplit_once('.').map(|(_, extension)| extension)) {
            // Other identities are plugins, which are programs.
            (_, Some("agekey")) => age.extend(
                text.lines()
                    .map(str::trim)
                    .filter(|line| line.starts_with("AGE-SECRET-KEY-"))
                    .map(str::to_owned),
            ),
            (_, Some("asc")) => pgp.extend(dearmor(&text).ok_or_else(|| {
                format!("key {name} of the Secret is not an armored PGP private key")
            })?),
            ("sops.vault-token", _) => {
                grant.set("VAULT_TOKEN", text.trim());
                grant.network |= !options.sops_vault_addresses.is_empty();
            }
            ("sops.aws-kms", _) => grant.set_from(&document()?, &AWS),
            ("sops.azure-kv", _) => {
                let document = document()?;
                grant.set_from(&document, &AZURE);
                if let Some(certificate) = document["clientCertificate"].as_str() {
                    grant.files.push(("azure.pem", certificate.into()));
                    grant.set("AZURE_CLIENT_CERTIFICATE_PATH", file("azure.pem"));
                }
            }
            ("sops.gcp-kms", _) => {
                // The other types can name files and addresses from which to take a token.
                if !matches!(
                    document()?["type"].as_str(),
                    Some("service_account" | "authorized_user")
                ) {
                    return Err(format!(
                        "key {name} of the Secret must be of type service_account or authorized_user"
                    ));
                }
                grant.files.push(("gcp.json", content.clone()));
                grant.set("GOOGLE_APPLICATION_CREDENTIALS", file("gcp.json"));
                grant.network = true;
            }
            _ => {}
        }
    }
    if !age.is_empty() {
        grant.set("SOPS_AGE_KEY", age.join("\n"));
    }
    grant.files.extend((!pgp.is_empty()).then_some(("secring.gpg", pgp)));
    Ok(grant)
}

impl Grant {
    fn set(&mut self, name: &str, value: impl Into<String>) {
        self.variables.push((name.to_owned(), value.into()));
    }

    fn set_from(&mut self, document: &Value, names: &[(&str, &str)]) {
        self.network = true;
        for (field, variable) in names {
            match &document[field] {
                Value::Null => {}
                Value::String(text) => self.set(variable, text),
                other => self.set(variable, other.to_string()),
            }
        }
    }
}

/// With the slash, `https://vault` does not also allow `https://vault.example`.
fn vault_prefixes(options: &Options) -> Vec<String> {
    options
        .sops_vault_addresses
        .iter()
        .map(|address| format!("{}/", address.trim_end_matches('/')))
        .collect()
}

/// What to do about a file that no key opened.
pub fn advice(file: &str, options: &Options) -> String {
    let is_allowed = options.sops_vault_addresses.iter().any(|address| {
        file.split(address.trim_end_matches('/'))
            .skip(1)
            .any(|after| after.starts_with(['/', '"', '\n', '\r']))
    });
    let vault = if file.contains("vault_address") && !is_allowed {
        ", or allow its Vault with --sops-vault-address"
    } else {
        ""
    };
    format!(
        "no key in spec.decryption.secretRef opens it; add one that it was encrypted for, under a name that ends in .agekey or .asc{vault}"
    )
}

/// `sops` reads a binary keyring by itself, where an armored key would need `gpg` and its agent.
fn dearmor(text: &str) -> Option<Vec<u8>> {
    let blocks = text.split("-----BEGIN PGP PRIVATE KEY BLOCK-----").skip(1).map(|block| {
        let lines = block.lines().map(str::trim).filter(|line| !line.contains(':'));
        BASE64_STANDARD
            .decode(lines.take_while(|line| !line.starts_with(['=', '-'])).collect::<String>())
            .ok()
    });
    Some(blocks.collect::<Option<Vec<_>>>()?.concat()).filter(|ring| !ring.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn granted(keys: &[(&str, &str)]) -> Result<Grant, String> {
        let keys = keys
            .iter()
            .map(|(name, content)| ((*name).to_owned(), content.as_bytes().to_vec()))
            .collect();
        grant(&keys, Path::new("/keys"), &Options::for_tests())
    }

    #[test]
    fn cloud_credentials_become_the_variables_that_sops_reads() {
        let grant = granted(&[
            ("sops.aws-kms", "aws_access_key_id: id\naws_secret_access_key: key"),
            ("sops.azure-kv", r#"{"appId": "app", "tenant": "t", "password": "p"}"#),
            ("sops.gcp-kms", r#"{"type": "service_account"}"#),
        ])
        .unwrap();
        for (name, value) in [
            ("AWS_SECRET_ACCESS_KEY", "key"),
            ("AZURE_CLIENT_ID", "app"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ] {
            assert!(grant.variables.contains(&(name.into(), value.into())), "{name}");
        }
        assert!(grant.network && grant.files[0].0 == "gcp.json");
        assert!(granted(&[("sops.gcp-kms", r#"{"type": "external_account"}"#)]).is_err());
    }

    #[test]
    fn local_keys_get_no_network_and_no_plugins() {
        let grant = granted(&[
            ("a.agekey", "# note\nAGE-PLUGIN-X-1\nAGE-SECRET-KEY-1A\r\n"),
            ("sops.vault-token", "t"),
        ])
        .unwrap();
        assert!(grant.variables.contains(&("SOPS_AGE_KEY".into(), "AGE-SECRET-KEY-1A".into())));
        assert!(!grant.network);
    }
}
