//! Reads a YAML or JSON file into documents, as kubectl does, whoever saved it.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use super::{Error, weight, yaml};

#[derive(Debug)]
pub struct Document {
    pub line: usize,
    pub value: Value,
}

/// What is wrong with a file. It quotes no value, since the file may be secret.
#[derive(Debug)]
pub struct Problem {
    pub line: usize,
    pub text: String,
}

/// Empty documents are left out.
pub fn read(name: &str, bytes: &[u8]) -> Result<Vec<Document>, Error> {
    let documents = decode(bytes).and_then(|text| {
        if !text.trim_start().starts_with(['{', '[']) {
            return yaml::read(&text);
        }
        if weight::of_json(text.as_bytes()) > weight::MOST {
            return Err(Problem { line: 1, text: weight::EXCEEDED.into() });
        }
        // YAML's flow style starts the same way.
        json(&text).or_else(|problem| {
            yaml::read(&text)
                .map_err(|other| if other.line > problem.line { other } else { problem })
        })
    });
    let mut documents = documents
        .map_err(|Problem { line, text }| Error::Invalid(format!("{name}:{line}: {text}")))?;
    documents.retain(|document| !document.value.is_null());
    for document in &mut documents {
        tidy_numbers(&mut document.value);
    }
    Ok(documents)
}

/// CUE's `4/2` is `2.0`, which an integer field would refuse.
pub fn tidy_numbers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|float| float.fract() == 0.0);
            if let Some(integer) = whole.and_then(|float| format!("{float:.0}").parse::<i64>().ok())
            {
                *number = integer.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(tidy_numbers),
        Value::Object(fields) => fields.values_mut().for_each(tidy_numbers),
        _ => {}
    }
}

pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Problem> {
    let bad = |line| Problem {
        line,
        text: "this is not UTF-8 text, nor UTF-16 with a byte order mark".into(),
    };
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, []) = rest.as_chunks() else { return Err(bad(1)) };
        char::decode_utf16(pairs.iter().copied().map(unit))
            .collect::<Result<String, _>>()
            .map_err(|_| bad(1))
    };
    let text: Cow<str> = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes)?.into(),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes)?.into(),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => std::str::from_utf8(rest)
            .map_err(|error| bad(line_at(rest, error.valid_up_to())))?
            .into(),
    };
    // The YAML parser would take it for the end of the file.
    match text.find('\0') {
        Some(at) => Err(bad(line_at(text.as_bytes(), at))),
        None => Ok(text),
    }
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    bytes[..offset].split(|&byte| byte == b'\n').count()
}

fn json(text: &str) -> Result<Vec<Document>, Problem> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Unambiguous>();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        match stream.next() {
            Some(Ok(Unambiguous(value))) => documents.push(Document { line, value }),
            Some(Err(error)) => {
                return Err(Problem { line: error.line(), text: error.to_string() });
            }
            None => return Ok(documents),
        }
    }
}

/// A JSON value in which no map has a key twice.
struct Unambiguous(Value);

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder).map(Self)
    }
}

struct Builder;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Unambiguous(item)) = access.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            if fields.contains_key(&key) {
                return Err(de::Error::custom(format!("key {key:?} appears twice")));
            }
            fields.insert(key, access.next_value::<Unambiguous>()?.0);
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn values(bytes: impl AsRef<[u8]>) -> Vec<Value> {
        read("f", bytes.as_ref()).unwrap().into_iter().map(|document| document.value).collect()
    }

    fn error(text: impl AsRef<[u8]>) -> String {
        read("f", text.as_ref()).unwrap_err().to_string()
    }

    #[test]
    fn only_real_documents_come_out_whoever_saved_the_file() {
        let text = "\u{feff}# only a comment\r\n--- # note\r\na: |\r\n  x\r\n  ---\r\n  y\r\n---\r\n---\r\nb: é\r\n---\r\n";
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
        assert_eq!(
            values("{\"a\":\t\"\\ud83d\\ude00\"}\n{\"b\": 2.0}"),
            [json!({"a": "😀"}), json!({"b": 2})]
        );
        assert_eq!(values("{a: 1} # flow\n---\nb: 2"), [json!({"a": 1}), json!({"b": 2})]);
    }

    #[test]
    fn scalars_keys_and_merges_are_kubectls() {
        let scalars = "[yes, Off, yEs, 'no', 0400, 0o400, 0x100, 1_000, 08, 1e3, 1e999, .5, ~, 2001-01-01, 1:30, !!str 1]";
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
        assert_eq!(values("on: a\n0644: b"), [json!({"true": "a", "420": "b"})]);
        let merged = values("a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {<<: [*a, *b], z: 3}");
        assert_eq!(merged[0]["c"], json!({"x": 1, "w": 2, "z": 3}));
    }

    #[test]
    fn what_is_ambiguous_or_too_large_is_refused_with_its_line() {
        assert!(error("a: 1\nb: 2\na: 3").starts_with("f:3: key \"a\" appears twice"));
        assert!(error("{\n\"a\": 1,\n\"a\": 2}").starts_with("f:3: key \"a\" appears twice"));
        assert!(error("a: 1\nb: .inf").starts_with("f:2: "));
        assert!(error("a: 1\n\0b: 2").starts_with("f:2: this is not UTF-8"));
        assert!(error(b"a: 1\nb: \xe9").starts_with("f:2: this is not UTF-8"));
        assert!(error(format!("a: {}", "[".repeat(100_000))).starts_with("f:1: "));
        assert!(error(format!("[{}]", "{\"a\":1},".repeat(1 << 20))).contains("more than 512Mi"));
        let levels =
            (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
        assert!(
            error(levels.fold("a0: &a0 x\n".to_owned(), |all, level| all + &level))
                .contains("more than 512Mi")
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn written_strings_read_back(map in prop::collection::btree_map("[a-z0-9]{1,4}", "[a-z0-9 :#'\n.-]{0,8}", 1..5)) {
            prop_assert_eq!(values(serde_saphyr::to_string(&map).unwrap()), [json!(map)]);
            prop_assert_eq!(values(json!(map).to_string()), [json!(map)]);
        }

        #[test]
        fn any_text_is_read_or_refused_with_a_line(text in r#"(---|<<|&a |\*a|!!int |[a1:,\[\]{}"'|?# \n-]){0,30}"#) {
            prop_assert!(read("f", text.as_bytes()).err().is_none_or(|error| error.to_string().starts_with("f:")));
        }
    }
}
