//! Gets tags and tag variables into a build.
//!
//! `cue` takes a tag only as an argument, and no variables but its own. So secret tags and all
//! variables are written into the build's private copy of the files instead.

use std::{collections::BTreeSet, ops::Range, sync::LazyLock};

use regex::Regex;

use super::{Error, Inputs, Setting, lexer::literal, scan::TagUse};

/// Well below the kernel's limit on one argument.
const LONGEST_ARGUMENT: usize = 32 << 10;
/// CUE's variables that would differ between two pods, or two builds, for no reason.
const PINNED: [(&str, &str); 3] =
    [("cwd", "/"), ("hostname", "cue-controller"), ("username", "cue-controller")];

pub struct Injector<'a> {
    inputs: &'a Inputs,
    written: BTreeSet<&'a str>,
    /// The variables that the build depends on.
    pub variables: BTreeSet<String>,
}

impl<'a> Injector<'a> {
    pub fn new(inputs: &'a Inputs) -> Self {
        Self { inputs, written: BTreeSet::new(), variables: BTreeSet::new() }
    }

    /// The edits that give one tagged field its value, unless `cue` does that.
    pub fn edits(&mut self, field: &TagUse) -> Result<Vec<(Range<usize>, String)>, Error> {
        let sets = |tag: &&Setting| match tag.value {
            Some(_) => tag.name == field.key,
            None => field.shorthands.contains(&tag.name),
        };
        let tags: Vec<_> = self.inputs.tags.iter().filter(sets).collect();
        let mut edits = Vec::new();
        let mut write = |name: &str, value: &str| {
            let value = typed(name, value, field.kind.as_deref())?;
            edits.push((field.value.start..field.value.start, "(".to_owned()));
            edits.push((field.value.end..field.value.end, format!(") & {value}")));
            Ok::<_, Error>(())
        };
        for tag in tags.iter().filter(|tag| !is_argument(tag)) {
            write(&tag.name, tag.value.as_deref().unwrap_or_default())?;
            self.written.insert(&tag.name);
        }
        if tags.iter().any(|tag| is_argument(tag)) {
            return Ok(edits);
        }
        if tags.is_empty() {
            let Some(name) = &field.variable else { return Ok(edits) };
            self.variables.insert(name.clone());
            let ours = self.inputs.variables.iter().rfind(|variable| variable.name == *name);
            let pinned =
                PINNED.iter().find(|(pinned, _)| pinned == name).map(|(_, value)| Some(*value));
            match ours.map(|variable| variable.value.as_deref()).or(pinned) {
                Some(Some(value)) => write(name, value)?,
                Some(None) => {}
                None => return Ok(edits),
            }
        }
        edits.push((field.attribute.clone(), String::new()));
        Ok(edits)
    }

    /// The tags that go on the command line, once every field has had its edits.
    pub fn arguments(&self) -> Result<Vec<(String, Option<String>)>, Error> {
        let mut arguments = Vec::new();
        for tag in &self.inputs.tags {
            if tag.name.is_empty()
                || !tag.name.chars().all(|c| c.is_alphanumeric() || "_$#".contains(c))
            {
                return Err(Error::Invalid(format!(
                    "spec.tags: {:?} is not a CUE identifier",
                    tag.name
                )));
            } else if is_argument(tag) {
                arguments.push((tag.name.clone(), tag.value.clone()));
            } else if !self.written.contains(tag.name.as_str()) {
                return Err(Error::Invalid(format!(
                    "no tag for {:?}: no field has @tag({})",
                    tag.name, tag.name
                )));
            }
        }
        Ok(arguments)
    }
}

fn is_argument(tag: &Setting) -> bool {
    !tag.secret
        && tag
            .value
            .as_ref()
            .is_none_or(|value| value.len() <= LONGEST_ARGUMENT && !value.contains('\0'))
}

/// A CUE literal for the value. It is never an expression, whatever the text.
fn typed(name: &str, value: &str, kind: Option<&str>) -> Result<String, Error> {
    const NUMBER: &str = r"^[-+]?(0[xX][0-9a-fA-F_]+|0[ob][0-7_]+|[0-9][0-9_]*(\.[0-9]+)?([eE][-+]?[0-9]+|[KMGTP]i?)?)$";
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(NUMBER).ok());
    let bare = value.trim();
    match kind.unwrap_or("string") {
        "string" => Ok(literal(&value.into())),
        "bool" if matches!(bare, "true" | "false") => Ok(bare.to_owned()),
        kind @ ("int" | "number")
            if PATTERN.as_ref().is_some_and(|number| number.is_match(bare)) =>
        {
            Ok(format!("{kind} & {bare}"))
        }
        kind => Err(Error::Invalid(format!(
            "the value of {name:?} is not of type {kind}, which its @tag asks for"
        ))),
    }
}
