//! Gives `sops` the keys in a tenant's Secret, which is laid out as for a Flux Kustomization.
//!
//! Unless the operator allows it, `sops` gets no other key and no identity of the controller or the
//! node. It gets the network only if one of its keys is held by a server.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::*};
use serde_json::Value;

use crate::{
    render::{Data, Options, documents},
    sandbox::Sandbox,
};

/// The fields of `sops.aws-kms`, each with the variable in which `sops` looks for it.
const AWS: [(&str, &str); 3] = [
    ("aws_access_key_id", "AWS_ACCESS_KEY_ID"),
    ("aws_secret_access_key", "AWS_SECRET_ACCESS_KEY"),
    ("aws_session_token", "AWS_SESSION_TOKEN"),
];
/// The same for `sops.azure-kv`, which has an older and a newer spelling of its first three fields.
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
/// The prefixes of the variables that carry this process's own identity.
const OWN_IDENTITY: [&str; 6] =
    ["AWS_", "AZURE_", "GOOGLE_", "VAULT_", "SOPS_AGE_KEY", "IDENTITY_"];
/// Those of them that name a file or a directory end so.
const PATH_SUFFIXES: [&str; 6] =
    ["_FILE", "PATH", "CERT", "_CREDENTIALS", "_BUNDLE", "_CLIENT_KEY"];
/// Vault's client sends every request to the address in this variable, whichever it was given.
const VAULT_AGENT: &str = "VAULT_AGENT_ADDR";
const AZURE_CERTIFICATE_FILE: &str = "azure.pem";
const GCP_FILE: &str = "gcp.json";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("key {0} of the Secret is not a YAML or JSON map")]
    NotAMap(String),
    #[error("key {0} of the Secret is not an armored PGP private key")]
    NotPgp(String),
    #[error("key {0} of the Secret must be of type service_account or authorized_user")]
    GcpType(String),
}

/// The variables and files through which `sops` gets its keys.
#[derive(Debug, Default)]
pub struct Keyring {
    /// Whether a key is held by a server, such as Vault or a cloud's KMS.
    pub uses_key_service: bool,
    home: PathBuf,
    /// The variables that are passed on from this process. The tenant's `variables` override them.
    inherited: Vec<(String, OsString)>,
    variables: Vec<(String, String)>,
    /// The files to write into `home`.
    files: Vec<(&'static str, Vec<u8>)>,
}

impl Keyring {
    /// `home` must be an empty private directory.
    pub fn new(keys: &Data, home: &Path, options: &Options) -> Result<Self, Error> {
        let mut keyring = Self { home: home.to_owned(), ..Self::default() };
        keyring.set_path("HOME", "");
        keyring.set_path("GNUPGHOME", "");
        if options.sops_own_identity {
            keyring.inherited = own_identity();
            keyring.uses_key_service = true;
        } else {
            // Each cloud's library would otherwise fall back to the node's identity.
            keyring.set("AWS_EC2_METADATA_DISABLED", "true");
            keyring.set("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential");
            keyring.set_path("GOOGLE_APPLICATION_CREDENTIALS", GCP_FILE);
        }
        keyring.add_keys(keys, options)?;
        keyring.restrict_vault(options);
        Ok(keyring)
    }

    /// Writes the files, and gives the child the variables and the access that it needs.
    pub fn install(&self, mut sandbox: Sandbox) -> io::Result<Sandbox> {
        for (name, content) in &self.files {
            fs::write(self.home.join(name), content)?;
        }
        for (name, value) in &self.inherited {
            // Such a variable names a file with a token or a key.
            if Path::new(value).is_absolute() {
                sandbox = sandbox.read(value.as_ref());
            }
            sandbox = sandbox.env(name, value);
        }
        for (name, value) in &self.variables {
            sandbox = sandbox.env(name, value);
        }
        if self.uses_key_service {
            sandbox = sandbox.network();
        }
        Ok(sandbox.read(&self.home))
    }

    /// An encrypted file names its own Vault, to which `sops` would send the token. The allowlist stops
    /// that only from sops 3.13 on, and the CLI runs whichever it finds. So the rest does without it.
    fn restrict_vault(&mut self, options: &Options) {
        self.set("SOPS_HC_VAULT_ALLOWLIST", vault_allowlist(options));
        let has_agent =
            self.inherited.iter().any(|(name, value)| name == VAULT_AGENT && !value.is_empty());
        match vault_addresses(options).collect::<Vec<_>>()[..] {
            [] => {
                self.inherited.retain(|(name, _)| !name.starts_with("VAULT_"));
                self.variables.retain(|(name, _)| !name.starts_with("VAULT_"));
            }
            [only] if !has_agent => self.set(VAULT_AGENT, only),
            _ => {}
        }
    }

    fn add_keys(&mut self, keys: &Data, options: &Options) -> Result<(), Error> {
        let mut age = Vec::new();
        let mut pgp = Vec::new();
        for (name, content) in keys {
            let text = String::from_utf8_lossy(content);
            match (&**name, name.rsplit_once('.').map(|(_, extension)| extension)) {
                (_, Some("agekey")) => age.extend(age_keys(&text).map(str::to_owned)),
                (_, Some("asc")) => {
                    pgp.extend(dearmor(&text).ok_or_else(|| Error::NotPgp(name.clone()))?);
                }
                ("sops.vault-token", _) => {
                    self.set("VAULT_TOKEN", text.trim());
                    self.uses_key_service |= !options.sops_vault_addresses.is_empty();
                }
                ("sops.aws-kms", _) => self.add_cloud_credentials(&parse_map(name, content)?, &AWS),
                ("sops.azure-kv", _) => self.add_azure(&parse_map(name, content)?),
                ("sops.gcp-kms", _) => self.add_gcp(name, content)?,
                _ => {}
            }
        }
        if !age.is_empty() {
            self.set("SOPS_AGE_KEY", age.join("\n"));
        }
        if !pgp.is_empty() {
            self.files.push(("secring.gpg", pgp));
        }
        Ok(())
    }

