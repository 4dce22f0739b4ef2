//! Decrypts with the `sops` binary, always from the original bytes, so that the MAC is verified.

mod keys;

use std::time::Instant;

use base64::{Engine, prelude::*};
use serde_json::Value;

use super::{
    Declared, Error, Inputs, Renderer, documents,
    lexer::{Kind, tokens, unquote},
    view::extension,
};
use crate::{
    object::{Manifest, ObjectDirective},
    redact::Redactor,
    sandbox::Sandbox,
};

const CIPHERTEXT: &str = "ENC[AES256_GCM,data:";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
    Binary,
}

impl Format {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// The format of a file that SOPS wrote, whatever the file is called.
pub fn detect(bytes: &[u8]) -> Option<Format> {
    let text = documents::decode(bytes).ok().filter(|text| text.contains(CIPHERTEXT))?;
    let has_line = |start: &str| text.lines().any(|line| line.starts_with(start));
    if let Ok(Value::Object(fields)) = serde_json::from_str(&text) {
        let is_binary = fields.len() == 2 && fields.get("data").is_some_and(Value::is_string);
        fields.get("sops")?.is_object().then_some(if is_binary {
            Format::Binary
        } else {
            Format::Json
        })
    } else if has_line("sops_mac=ENC[") {
        Some(Format::Dotenv)
    } else if has_line("[sops]") {
        Some(Format::Ini)
    } else {
        let documents = documents::read("", bytes).ok()?;
        documents.iter().any(|document| document.value["sops"].is_object()).then_some(Format::Yaml)
    }
}

pub struct Sops<'a> {
    pub renderer: &'a Renderer,
    pub inputs: &'a Inputs,
    pub deadline: Instant,
}

impl Sops<'_> {
    /// Decrypts a file. Messages call it `name`, whose extension also chooses the plain format.
    pub async fn decrypt(
        &self,
        name: &str,
        bytes: &[u8],
        secrets: &mut Redactor,
    ) -> Result<Vec<u8>, Error> {
        let failed = |problem: &str| Error::Decryption(format!("cannot decrypt {name}: {problem}"));
        let (Some(keys), Some(stored)) = (&self.inputs.keys, detect(bytes)) else {
            return Err(Error::Encrypted(name.to_owned()));
        };
        let (input, output) = match (stored, &*extension(name.as_ref())) {
            (Format::Json, "yaml" | "yml") => (stored, Format::Yaml),
            (Format::Yaml, "json" | "dockerconfigjson") => (stored, Format::Json),
            // JSON whose one field is `data` looks like an encrypted blob.
            (Format::Binary, "json") => (Format::Json, Format::Json),
            _ => (stored, stored),
        };
        let program = self
            .renderer
            .sops
            .as_ref()
            .ok_or_else(|| failed("sops is not on the controller's PATH"))?;
        let home = tempfile::tempdir_in(&self.renderer.directory)?;
        // The file's own configuration is of no use for decrypting, and could name other keys.
        let sandbox = Sandbox::new(program).args([
            "--config",
            "/dev/null",
            "decrypt",
            "--input-type",
            &input.name(),
            "--output-type",
            &output.name(),
        ]);
        let (sandbox, is_remote) =
            keys::hand_over(sandbox, keys, home.path(), &self.renderer.options)
                .map_err(|problem| failed(&problem))?;
        let text = documents::decode(bytes).unwrap_or_default();
        let result = self.renderer.run("sops", sandbox, text.as_bytes(), self.deadline).await?;
        // What sops says may quote the file, so only its exit code is passed on.
        match result.status.code() {
            Some(0) => {}
            Some(128) if is_remote => {
                return Err(Error::KeyService(
                    failed(&keys::advice(&text, &self.renderer.options)).to_string(),
                ));
            }
            Some(128) => return Err(failed(&keys::advice(&text, &self.renderer.options))),
            Some(51) => {
                return Err(failed(
                    "its MAC does not match, so it was changed after encryption; edit it with sops",
                ));
            }
            _ => {
                return Err(failed(&format!(
                    "sops found it damaged or only partly encrypted ({}); edit it with sops",
                    result.status
                )));
            }
        }
        remember(name, bytes, &result.stdout, output, secrets);
        Ok(result.stdout)
    }

    /// Decrypts the values of a Secret that are SOPS files themselves.
    pub async fn decrypt_data(
        &self,
        object: &mut Declared,
        secrets: &mut Redactor,
    ) -> Result<(), Error> {
        let mut decrypted = None;
        let value = object.manifest.value();
        for field in ["data", "stringData"] {
            for (key, text) in value[field].as_object().into_iter().flatten() {
                let text = text.as_str().unwrap_or_default();
                let bytes = if field == "data" {
                    BASE64_STANDARD.decode(text.replace('\n', "")).unwrap_or_default()
                } else {
                    text.into()
                };
                if detect(&bytes).is_some() {
                    let plain = self
                        .decrypt(&format!("{} key {key}", object.manifest.id()), &bytes, secrets)
                        .await?;
                    let copy: &mut Value = decrypted.get_or_insert_with(|| value.clone());
                    copy[field][key] = if field == "data" {
                        BASE64_STANDARD.encode(plain).into()
                    } else {
                        String::from_utf8_lossy(&plain).into()
                    };
                }
            }
        }
        if let Some(value) = decrypted {
            object.manifest =
                Manifest::new(value).map_err(|error| Error::Invalid(error.to_string()))?;
        }
        Ok(())
    }
}

