//! Gets tags and tag variables into a build.
//!
//! `cue` takes tags only as arguments, which other processes can see, and knows no variables but
//! its own. So secret tags and all variables are written into the build's copy of the files.
//! A value is always written as a literal, and so can never run as CUE.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use super::{
    Error,
    scan::{Edit, TaggedField},
};
use crate::render::{Inputs, Setting, lexer::literal};

/// This is well below the kernel's limit on the length of one argument.
const MAX_ARGUMENT: usize = 32 << 10;
/// Fixed values for those of `cue`'s variables that would differ between pods or builds.
const PINNED: [(&str, &str); 3] =
    [("cwd", "/"), ("hostname", "cue-controller"), ("username", "cue-controller")];

pub struct TagInjector<'a> {
    inputs: &'a Inputs,
    /// The tags that have been written into a file.
    written: BTreeSet<&'a str>,
    /// The variables that the build depends on.
    pub variables: BTreeSet<String>,
}

impl<'a> TagInjector<'a> {
    pub fn new(inputs: &'a Inputs) -> Self {
        Self { inputs, written: BTreeSet::new(), variables: BTreeSet::new() }
    }

    /// Returns the edits that give a field its value. There are none if `cue` sets it by itself.
    pub fn edits(&mut self, field: &TaggedField) -> Result<Vec<Edit>, Error> {
        let sets_field = |tag: &&Setting| match tag.value {
            Some(_) => tag.name == field.key,
            None => field.shorthands.contains(&tag.name),
        };
        let tags: Vec<_> = self.inputs.tags.iter().filter(sets_field).collect();
        if tags.is_empty() {
            return self.variable_edits(field);
        }
        let mut edits = Vec::new();
        for tag in tags.iter().filter(|tag| !is_argument(tag)) {
            edits.extend(unify(field, &tag.name, tag.value.as_deref().unwrap_or_default())?);
            self.written.insert(&tag.name);
        }
        if !tags.iter().any(|tag| is_argument(tag)) {
            edits.push(remove_attribute(field));
        }
        Ok(edits)
    }

    /// Returns the tags for the command line. Call it once every field has had its edits.
    pub fn arguments(&self) -> Result<Vec<Setting>, Error> {
        let mut arguments = Vec::new();
        for tag in &self.inputs.tags {
            let is_identifier = !tag.name.is_empty()
                && tag.name.chars().all(|c| c.is_alphanumeric() || "_$#".contains(c));
            if !is_identifier {
                return Err(Error::TagName(tag.name.clone()));
            } else if is_argument(tag) {
                arguments.push(tag.clone());
            } else if !self.written.contains(tag.name.as_str()) {
                return Err(Error::UnusedTag(tag.name.clone()));
            }
        }
        Ok(arguments)
    }

    /// Returns the edits for a field that no tag sets, and that falls back to its variable.
    fn variable_edits(&mut self, field: &TaggedField) -> Result<Vec<Edit>, Error> {
        let Some(name) = &field.variable else { return Ok(Vec::new()) };
        self.variables.insert(name.clone());
        let given = self.inputs.variables.iter().rfind(|variable| variable.name == *name);
        let pinned = PINNED.iter().find(|(pinned, _)| pinned == name);
        let value = match (given, pinned) {
            (Some(variable), _) => variable.value.as_deref(),
            (None, Some((_, value))) => Some(*value),
            (None, None) => return Ok(self.time_or_chance_edits(field, name)),
        };
        let mut edits = Vec::new();
        if let Some(value) = value {
            edits.extend(unify(field, name, value)?);
        }
        edits.push(remove_attribute(field));
        Ok(edits)
    }

    /// As in `cue`, these two have a type of their own, whatever the attribute says.
    fn time_or_chance_edits(&self, field: &TaggedField, name: &str) -> Vec<Edit> {
        let value = match (&self.inputs.time_and_chance, name) {
            (Some(given), "now") => literal(&given.now.as_str().into()),
            (Some(given), "rand") => given.rand.to_string(),
            // It is either one of `cue`'s own variables, or a mistake that `cue` reports.
            _ => return Vec::new(),
        };
        unify_literal(field, &value).into_iter().chain([remove_attribute(field)]).collect()
    }
}

/// Whether the tag can go on the command line.
fn is_argument(tag: &Setting) -> bool {
    let fits = |value: &String| value.len() <= MAX_ARGUMENT && !value.contains('\0');
    !tag.secret && tag.value.as_ref().is_none_or(fits)
}

/// Turns `field: X` into `field: (X) & value`.
fn unify(field: &TaggedField, name: &str, value: &str) -> Result<[Edit; 2], Error> {
    let value = typed_literal(name, value, field.type_name.as_deref().unwrap_or("string"))?;
    Ok(unify_literal(field, &value))
}

fn unify_literal(field: &TaggedField, value: &str) -> [Edit; 2] {
    [Edit::insert(field.value.start, "("), Edit::insert(field.value.end, format!(") & {value}"))]
}

/// Without its attribute, `cue` neither sets the field again nor looks for its variable.
fn remove_attribute(field: &TaggedField) -> Edit {
    Edit::replace(field.attribute.clone(), "")
}

fn typed_literal(name: &str, value: &str, type_name: &str) -> Result<String, Error> {
    let trimmed = value.trim();
    match type_name {
        "string" => Ok(literal(&value.into())),
        "bool" if matches!(trimmed, "true" | "false") => Ok(trimmed.to_owned()),
        "int" | "number" if is_number(trimmed) => Ok(format!("{type_name} & {trimmed}")),
        _ => Err(Error::TagType { name: name.to_owned(), expected: type_name.to_owned() }),
    }
}

fn is_number(text: &str) -> bool {
    const NUMBER: &str = r"(?x) ^ [-+]? (
        0[xX][0-9a-fA-F_]+
        | 0[ob][0-7_]+
        | [0-9][0-9_]* (\.[0-9]+)? ([eE][-+]?[0-9]+ | [KMGTP]i?)?
    ) $";
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(NUMBER).ok());
    PATTERN.as_ref().is_some_and(|number| number.is_match(text))
}
