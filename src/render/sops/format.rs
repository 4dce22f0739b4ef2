//! Recognises the files that SOPS writes.
//!
//! It goes by content alone, because people give encrypted files any name, `.cue` included.

use serde_json::Value;

use crate::{
    object::{Marks, ObjectDirective},
    render::documents,
};

/// The start of every value that SOPS has encrypted.
pub const CIPHERTEXT: &str = "ENC[AES256_GCM,data:";

/// A file format, spelt as `sops --input-type` takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::AsRefStr)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
    /// Any other file. SOPS stores it as JSON, with the whole content in one field, `data`.
    Binary,
}

impl Format {
    /// Returns the format of an encrypted file, or `None` if SOPS did not write the file.
    pub fn detect(bytes: &[u8]) -> Option<Self> {
        let text = documents::decode(bytes).ok().filter(|text| text.contains(CIPHERTEXT))?;
        let has_line = |start: &str| text.lines().any(|line| line.starts_with(start));
        if let Ok(Value::Object(fields)) = serde_json::from_str(&text) {
            let is_binary = fields.len() == 2 && fields.get("data").is_some_and(Value::is_string);
            let format = if is_binary { Self::Binary } else { Self::Json };
            fields.get("sops")?.is_object().then_some(format)
        } else if has_line("sops_mac=ENC[") {
            Some(Self::Dotenv)
        } else if has_line("[sops]") {
            Some(Self::Ini)
        } else {
            let documents = documents::values("", bytes).ok()?;
            documents.iter().any(|document| document["sops"].is_object()).then_some(Self::Yaml)
        }
    }
}

pub fn is_encrypted(bytes: &[u8]) -> bool {
    Format::detect(bytes).is_some()
}

/// Whether every document of a file has the annotation that turns decryption off.
pub fn opts_out(bytes: &[u8], marks: Marks) -> bool {
    documents::values("", bytes).is_ok_and(|documents| {
        documents.iter().all(|document| ObjectDirective::DecryptDisabled.is_set_on(document, marks))
    })
}
