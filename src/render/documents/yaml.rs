//! Builds values from YAML events by the rules of kubectl's reader, which are mostly YAML 1.1's.
//!
//! Depth and weight are checked before a value is stored, so nested aliases cannot exhaust memory.

use std::collections::{HashMap, HashSet};

use base64::{Engine, prelude::*};
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle};

use super::{Document, ParseError, Problem, weight};
use crate::object::MAX_DEPTH;

/// The anchor ID of a node that has no anchor.
const NO_ANCHOR: usize = 0;
/// This is what `!!` stands for.
const STANDARD_TAGS: &str = "tag:yaml.org,2002:";

/// A value, with the weight and depth that an alias to it would add.
#[derive(Clone)]
struct Node {
    value: Value,
    weight: usize,
    depth: usize,
}

enum Key {
    /// The key `<<`, whose value is merged into the map.
    Merge,
    Name(String),
}

/// A list or map that is still being read.
struct Collection {
    node: Node,
    anchor: usize,
    /// The key whose value comes next.
    key: Option<Key>,
    /// The keys that the map spells out. These may override merged keys, but not each other.
    written: HashSet<String>,
}

#[derive(Default)]
struct Builder {
    open: Vec<Collection>,
    anchors: HashMap<usize, Node>,
    /// The weight of all values so far, the copies for anchors and aliases included.
    spent: usize,
    /// The line on which the current document starts.
    start: usize,
    documents: Vec<Document>,
}

pub fn read(text: &str) -> Result<Vec<Document>, ParseError> {
    read_observed(text, |_, _| {})
}

/// Returns the line of each key or item on a path, as far as the path leads in the document that
/// starts at the line `start`.
pub fn lines_along(text: &str, start: usize, path: &[String]) -> Vec<usize> {
    let mut lines = Vec::new();
    let mut line_before = 0;
    let observe = |Builder { open, start: current, .. }: &Builder, line| {
        let is_next = *current == start
            && open.len() == lines.len() + 1
            && open.len() <= path.len()
            && open.iter().zip(path).all(|(open, step)| open.next_is(step));
        if is_next {
            // A value may start on the line below its key.
            let is_in_map = open.last().is_some_and(|parent| parent.key.is_some());
            lines.push(if is_in_map { line_before } else { line });
        }
        line_before = line;
    };
    // What follows the document may be malformed.
    drop(read_observed(text, observe));
    lines
}

/// Calls `observe` before each event, with its line.
fn read_observed(
    text: &str,
    mut observe: impl FnMut(&Builder, usize),
) -> Result<Vec<Document>, ParseError> {
    let mut options = Options::default();
    options.block_scalar_eof_without_line_feed = true;
    let mut builder = Builder::default();
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| ParseError {
            line: error.marker().line(),
            problem: Problem::Yaml(error.info()),
        })?;
        let line = span.start.line();
        if builder.open.is_empty() {
            builder.start = line;
        }
        observe(&builder, line);
        builder.handle(event).map_err(|problem| ParseError { line, problem })?;
    }
    Ok(builder.documents)
}

impl Builder {
    fn handle(&mut self, event: Event) -> Result<(), Problem> {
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
                let weight = self.anchors.get(&anchor_id).ok_or(Problem::RecursiveAlias)?.weight;
                self.spend(weight)?;
                self.finish(self.anchors[&anchor_id].clone(), NO_ANCHOR)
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
                let name = tag.as_ref().map(|tag| tag.suffix_in_namespace(STANDARD_TAGS));
                let value = match name.as_ref().map(|name| name.as_deref().unwrap_or("str")) {
                    None if is_plain => resolve(&value)?,
                    Some("bool" | "int" | "float" | "null") => resolve(&value)?,
                    Some("binary") => binary(&value).ok_or(Problem::BadBinary)?.into(),
                    _ => value.into_owned().into(),
                };
                self.finish(Node { value, weight, depth: 0 }, anchor_id)
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, value: Value, anchor: usize) -> Result<(), Problem> {
        self.check_depth(1)?;
        self.spend(weight::CONTAINER)?;
        self.open.push(Collection {
            node: Node { value, weight: weight::CONTAINER, depth: 1 },
            anchor,
            key: None,
            written: HashSet::new(),
        });
        Ok(())
    }

    fn check_depth(&self, more: usize) -> Result<(), Problem> {
        if self.open.len() + more > MAX_DEPTH { Err(Problem::TooDeep) } else { Ok(()) }
    }

    fn spend(&mut self, weight: usize) -> Result<(), Problem> {
        self.spent += weight;
        if self.spent > weight::MAX { Err(Problem::TooHeavy) } else { Ok(()) }
    }

    fn finish(&mut self, node: Node, anchor: usize) -> Result<(), Problem> {
        self.check_depth(node.depth)?;
        if anchor != NO_ANCHOR {
            self.spend(node.weight)?;
            self.anchors.insert(anchor, node.clone());
        }
        let Some(parent) = self.open.last_mut() else {
            self.documents.push(Document { line: self.start, value: node.value });
            return Ok(());
        };
        parent.push(node)
    }
}

impl Collection {
    /// Whether the value that comes next has this key or index.
    fn next_is(&self, step: &str) -> bool {
        match (&self.node.value, &self.key) {
            (Value::Array(items), _) => step.parse() == Ok(items.len()),
            (_, Some(Key::Name(key))) => key == step,
            _ => false,
        }
    }

    /// Adds the next item of a list, or the next key or value of a map.
    fn push(&mut self, node: Node) -> Result<(), Problem> {
        self.node.weight += node.weight;
        self.node.depth = self.node.depth.max(node.depth + 1);
        match (&mut self.node.value, self.key.take()) {
            (Value::Array(items), _) => items.push(node.value),
            (Value::Object(fields), Some(Key::Name(key))) => {
                fields.insert(key, node.value);
            }
            (Value::Object(fields), Some(Key::Merge)) => merge(fields, node.value)?,
            _ => {
                let key = match node.value {
                    Value::String(key) => key,
                    Value::Bool(_) | Value::Number(_) => node.value.to_string(),
                    _ => return Err(Problem::BadKey),
                };
                if !self.written.insert(key.clone()) {
                    return Err(Problem::DuplicateKey(key));
                }
                self.key = Some(Key::Name(key));
            }
        }
        Ok(())
    }
}

/// Merges the value of a `<<` key. In a list of maps, the earlier ones win.
fn merge(fields: &mut Map<String, Value>, value: Value) -> Result<(), Problem> {
    let maps = if let Value::Array(maps) = value { maps } else { vec![value] };
    for map in maps.into_iter().rev() {
        let Value::Object(map) = map else { return Err(Problem::BadMerge) };
        fields.extend(map);
    }
    Ok(())
}

fn binary(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok()?)
        .ok()
}

/// Returns the value of a scalar that has no quotes.
fn resolve(text: &str) -> Result<Value, Problem> {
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
            return Err(Problem::NotFinite);
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

/// Parses a number as Go does: underscores are ignored, and a leading zero means octal.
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
