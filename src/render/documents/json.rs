//! Reads a stream of JSON values, and refuses a map that has a key twice.
//!
//! `serde_json` would keep the last of the two, and so hide a mistake.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use super::{Document, ParseError, Problem};

pub fn read(text: &str) -> Result<Vec<Document>, ParseError> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Unambiguous>();
    let mut documents = Vec::new();
    let mut line = 1;
    let mut previous_start = 0;
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += text[previous_start..start].matches('\n').count();
        previous_start = start;
        match stream.next() {
            Some(Ok(Unambiguous(value))) => documents.push(Document { line, value }),
            Some(Err(error)) => {
                return Err(ParseError { line: error.line(), problem: Problem::Json(error) });
            }
            None => return Ok(documents),
        }
    }
}

/// A JSON value in which no map has a key twice.
struct Unambiguous(Value);

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UnambiguousVisitor).map(Self)
    }
}

struct UnambiguousVisitor;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for UnambiguousVisitor {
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
