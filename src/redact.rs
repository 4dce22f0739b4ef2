//! Keeps secret values out of text that people will read.
//!
//! Errors from `cue` and the API server quote values. So each secret is remembered when it is read,
//! and masked in any message before that goes into a status, an event or the log.

use std::collections::BTreeSet;

use base64::{Engine, prelude::*};
use serde_json::Value;

/// The shortest value that is masked. Shorter ones would match all over ordinary text.
const SHORTEST: usize = 6;
const MASK: &str = "***";

/// The secret values that a reconcile has seen, in every form in which a message may quote them.
#[derive(Clone, Default)]
pub struct Redactor(BTreeSet<String>);

impl Redactor {
    /// Adds a secret: whole and line by line, plain, quoted and in base64.
    pub fn add(&mut self, secret: &[u8]) {
        if secret.trim_ascii().len() < SHORTEST {
            return;
        }
        let text = String::from_utf8_lossy(secret);
        for part in text.lines().chain([&*text]).map(str::trim).filter(|p| p.len() >= SHORTEST) {
            // CUE and the API server quote values, and the server may quote a quotation.
            let quoted = escape(part);
            self.0.extend([escape(&quoted), html_escape(&quoted), quoted, part.to_owned()]);
        }
        self.0.insert(BASE64_STANDARD.encode(secret));
        // Base64 encodes three bytes at a time, so the encoding of a secret inside a longer text
        // depends on where it starts. For each of the three cases, its whole groups are added.
        for offset in 0..3 {
            let rest = &secret[offset..];
            let encoded = BASE64_STANDARD.encode(&rest[..rest.len() / 3 * 3]);
            if encoded.len() >= SHORTEST {
                self.0.insert(encoded);
            }
        }
    }

    /// Adds every scalar of a document.
    pub fn add_document(&mut self, document: &Value) {
        match document {
            Value::String(text) => self.add(text.as_bytes()),
            Value::Number(number) => self.add(number.to_string().as_bytes()),
            Value::Array(items) => items.iter().for_each(|item| self.add_document(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_document(field)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Adds the data of a Secret, whether or not it is well formed.
    pub fn add_secret(&mut self, secret: &Value) {
        const PUBLIC: [&str; 5] = ["apiVersion", "kind", "metadata", "type", "immutable"];
        let fields = secret.as_object().into_iter().flatten();
        // Every other field counts, so that a misspelt `stringData` is covered too.
        for (_, data) in fields.filter(|(field, _)| !PUBLIC.contains(&field.as_str())) {
            self.add_document(data);
        }
        let encoded = secret["data"].as_object().into_iter().flat_map(|data| data.values());
        for plain in encoded.filter_map(|value| BASE64_STANDARD.decode(value.as_str()?).ok()) {
            self.add(&plain);
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn redact(&self, text: &str) -> String {
        // All matches are found first: masking one secret must not split another that overlaps it.
        let found = self.0.iter().flat_map(|secret| text.match_indices(secret.as_str()));
        let mut spans: Vec<_> =
            found.map(|(start, secret)| (start, start + secret.len())).collect();
        spans.sort_unstable();
        let mut redacted = String::new();
        let mut done = 0;
        for (start, end) in spans {
            if start >= done {
                redacted.push_str(&text[done..start]);
                redacted.push_str(MASK);
            }
            done = done.max(end);
        }
        redacted + &text[done..]
    }
}

/// Returns the text as it appears between the quotes of a JSON string.
fn escape(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Escapes the three further characters that Go's JSON encoder does.
fn html_escape(text: &str) -> String {
    text.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secrets_data_is_masked_plain_and_encoded() {
        let mut redactor = Redactor::default();
        redactor.add_secret(&json!({
            "metadata": {"name": "database"},
            "data": {"a": BASE64_STANDARD.encode("hunter22")},
            "stringdata": {"b": "first line\nsay \"second\"", "c": 12_345_678, "short": "abc"},
        }));
        let text = r#"database: hunter22 aHVudGVyMjI= "first line\nsay \"second\"" 12345678 abc"#;
        assert_eq!(redactor.redact(text), r#"database: *** *** "***" *** abc"#);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_secret_is_left(
            secrets in prop::collection::vec("[abé\"]{8,12}", 1..4),
            before in "[ab]{0,4}",
        ) {
            let mut redactor = Redactor::default();
            for secret in &secrets {
                redactor.add(secret.as_bytes());
            }
            for secret in &secrets {
                let text = format!("{before}{secret}");
                prop_assert!(!redactor.redact(&text).contains(secret));
                prop_assert!(redactor.redact(&BASE64_STANDARD.encode(&text)).contains(MASK));
            }
        }
    }
}
