//! Finds what SOPS has encrypted anywhere in a value, also where CUE has woven it into other text.
//!
//! It asks for the whole shape of an encrypted value, so that text may still speak of one.

use std::sync::LazyLock;

use base64::{Engine, prelude::*};
use percent_encoding::percent_decode;
use regex::bytes::Regex;
use serde_json::Value;

use super::format::CIPHERTEXT;
use crate::render::documents;

/// A text that starts as an encrypted value counts even if it is cut off. JSON may have escaped some
/// characters of the base64, and CUE may have changed the case.
static ENCRYPTED_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let base64 = r"[a-z0-9+/=\\]";
    let start = regex::escape(CIPHERTEXT);
    pattern(&format!("(?i-u)^{start}{base64}|{start}{base64}*,iv:{base64}+,tag:{base64}"))
});

/// Base64 encodes three bytes at a time, so [`CIPHERTEXT`] has three encodings, by where it starts.
static ENCODED_START: LazyLock<Regex> = LazyLock::new(|| {
    let encodings = [0, 1, 2].map(|offset| {
        regex::escape(&BASE64_STANDARD.encode(whole_groups(&CIPHERTEXT.as_bytes()[offset..], 3)))
    });
    pattern(&encodings.join("|"))
});

#[expect(clippy::expect_used, reason = "the patterns are constants")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Whether any key or string of the value holds ciphertext.
pub fn is_in_value(value: &Value) -> bool {
    match value {
        Value::String(text) => is_in(text.as_bytes()),
        Value::Array(items) => items.iter().any(is_in_value),
        Value::Object(fields) => {
            fields.iter().any(|(key, field)| is_in(key.as_bytes()) || is_in_value(field))
        }
        _ => false,
    }
}

/// Whether the bytes hold ciphertext: as it is, as in a URL, or in base64.
pub fn is_in(bytes: &[u8]) -> bool {
    if bytes.len() <= CIPHERTEXT.len() {
        return false;
    }
    // A file may be in UTF-16.
    let text = documents::decode(bytes).ok();
    let bytes = text.as_deref().map_or(bytes, str::as_bytes);
    ENCRYPTED_VALUE.is_match(bytes)
        || (bytes.contains(&b'%')
            && ENCRYPTED_VALUE.is_match(&percent_decode(bytes).collect::<Vec<_>>()))
        || is_in_base64(bytes)
}

/// All other characters are dropped, which joins wrapped lines. Whatever base64 the text holds then
/// lines up with one of the first four positions.
fn is_in_base64(bytes: &[u8]) -> bool {
    let mut encoded = bytes.to_vec();
    encoded.retain(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/'));
    ENCODED_START.is_match(&encoded)
        && (0..4).any(|offset| {
            let decoded = BASE64_STANDARD.decode(whole_groups(&encoded[offset..], 4));
            decoded.is_ok_and(|bytes| ENCRYPTED_VALUE.is_match(&bytes))
        })
}

fn whole_groups(bytes: &[u8], size: usize) -> &[u8] {
    &bytes[..bytes.len() / size * size]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    const VALUE: &str = "ENC[AES256_GCM,data:p6/3+w==,iv:YY8+/aaBeKzDGlBTRGp0Zr1bq1tRzNyd6IwuG7Kp0cM=,\
        tag:UQ2Lk1w6uE+K3S8xJ0mZ/g==,type:str]";

    #[test]
    fn ciphertext_is_found_in_every_form() {
        let encoded = BASE64_STANDARD.encode(format!("app:{VALUE}"));
        let in_url =
            percent_encoding::utf8_percent_encode(VALUE, percent_encoding::NON_ALPHANUMERIC);
        for value in [
            json!(VALUE),
            json!(VALUE[..26]),
            json!([{"url": format!("postgres://app:{VALUE}@db")}]),
            json!(format!("postgres://app:{in_url}@db")),
            json!({VALUE: 1}),
            json!(format!("a:\n  password: {VALUE}\n")),
            json!(json!({"a": VALUE}).to_string().replace('/', r"\/").replace('+', r"\u002B")),
            json!(format!(" {}", VALUE.to_lowercase())),
            json!(format!("Basic {encoded}")),
            json!(format!("k: |\n  {}\n  {}\n", &encoded[..16], &encoded[16..])),
        ] {
            assert!(is_in_value(&value), "{value}");
        }
        let wide = format!("\u{feff}a: {VALUE}");
        assert!(is_in(&wide.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()));
    }

    #[test]
    fn text_may_speak_of_ciphertext() {
        for text in [
            "Encrypted values start with ENC[ and end with ].",
            "ENC[AES256_GCM,data:...,iv:...,tag:...,type:str] is what sops writes",
            "like ENC[AES256_GCM,data:<data>,iv:<iv>,tag:<tag>]",
            "grep -qF 'ENC[AES256_GCM,data:' secret.yaml",
            "password: ENC[PKCS7,MIIBiQYJKoZIhvcNAQcDoIIBejCCAXYCAQAxggEh]",
        ] {
            assert!(!is_in(text.as_bytes()), "{text}");
            assert!(!is_in(BASE64_STANDARD.encode(text).as_bytes()), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_around_it_hides_ciphertext([a, b, c, d] in any::<[String; 4]>()) {
            let woven = format!("{a}{VALUE}{b}");
            let encoded = format!("{c}{}{d}", BASE64_STANDARD.encode(&woven));
            prop_assert!(is_in(woven.as_bytes()) && is_in(encoded.as_bytes()));
            prop_assert!(!is_in([a, b, c, d].concat().as_bytes()));
        }
    }
}
