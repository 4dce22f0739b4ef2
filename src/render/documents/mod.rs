//! Reads a YAML or JSON file into documents, by the same rules as kubectl.
//!
//! A file may be secret, so no error quotes a value from it. The memory that a file's values may
//! take is bounded by [`weight`].

mod json;
pub mod weight;
mod yaml;

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use serde_json::Value;

use crate::object::MAX_DEPTH;

#[derive(Debug)]
pub struct Document {
    /// The line on which the document starts, counted from 1.
    pub line: usize,
    pub value: Value,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}:{line}: {problem}")]
    Parse { file: String, line: usize, problem: Problem },
    #[error("the build: {}", Problem::TooHeavy)]
    BuildTooHeavy,
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("this is not UTF-8 text, nor UTF-16 with a byte order mark")]
    NotText,
    #[error("{0}")]
    Json(serde_json::Error),
    /// The YAML parser's description of a syntax error.
    #[error("{0}")]
    Yaml(String),
    #[error("its values would take more than 512Mi of memory; split it between instances")]
    TooHeavy,
    #[error("nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("an alias refers to its own anchor")]
    RecursiveAlias,
    #[error(
        "!!binary does not hold base64 of UTF-8 text; for binaryData or a Secret's data, remove the tag"
    )]
    BadBinary,
    #[error("<< takes a map or a list of maps")]
    BadMerge,
    #[error("a key must be a string, a number or a boolean; is this an unfilled template?")]
    BadKey,
    #[error("key {0:?} appears twice; is a --- missing?")]
    DuplicateKey(String),
    #[error("JSON has no infinity and no NaN; put the value in quotes")]
    NotFinite,
}

/// A problem and its line, in a file whose name is not known here.
#[derive(Debug)]
pub struct ParseError {
    line: usize,
    problem: Problem,
}

/// Returns the documents that are not empty. Messages call the file `name`.
pub fn read(name: &str, bytes: &[u8]) -> Result<Vec<Document>, Error> {
    let mut documents = parse(bytes).map_err(|ParseError { line, problem }| Error::Parse {
        file: name.to_owned(),
        line,
        problem,
    })?;
    documents.retain(|document| !document.value.is_null());
    for document in &mut documents {
        normalize_numbers(&mut document.value);
    }
    Ok(documents)
}

/// Does the same as [`read`], without the line numbers.
pub fn values(name: &str, bytes: &[u8]) -> Result<Vec<Value>, Error> {
    Ok(read(name, bytes)?.into_iter().map(|document| document.value).collect())
}

/// Returns the line of a field of `object`, which is a document of the file or an item of a list.
pub fn line_of(bytes: &[u8], object: &Value, field: &[String]) -> Option<usize> {
    read("", bytes).ok()?.into_iter().find_map(|Document { line, value }| {
        let mut path = Vec::new();
        if value != *object {
            let index = value["items"].as_array()?.iter().position(|item| item == object)?;
            path = vec!["items".to_owned(), index.to_string()];
        }
        path.extend_from_slice(field);
        Some(lines_along(bytes, line, &path).pop().unwrap_or(line))
    })
}

/// Returns the line of each step of a path, as far as it leads in the document at the line `start`.
pub fn lines_along(bytes: &[u8], start: usize, path: &[String]) -> Vec<usize> {
    decode(bytes).map(|text| yaml::lines_along(&text, start, path)).unwrap_or_default()
}

fn parse(bytes: &[u8]) -> Result<Vec<Document>, ParseError> {
    let text = decode(bytes)?;
    if !text.trim_start().starts_with(['{', '[']) {
        return yaml::read(&text);
    }
    if weight::of_json(text.as_bytes()) > weight::MAX {
        return Err(ParseError { line: 1, problem: Problem::TooHeavy });
    }
    // YAML's flow style starts like JSON. If both fail, the parser that got further was the right one.
    json::read(&text).or_else(|as_json| {
        yaml::read(&text)
            .map_err(|as_yaml| if as_yaml.line > as_json.line { as_yaml } else { as_json })
    })
}

/// Turns whole floats into integers. CUE's `4/2` is `2.0`, which an integer field would refuse.
pub fn normalize_numbers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|float| float.fract() == 0.0);
            if let Some(integer) = whole.and_then(|float| format!("{float:.0}").parse::<i64>().ok())
            {
                *number = integer.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(normalize_numbers),
        Value::Object(fields) => fields.values_mut().for_each(normalize_numbers),
        _ => {}
    }
}