    fn add_cloud_credentials(&mut self, credentials: &Value, variables: &[(&str, &str)]) {
        self.uses_key_service = true;
        for (field, variable) in variables {
            match &credentials[field] {
                Value::Null => {}
                Value::String(text) => self.set(variable, text),
                other => self.set(variable, other.to_string()),
            }
        }
    }

    fn add_azure(&mut self, credentials: &Value) {
        self.add_cloud_credentials(credentials, &AZURE);
        if let Some(certificate) = credentials["clientCertificate"].as_str() {
            self.files.push((AZURE_CERTIFICATE_FILE, certificate.into()));
            self.set_path("AZURE_CLIENT_CERTIFICATE_PATH", AZURE_CERTIFICATE_FILE);
        }
    }

    fn add_gcp(&mut self, name: &str, content: &[u8]) -> Result<(), Error> {
        let credentials = parse_map(name, content)?;
        // The other types can name files and addresses from which to take a token.
        if !matches!(credentials["type"].as_str(), Some("service_account" | "authorized_user")) {
            return Err(Error::GcpType(name.to_owned()));
        }
        self.files.push((GCP_FILE, content.to_vec()));
        self.set_path("GOOGLE_APPLICATION_CREDENTIALS", GCP_FILE);
        self.uses_key_service = true;
        Ok(())
    }

    fn set(&mut self, variable: &str, value: impl Into<String>) {
        self.variables.push((variable.to_owned(), value.into()));
    }

    /// Sets a variable to the path of a file in `home`.
    fn set_path(&mut self, variable: &str, file: &str) {
        self.set(variable, self.home.join(file).display().to_string());
    }
}

fn own_identity() -> Vec<(String, OsString)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .filter(|(name, _)| OWN_IDENTITY.iter().any(|prefix| name.starts_with(prefix)))
        .map(|(name, value)| {
            // `sops` runs in another directory.
            let is_path = PATH_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
            let absolute = std::path::absolute(&value).ok().filter(|it| is_path && it.exists());
            (name, absolute.map_or(value, PathBuf::into_os_string))
        })
        .collect()
}

fn parse_map(name: &str, content: &[u8]) -> Result<Value, Error> {
    let first = documents::values(name, content).unwrap_or_default().into_iter().next();
    first.filter(Value::is_object).ok_or_else(|| Error::NotAMap(name.to_owned()))
}

/// Returns the native keys in an age key file. Any other identity is a plugin, which is a program.
fn age_keys(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| line.starts_with("AGE-SECRET-KEY-"))
}

fn vault_addresses(options: &Options) -> impl Iterator<Item = &str> {
    let addresses = options.sops_vault_addresses.iter();
    addresses.map(|address| address.trim_end_matches('/')).filter(|address| !address.is_empty())
}

fn vault_allowlist(options: &Options) -> String {
    // `sops` matches by prefix. With the slash, `https://vault` does not allow `https://vault.example`.
    let prefixes: Vec<_> = vault_addresses(options).map(|address| format!("{address}/")).collect();
    if prefixes.is_empty() { "none".to_owned() } else { prefixes.join(",") }
}

/// Whether an encrypted file names a Vault, but none that is allowed. This only chooses a message.
pub fn names_forbidden_vault(file: &str, options: &Options) -> bool {
    let is_named = |address: &str| {
        file.split(address).skip(1).any(|after| after.starts_with(['/', '"', '\n', '\r']))
    };
    file.contains("vault_address") && !vault_addresses(options).any(is_named)
}

/// Turns armored private keys into a binary keyring, which `sops` reads without `gpg` and its agent.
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

    fn keyring_of(keys: &[(&str, &str)]) -> Result<Keyring, Error> {
        let keys = keys
            .iter()
            .map(|(name, content)| ((*name).to_owned(), content.as_bytes().to_vec()))
            .collect();
        Keyring::new(&keys, Path::new("/keys"), &Options::for_tests())
    }

    #[test]
    fn cloud_credentials_become_the_variables_that_sops_reads() {
        let keyring = keyring_of(&[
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
            assert!(keyring.variables.contains(&(name.into(), value.into())), "{name}");
        }
        assert!(keyring.uses_key_service && keyring.files[0].0 == "gcp.json");
    }

    #[test]
    fn gcp_credentials_that_name_a_token_source_are_refused() {
        assert!(keyring_of(&[("sops.gcp-kms", r#"{"type": "external_account"}"#)]).is_err());
    }

    #[test]
    fn local_keys_get_no_network_and_no_plugins() {
        let keyring = keyring_of(&[
            ("a.agekey", "# note\nAGE-PLUGIN-X-1\nAGE-SECRET-KEY-1A\r\n"),
            ("sops.vault-token", "t"),
        ])
        .unwrap();
        assert!(keyring.variables.contains(&("SOPS_AGE_KEY".into(), "AGE-SECRET-KEY-1A".into())));
        assert!(!keyring.uses_key_service);
        assert!(keyring.variables.iter().all(|(name, _)| name != "VAULT_TOKEN"));
    }
}
