//! Writes JSON for a reader of YAML, such as kustomize, or the API server in a server-side apply.

use std::fmt::Write;

use serde_json::{Value, value::RawValue};

/// JSON lets these stand in a string, but YAML refuses them or takes them for line breaks.
fn needs_escape(character: char) -> bool {
    matches!(
        character,
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
    )
}

/// Returns JSON that means the same as YAML. Other characters stay as they are, since an escape is
/// longer, and the server limits the size of a request.
pub fn json_for_yaml(body: &Value) -> serde_json::Result<Box<RawValue>> {
    let json = serde_json::value::to_raw_value(body)?;
    if !json.get().contains(needs_escape) {
        return Ok(json);
    }
    let mut escaped = String::with_capacity(json.get().len());
    for character in json.get().chars() {
        if needs_escape(character) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    RawValue::from_string(escaped)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_body_is_the_same_json_without_a_character_that_yaml_misreads(
            text in r#"(\PC|[\x00-\xa0\u{2028}\u{2029}\u{feff}\u{ffff}"\\])*"#,
        ) {
            let body = json!({&text: [&text]});
            let encoded = json_for_yaml(&body).unwrap();
            prop_assert!(!encoded.get().contains(needs_escape));
            prop_assert_eq!(serde_json::from_str::<Value>(encoded.get()).unwrap(), body);
        }
    }
}