/// Whether every document of a file opts out of decryption.
pub fn is_exempt(bytes: &[u8]) -> bool {
    documents::read("", bytes).is_ok_and(|all| {
        all.iter().all(|document| ObjectDirective::DecryptDisabled.is_set_on(&document.value))
    })
}

/// The last line of defence, for ciphertext that no file accounts for, such as some pasted into CUE.
pub fn refuse_ciphertext(object: &Declared) -> Result<(), Error> {
    fn is_ciphertext(bytes: &[u8]) -> bool {
        bytes.starts_with(CIPHERTEXT.as_bytes()) || detect(bytes).is_some()
    }
    fn has_ciphertext(value: &Value) -> bool {
        match value {
            Value::String(text) => is_ciphertext(text.as_bytes()),
            Value::Array(items) => items.iter().any(has_ciphertext),
            Value::Object(fields) => fields.values().any(has_ciphertext),
            _ => false,
        }
    }
    let value = object.manifest.value();
    let encoded = &value[if object.manifest.id().kind.is_secret() { "data" } else { "binaryData" }];
    let mut decoded = encoded
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(_, text)| BASE64_STANDARD.decode(text.as_str()?.replace('\n', "")).ok());
    if value["sops"].get("mac").is_none()
        && !has_ciphertext(value)
        && !decoded.any(|bytes| is_ciphertext(&bytes))
    {
        return Ok(());
    }
    Err(Error::Decryption(format!(
        "{}: {} holds SOPS ciphertext that cannot be decrypted where it stands; encrypt the whole manifest instead, or keep it with the annotation cue.contrib.flux.io/decrypt: disabled",
        object.origin,
        object.manifest.id()
    )))
}

/// Tells the redactor what was encrypted.
fn remember(name: &str, stored: &[u8], plain: &[u8], format: Format, secrets: &mut Redactor) {
    let text = String::from_utf8_lossy(plain);
    let parse = |bytes| {
        documents::read(name, bytes).unwrap_or_default().into_iter().map(|document| document.value)
    };
    match format {
        Format::Yaml | Format::Json => {
            for (stored, plain) in parse(stored).zip(parse(plain)) {
                remember_fields(&stored, &without_identity(plain), secrets);
            }
        }
        Format::Dotenv | Format::Ini => {
            text.lines()
                .filter_map(|line| line.split_once('='))
                .for_each(|(_, value)| secrets.add(value.trim().as_bytes()));
        }
        Format::Binary => {
            remember_literals(&text, secrets);
            if extension(name.as_ref()) != "cue" {
                secrets.add(plain);
                parse(plain).for_each(|value| secrets.add_document(&without_identity(value)));
            }
        }
    }
}

/// Finds the values in CUE, TOML and their like: strings, numbers, and a lone word after a key.
fn remember_literals(text: &str, secrets: &mut Redactor) {
    // The apostrophe of a comment would be taken for the start of a string.
    let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("# ")).collect();
    for part in code.iter().copied().chain([&*code.join("\n")]) {
        for token in tokens(part).filter(|token| {
            token.kind == Kind::Text || token.text.starts_with(|c: char| c.is_ascii_digit())
        }) {
            secrets.add(
                unquote(token.text)
                    .as_deref()
                    .unwrap_or(token.text.trim_matches(['"', '\'', '#']))
                    .as_bytes(),
            );
        }
    }
    let last_words = code
        .iter()
        .filter_map(|line| Some(line.rsplit_once([':', '='])?.1.trim().trim_end_matches(',')));
    for word in last_words.filter(|word| {
        word.chars().all(|c| c.is_alphanumeric() || c == '_')
            && !["string", "number"].contains(word)
    }) {
        secrets.add(word.as_bytes());
    }
}

/// Messages must still be able to name an object that was encrypted whole.
fn without_identity(mut document: Value) -> Value {
    if document["kind"].is_string() {
        for pointer in ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"] {
            document.pointer_mut(pointer).map(Value::take);
        }
    }
    document
}

fn remember_fields(stored: &Value, plain: &Value, secrets: &mut Redactor) {
    match plain {
        _ if stored == plain => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| remember_fields(&stored[key], field, secrets));
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| remember_fields(&stored[index], item, secrets)),
        scalar => secrets.add_document(scalar),
    }
}
