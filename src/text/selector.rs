//! Parses label selectors as `kubectl -l` takes them.
//!
//! kube has no parser for this syntax. The matching is kube's, so a selector means the same here as
//! in a CuePolicy.

use std::{collections::BTreeSet, fmt, str::FromStr};

use kube::core::{Expression, SelectorExt};

/// A parsed selector. It displays as the text that it was parsed from.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    text: String,
    expressions: Vec<Expression>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a selector, such as app=web,tier in (a,b),!legacy")]
pub struct InvalidSelector(String);

impl Selector {
    /// Whether the labels satisfy every expression. `get` returns the value of one label.
    pub fn matches<'a>(&self, get: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.expressions.iter().all(|expression| {
            let key = key_of(expression);
            let label = get(key).map(|value| (key.to_owned(), value.to_owned()));
            expression.matches(&label.into_iter().collect())
        })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for Selector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        let expressions = split(text)
            .into_iter()
            .map(|part| expression(part.trim()))
            .collect::<Option<_>>()
            .ok_or_else(|| InvalidSelector(text.to_owned()))?;
        Ok(Self { text: text.to_owned(), expressions })
    }
}

/// Splits a selector at the commas that are outside parentheses. A blank selector has no parts.
fn split(text: &str) -> Vec<&str> {
    if text.trim().is_empty() {
        return Vec::new();
    }
    let mut parts = Vec::new();
    let mut start = 0;
    let mut in_set = false;
    for (index, character) in text.char_indices() {
        match character {
            '(' => in_set = true,
            ')' => in_set = false,
            ',' if !in_set => {
                parts.push(&text[start..index]);
                start = index + 1;
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

fn expression(text: &str) -> Option<Expression> {
    if let Some(key) = text.strip_prefix('!') {
        return word(key).filter(|key| !key.is_empty()).map(Expression::DoesNotExist);
    }
    let (key, rest) = text.split_at(text.find(|c| !is_label_character(c)).unwrap_or(text.len()));
    if key.is_empty() {
        return None;
    }
    let key = key.to_owned();
    let rest = rest.trim_start();
    if rest.is_empty() {
        Some(Expression::Exists(key))
    } else if let Some(value) = rest.strip_prefix("!=") {
        Some(Expression::NotEqual(key, word(value)?))
    } else if let Some(value) = rest.strip_prefix("==").or_else(|| rest.strip_prefix('=')) {
        Some(Expression::Equal(key, word(value)?))
    } else if let Some(values) = rest.strip_prefix("notin") {
        Some(Expression::NotIn(key, set(values)?))
    } else {
        Some(Expression::In(key, set(rest.strip_prefix("in")?)?))
    }
}

/// Parses `(a, b)`.
fn set(text: &str) -> Option<BTreeSet<String>> {
    text.trim().strip_prefix('(')?.strip_suffix(')')?.split(',').map(word).collect()
}

/// Parses a key or a value. It may be empty, as a label's value may.
fn word(text: &str) -> Option<String> {
    let text = text.trim();
    text.chars().all(is_label_character).then(|| text.to_owned())
}

pub fn is_label_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_./".contains(character)
}

fn key_of(expression: &Expression) -> &str {
    match expression {
        Expression::In(key, _)
        | Expression::NotIn(key, _)
        | Expression::Equal(key, _)
        | Expression::NotEqual(key, _)
        | Expression::Exists(key)
        | Expression::DoesNotExist(key) => key,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn selects(text: &str) -> bool {
        text.parse::<Selector>().unwrap().matches(|key| (key == "a.io/b").then_some("x"))
    }

    #[test]
    fn every_operator_means_what_it_does_in_kubernetes() {
        for text in ["", "a.io/b", "a.io/b==x", "!c", "c!=x", "a.io/b in (x, y), c notin (x)"] {
            assert!(selects(text), "{text}");
        }
        for text in ["c", "!a.io/b", "a.io/b=y", "a.io/b notin (y,x)", "a.io/b,c"] {
            assert!(!selects(text), "{text}");
        }
        for text in ["=x", "a,", "a in x", "!a=x", "a b", "a=(x"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_expression_and_its_opposite_never_agree(
            key in "a\\.io/b|in|[a-c]",
            values in "[xy](, ?[xy]){0,2}",
        ) {
            let is_in = selects(&format!("{key} in ({values})"));
            prop_assert_ne!(is_in, selects(&format!("{key} notin ({values})")));
        }

        #[test]
        fn any_text_parses_or_is_refused_with_an_example(noise in "[a=!(), é]{0,8}") {
            if let Err(error) = noise.parse::<Selector>() {
                prop_assert!(error.to_string().contains("is not a selector, such as"));
            }
        }
    }
}
