//! Keeps secret values out of text that people will read.

use std::collections::BTreeSet;

use base64::{Engine, prelude::*};
use serde_json::Value;

/// Shorter values would match all over ordinary text.
const SHORTEST: usize = 6;
const MASK: &str = "***";

/// The secret values that a run has seen, in every form in which a message may quote them.
#[derive(Clone, Default)]
pub struct Redactor(BTreeSet<String>);

impl Redactor {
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
        // Inside a longer text, the encoding depends on the offset. Whole groups of three do not.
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
        let (mut redacted, mut done) = (String::new(), 0);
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

fn escape(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Go's JSON encoder escapes these three.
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
        fn no_secret_is_left(secrets in prop::collection::vec("[abé\"]{8,12}", 1..4), before in "[ab]{0,4}") {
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
