//! Parses text with `${var}` expressions, in the forms that Flux knows.
//!
//! They look like a shell's, but are fewer. `$var` is plain text, and `$$` stands for `$`.

use super::Problem;

const MAX_NESTING: usize = 32;

pub enum Part<'a> {
    Text(String),
    Expression(Box<Expression<'a>>),
}

pub struct Expression<'a> {
    pub variable: &'a str,
    pub operation: Operation<'a>,
}

pub enum Operation<'a> {
    /// `${var}`
    Value,
    /// `${#var}`
    Length,
    /// `${var:=default}`. Flux gives `=`, `:-`, `:+` and `:?` the same meaning.
    Default(Vec<Part<'a>>),
    /// `${var^}` and `${var,}`, or doubled for all characters.
    Case { is_upper: bool, is_all: bool },
    /// `${var:offset:length}`
    Substring { offset: Part<'a>, length: Option<Part<'a>> },
    /// `${var#pattern}` and `${var%pattern}`, or doubled for the longest match.
    Trim { end: End, is_longest: bool, pattern: Part<'a> },
    /// `${var/old/new}`, also with `//`, `/#` and `/%`.
    Replace { which: Which, old: Part<'a>, new: Option<Part<'a>> },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Prefix,
    Suffix,
}

#[derive(Clone, Copy)]
pub enum Which {
    First,
    All,
    At(End),
}

/// Yields the parts of a text one at a time, so that a long one is never held twice.
pub struct Parser<'a> {
    rest: &'a str,
    nesting: usize,
}

/// These pairs stand for their second character, outside an expression and inside a replacement.
const OUTER_ESCAPES: &[&str] = &["$$"];
const REPLACE_ESCAPES: &[&str] = &["$$", r"\/", r"\\"];

impl<'a> Iterator for Parser<'a> {
    type Item = Result<Part<'a>, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.rest.is_empty()).then(|| self.part(&[], OUTER_ESCAPES))
    }
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, nesting: 0 }
    }

    /// Reads one expression, or else some text up to the next expression or one of `stops`.
    fn part(&mut self, stops: &[char], escapes: &[&str]) -> Result<Part<'a>, Problem> {
        if self.skip("${") {
            return Ok(Part::Expression(Box::new(self.expression()?)));
        }
        let mut text = String::new();
        while !self.rest.starts_with("${") && !self.rest.starts_with(stops) {
            let is_escape = escapes.iter().any(|pair| self.rest.starts_with(pair));
            let mut characters = self.rest.chars();
            let Some(character) = characters.nth(is_escape.into()) else { break };
            text.push(character);
            self.rest = characters.as_str();
        }
        if text.is_empty() { Err(Problem::Syntax) } else { Ok(Part::Text(text)) }
    }

    /// Reads from after `${` to after its `}`.
    fn expression(&mut self) -> Result<Expression<'a>, Problem> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(Problem::TooLarge);
        }
        let is_length = self.skip("#");
        let variable = self.skip_all(|c| c.is_alphanumeric() || c == '_');
        let operation = if is_length { Operation::Length } else { self.operation()? };
        self.nesting -= 1;
        let is_whole = !variable.is_empty() && self.skip("}");
        is_whole.then_some(Expression { variable, operation }).ok_or(Problem::Syntax)
    }

    fn operation(&mut self) -> Result<Operation<'a>, Problem> {
        if [":=", ":-", ":+", ":?", "="].iter().any(|operator| self.skip(operator)) {
            let mut parts = Vec::new();
            while !self.rest.starts_with('}') {
                parts.push(self.part(&['}'], &[])?);
            }
            return Ok(Operation::Default(parts));
        }
        if self.skip(":") {
            let offset = self.part(&[':', '}'], &[])?;
            let has_length = !self.skip_all(|c| c == ':').is_empty();
            let length = has_length.then(|| self.part(&['}'], &[])).transpose()?;
            return Ok(Operation::Substring { offset, length });
        }
        if self.skip("/") {
            return self.replacement();
        }
        for (operator, end) in [("#", End::Prefix), ("%", End::Suffix)] {
            if self.skip(operator) {
                let is_longest = self.skip(operator);
                return Ok(Operation::Trim { end, is_longest, pattern: self.part(&['}'], &[])? });
            }
        }
        for (operator, is_upper) in [("^", true), (",", false)] {
            if self.skip(operator) {
                return Ok(Operation::Case { is_upper, is_all: self.skip(operator) });
            }
        }
        Ok(Operation::Value)
    }

    fn replacement(&mut self) -> Result<Operation<'a>, Problem> {
        let marks =
            [("/", Which::All), ("#", Which::At(End::Prefix)), ("%", Which::At(End::Suffix))];
        let which = marks.iter().find(|(mark, _)| self.skip(mark)).map_or(Which::First, |it| it.1);
        let old = self.part(&['/'], REPLACE_ESCAPES)?;
        if self.skip_all(|c| c == '/').is_empty() {
            return Err(Problem::Syntax);
        }
        let has_new = !self.rest.starts_with('}');
        let new = has_new.then(|| self.part(&['}'], REPLACE_ESCAPES)).transpose()?;
        Ok(Operation::Replace { which, old, new })
    }

    fn skip(&mut self, expected: &str) -> bool {
        self.rest.strip_prefix(expected).inspect(|rest| self.rest = rest).is_some()
    }

    fn skip_all(&mut self, test: fn(char) -> bool) -> &'a str {
        let length = self.rest.len() - self.rest.trim_start_matches(test).len();
        let (skipped, rest) = self.rest.split_at(length);
        self.rest = rest;
        skipped
    }
}
