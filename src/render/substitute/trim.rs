//! Removes the prefix or suffix of a value that a pattern with `*`, `?` and `[a-z]` matches.

use std::{iter::Peekable, str::Chars};

use regex::Regex;

use super::syntax::End;

/// A pattern that is malformed removes nothing.
pub fn trim(value: &str, pattern: &str, end: End, is_longest: bool) -> String {
    let reversed = |text: &str| text.chars().rev().collect::<String>();
    match end {
        End::Prefix => without_prefix(value, pattern, is_longest).to_owned(),
        // Flux matches a suffix backwards, and so knows no `[a-z]` there.
        End::Suffix => reversed(without_prefix(&reversed(value), &reversed(pattern), is_longest)),
    }
}

fn without_prefix<'a>(value: &'a str, pattern: &str, is_longest: bool) -> &'a str {
    let found = regex_of(pattern, is_longest).and_then(|regex| regex.find(value));
    match found.map(|found| found.end()) {
        None => value,
        // A lone `*` removes at least one character.
        Some(0) if !pattern.is_empty() => &value[value.ceil_char_boundary(1)..],
        Some(end) => &value[end..],
    }
}

fn regex_of(pattern: &str, is_longest: bool) -> Option<Regex> {
    let mut regex = String::from("(?s)^");
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        regex += &match character {
            '*' if is_longest => ".*".to_owned(),
            '*' => ".*?".to_owned(),
            '?' => ".".to_owned(),
            '[' => class(&mut characters)?,
            '\\' => literal(characters.next()?),
            _ => literal(character),
        };
    }
    Regex::new(&regex).ok()
}

/// Reads from after `[` to after its `]`.
fn class(characters: &mut Peekable<Chars>) -> Option<String> {
    let member = |characters: &mut Peekable<Chars>| match characters.next()? {
        '-' | ']' => None,
        '\\' => characters.next().map(literal),
        character => Some(literal(character)),
    };
    let mut class = String::from('[');
    class.extend(characters.next_if_eq(&'^'));
    loop {
        class += &member(characters)?;
        if let Some(dash) = characters.next_if_eq(&'-') {
            class.push(dash);
            class += &member(characters)?;
        }
        if characters.next_if_eq(&']').is_some() {
            return Some(class + "]");
        }
    }
}

fn literal(character: char) -> String {
    character.escape_unicode().to_string()
}
