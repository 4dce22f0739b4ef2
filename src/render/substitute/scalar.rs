//! Writes one string as Go's YAML library does, and reads it back in the same position.
//!
//! The style decides what a substituted value means. Without quotes it is YAML, and may be a number
//! or a list. Within quotes or in a block it is text.

use std::fmt::Write;

use serde_json::Value;

use crate::render::documents;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Key,
    /// The value of a key.
    Field,
    /// An item of a list.
    Item,
}

/// The text must have a `$`, so that YAML would never take it for a number or the like.
pub fn write(text: &str, position: Position) -> String {
    let is_printable = text.chars().all(|c| c == '\n' || is_printable(c));
    if text.contains('\n') {
        let fits_block = is_printable && !text.contains(" \n") && !text.ends_with(' ');
        if fits_block && position != Position::Key { block(text) } else { double_quoted(text) }
    } else if !is_printable {
        double_quoted(text)
    } else if needs_quotes(text) {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        text.to_owned()
    }
}

/// Returns `None` unless the text is exactly one value. A key is always returned as a string.
pub fn read(text: &str, position: Position) -> Option<Value> {
    // The first field keeps the reader from trying JSON, whatever the text starts with.
    let document = match position {
        Position::Key => format!("k:\n  {text}: 0\n"),
        Position::Field => format!("k: {text}\n"),
        Position::Item => format!("k:\n- {text}\n"),
    };
    let document = only(documents::values("", document.as_bytes()).ok()?)?;
    let Value::Object(fields) = document else { return None };
    match (position, only(fields)?.1) {
        (Position::Key, Value::Object(keys)) => Some(only(keys)?.0.into()),
        (Position::Item, Value::Array(items)) => only(items),
        (Position::Field, value) => Some(value),
        _ => None,
    }
}

fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

/// The library escapes a tab too, and every character of four bytes.
fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~' | '\u{a0}'..='\u{fffd}')
        && !matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

fn needs_quotes(text: &str) -> bool {
    text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}

fn block(text: &str) -> String {
    let indentation = if text.starts_with([' ', '\n']) { "2" } else { "" };
    let (lines, chomping) = match text.strip_suffix('\n') {
        None => (text, "-"),
        Some(lines) if lines.ends_with('\n') => (lines, "+"),
        Some(lines) => (lines, ""),
    };
    let mut block = format!("|{indentation}{chomping}");
    for line in lines.split('\n') {
        block.extend(["\n", if line.is_empty() { "" } else { "  " }, line]);
    }
    block
}

fn double_quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            _ if is_printable(character) => quoted.push(character),
            _ => drop(write!(quoted, "\\U{:08X}", u32::from(character))),
        }
    }
    quoted + "\""
}
