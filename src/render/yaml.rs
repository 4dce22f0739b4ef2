//! Builds values from YAML events by the rules of kubectl's reader, which are mostly YAML 1.1's.

use std::collections::{HashMap, HashSet};

use base64::{Engine, prelude::*};
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle};

use super::{
    documents::{Document, Problem},
    weight,
};
use crate::object::MAX_DEPTH;

/// A finished value, with what a copy of it would cost.
#[derive(Clone)]
struct Node {
    value: Value,
    weight: usize,
    depth: usize,
}

enum Key {
    Merge,
    Name(String),
}

/// A list or map whose end has not come yet.
struct Open {
    node: Node,
    anchor: usize,
    key: Option<Key>,
    written: HashSet<String>,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    /// The weight of all values so far, the copies for anchors and aliases included.
    spent: usize,
    start: usize,
    documents: Vec<Document>,
}

pub fn read(text: &str) -> Result<Vec<Document>, Problem> {
    let mut options = Options::default();
    options.block_scalar_eof_without_line_feed = true;
    let mut builder = Builder::default();
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) =
            event.map_err(|error| Problem { line: error.marker().line(), text: error.info() })?;
        let line = span.start.line();
        if builder.open.is_empty() {
            builder.start = line;
        }
        builder.take(event).map_err(|text| Problem { line, text })?;
    }
    Ok(builder.documents)
}

impl Builder {
    fn take(&mut self, event: Event) -> Result<(), String> {
        match event {
            Event::SequenceStart { anchor_id, .. } => {
                self.begin(Value::Array(Vec::new()), anchor_id)
            }
            Event::MappingStart { anchor_id, .. } => {
                self.begin(Value::Object(Map::new()), anchor_id)
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => match self.open.pop() {
                Some(open) => self.finish(open.node, open.anchor),
                None => Ok(()),
            },
            Event::Alias { anchor_id, .. } => {
                let weight =
                    self.anchors.get(&anchor_id).ok_or("an alias refers to its own anchor")?.weight;
                self.spend(weight)?;
                self.finish(self.anchors[&anchor_id].clone(), 0)
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                if let Some(open) = self
                    .open
                    .last_mut()
                    .filter(|open| open.node.value.is_object() && open.key.is_none())
                    && is_plain
                    && value == "<<"
                {
                    open.key = Some(Key::Merge);
                    return Ok(());
                }
                let weight = weight::SCALAR + value.len();
                self.spend(weight)?;
                let value = match tag.as_ref().map(|tag| tag.core_suffix().unwrap_or("str")) {
                    None if is_plain => resolve(&value)?,
                    Some("bool" | "int" | "float" | "null") => resolve(&value)?,
                    Some("binary") => {
                        binary(&value).ok_or("!!binary does not hold base64 of UTF-8 text")?.into()
                    }
                    _ => value.into_owned().into(),
                };
                self.finish(Node { value, weight, depth: 0 }, anchor_id)
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, value: Value, anchor: usize) -> Result<(), String> {
        self.check_depth(1)?;
        self.spend(weight::CONTAINER)?;
        self.open.push(Open {
            node: Node { value, weight: weight::CONTAINER, depth: 1 },
            anchor,
            key: None,
            written: HashSet::new(),
        });
        Ok(())
    }

    fn check_depth(&self, more: usize) -> Result<(), String> {
        if self.open.len() + more > MAX_DEPTH {
            Err(format!("nested more than {MAX_DEPTH} levels deep"))
        } else {
            Ok(())
        }
    }

    fn spend(&mut self, weight: usize) -> Result<(), String> {
        self.spent += weight;
        if self.spent > weight::MOST { Err(weight::EXCEEDED.into()) } else { Ok(()) }
    }

    fn finish(&mut self, node: Node, anchor: usize) -> Result<(), String> {
        self.check_depth(node.depth)?;
        if anchor != 0 {
            self.spend(node.weight)?;
            self.anchors.insert(anchor, node.clone());
        }
        let Some(parent) = self.open.last_mut() else {
            self.documents.push(Document { line: self.start, value: node.value });
            return Ok(());
        };
        parent.node.weight += node.weight;
        parent.node.depth = parent.node.depth.max(node.depth + 1);
        match (&mut parent.node.value, parent.key.take()) {
            (Value::Array(items), _) => items.push(node.value),
            (Value::Object(fields), Some(Key::Name(key))) => drop(fields.insert(key, node.value)),
            (Value::Object(fields), Some(Key::Merge)) => {
                let maps =
                    if let Value::Array(maps) = node.value { maps } else { vec![node.value] };
                for map in maps.into_iter().rev() {
                    let Value::Object(map) = map else {
                        return Err("<< takes a map or a list of maps".into());
                    };
                    fields.extend(map);
                }
            }
            _ => {
                let key = match node.value {
                    Value::String(key) => key,
                    Value::Bool(_) | Value::Number(_) => node.value.to_string(),
                    _ => return Err("a key must be a string, a number or a boolean; is this an unfilled template?".into()),
                };
                if !parent.written.insert(key.clone()) {
                    return Err(format!("key {key:?} appears twice; is a --- missing?"));
                }
                parent.key = Some(Key::Name(key));
            }
        }
        Ok(())
    }
}

fn binary(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok()?)
        .ok()
}

/// The value of a scalar without quotes.
fn resolve(text: &str) -> Result<Value, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        _ if matches!(text.trim_start_matches(['+', '-']), ".inf" | ".Inf" | ".INF")
            || matches!(text, ".nan" | ".NaN" | ".NAN") =>
        {
            return Err("JSON has no infinity and no NaN; put the value in quotes".into());
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let plain = text.replace('_', "").to_ascii_lowercase();
    let unsigned = plain.strip_prefix(['+', '-']).unwrap_or(&plain);
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let (digits, radix) = prefixes
        .iter()
        .find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, *radix)))?;
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
    let integer = magnitude.and_then(|magnitude| {
        if plain.starts_with('-') {
            0i64.checked_sub_unsigned(magnitude).map(Value::from)
        } else {
            Some(magnitude.into())
        }
    });
    integer.or_else(|| plain.parse::<f64>().ok().filter(|float| float.is_finite()).map(Value::from))
}