/// Decodes UTF-8, or the encoding that a byte order mark names.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, ParseError> {
    let not_text = |line| Err(ParseError { line, problem: Problem::NotText });
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    if is_malformed {
        // For UTF-16 this is the first line, since its byte order mark is not valid UTF-8.
        return not_text(line_at(bytes, Encoding::utf8_valid_up_to(bytes)));
    }
    // The YAML parser would take a NUL for the end of the file.
    match text.find('\0') {
        Some(offset) => not_text(line_at(text.as_bytes(), offset)),
        None => Ok(text),
    }
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    bytes[..offset].split(|&byte| byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn values(bytes: impl AsRef<[u8]>) -> Vec<Value> {
        super::values("f", bytes.as_ref()).unwrap()
    }

    fn error(text: impl AsRef<[u8]>) -> String {
        read("f", text.as_ref()).unwrap_err().to_string()
    }

    #[test]
    fn only_real_documents_come_out_whoever_saved_the_file() {
        let text = "\u{feff}# only a comment\r\n--- # note\r\na: |\r\n  x\r\n  ---\r\n  y\r\n\
            ---\r\n---\r\nb: é\r\n---\r\n";
        let expected = [json!({"a": "x\n---\ny\n"}), json!({"b": "é"})];
        assert_eq!(values(text), expected);
        assert_eq!(
            values(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
            expected
        );
        assert_eq!(
            values(text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()),
            expected
        );
    }

    #[test]
    fn a_long_fraction_keeps_its_last_digit() {
        let text = r#"{"a":449.49106478873813}"#;
        assert_eq!(values(text)[0].to_string(), text);
    }

    #[test]
    fn a_file_that_starts_with_a_brace_may_be_json_or_yaml() {
        assert_eq!(
            values("{\"a\":\t\"\\ud83d\\ude00\"}\n{\"b\": 2.0}"),
            [json!({"a": "😀"}), json!({"b": 2})]
        );
        assert_eq!(values("{a: 1} # flow\n---\nb: 2"), [json!({"a": 1}), json!({"b": 2})]);
    }

    #[test]
    fn scalars_keys_and_merges_are_kubectls() {
        let scalars = "[yes, Off, yEs, 'no', 0400, 0o400, 0x100, 1_000, 08, 1e3, \
            1e999, .5, ~, 2001-01-01, 1:30, !!str 1]";
        let expected = json!([
            true,
            false,
            "yEs",
            "no",
            256,
            256,
            256,
            1000,
            8,
            1000,
            "1e999",
            0.5,
            null,
            "2001-01-01",
            "1:30",
            "1"
        ]);
        assert_eq!(values(scalars), [expected]);
        assert_eq!(
            values("a: !!binary |\n  aMOp\n  Cg==\nb: !own aGk="),
            [json!({"a": "hé\n", "b": "aGk="})]
        );
        assert!(error("a: 1\nb: !!binary /w==").starts_with("f:2: !!binary"));
        assert_eq!(values("on: a\n0644: b"), [json!({"true": "a", "420": "b"})]);
        let merged = values("a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {<<: [*a, *b], z: 3}");
        assert_eq!(merged[0]["c"], json!({"x": 1, "w": 2, "z": 3}));
    }

    #[test]
    fn what_is_ambiguous_or_too_large_is_refused_with_its_line() {
        assert!(error("a: 1\nb: 2\na: 3").starts_with("f:3: key \"a\" appears twice"));
        assert!(error("{\n\"a\": 1,\n\"a\": 2}").starts_with("f:3: key \"a\" appears twice"));
        assert!(error("a: 1\nb: .inf").starts_with("f:2: "));
        assert!(error(format!("a: {}", "[".repeat(100_000))).starts_with("f:1: "));
        assert!(error(format!("[{}]", "{\"a\":1},".repeat(1 << 20))).contains("more than 512Mi"));
        let levels =
            (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
        assert!(
            error(levels.fold("a0: &a0 x\n".to_owned(), |all, level| all + &level))
                .contains("more than 512Mi")
        );
    }

    #[test]
    fn what_is_not_text_is_refused_with_its_line() {
        for (bytes, line) in [
            (&b"a: 1\n\0b: 2"[..], 2),
            (b"a: 1\nb: \xe9", 2),
            (b"\xef\xbb\xbfa: \xef\xbf\xbd\nb: \xe9", 2),
            (b"\xff\xfea\0\n\0b", 1),
            (b"\xfe\xff\0a\0\n\xd8\0\0b", 1),
        ] {
            let message = error(bytes);
            assert!(message.starts_with(&format!("f:{line}: this is not UTF-8")), "{message}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn written_strings_read_back(
            map in prop::collection::btree_map("[a-z0-9]{1,4}", "[a-z0-9 :#'\n.-]{0,8}", 1..5),
        ) {
            prop_assert_eq!(values(serde_saphyr::to_string(&map).unwrap()), [json!(map)]);
            prop_assert_eq!(values(json!(map).to_string()), [json!(map)]);
        }

        #[test]
        fn any_text_is_read_or_refused_with_a_line(text in r#"(---|<<|&a |\*a|!!int |[a1:,\[\]{}"'|?# \n-]){0,30}"#) {
            prop_assert!(read("f", text.as_bytes()).err().is_none_or(|error| error.to_string().starts_with("f:")));
        }
    }
}
