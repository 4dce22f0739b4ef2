//! Replaces the expressions in a text by their results, within one budget for a whole build.

use std::time::Instant;

use super::{
    Problem, Variables,
    syntax::{End, Expression, Operation, Parser, Part, Which},
    trim::trim,
};
use crate::{redact::Redactor, render::documents::weight};

/// A pattern is compiled, which costs as much as reading this many bytes for each of its own.
const PATTERN_COST: usize = 4096;
/// Masking a secret takes this many times its size in memory.
const MASK_COST: usize = 10;

pub struct Expander<'a> {
    /// These are the results that were made from secret values.
    pub secrets: Redactor,
    variables: &'a Variables,
    /// This many more bytes may be read or made. It runs in our own process, where no sandbox does that.
    budget: usize,
    deadline: Instant,
}

#[derive(Default)]
pub struct Expanded {
    pub text: String,
    /// These parts of the text were made from secret values.
    pub secrets: Vec<String>,
}

impl<'a> Expander<'a> {
    pub fn new(variables: &'a Variables, deadline: Instant) -> Self {
        Self { secrets: Redactor::default(), variables, budget: weight::MAX / 2, deadline }
    }

    pub fn expand(&mut self, text: &str) -> Result<Expanded, Problem> {
        let mut expanded = Expanded::default();
        for part in Parser::new(text) {
            let mut is_secret = false;
            let result = self.part(&part?, &mut is_secret)?;
            expanded.text += &result;
            if is_secret {
                self.spend(result.len().saturating_mul(MASK_COST))?;
                self.secrets.add(result.as_bytes());
                expanded.secrets.push(result);
            }
        }
        Ok(expanded)
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), Problem> {
        self.budget = self.budget.checked_sub(bytes).ok_or(Problem::TooLarge)?;
        if Instant::now() < self.deadline { Ok(()) } else { Err(Problem::OutOfTime) }
    }

    /// Sets `is_secret` if it reads a secret value.
    fn part(&mut self, part: &Part, is_secret: &mut bool) -> Result<String, Problem> {
        match part {
            Part::Text(text) => Ok(text.clone()),
            Part::Expression(expression) => self.expression(expression, is_secret),
        }
    }

    fn expression(
        &mut self,
        Expression { variable: name, operation }: &Expression,
        is_secret: &mut bool,
    ) -> Result<String, Problem> {
        let variable = self.variables.get(*name);
        if variable.is_none() && !matches!(operation, Operation::Default(_)) {
            return Err(Problem::NotSet((*name).to_owned()));
        }
        *is_secret |= variable.is_some_and(|variable| variable.is_secret);
        let value = variable.map_or("", |variable| &variable.value);
        self.spend(weight::SCALAR + value.len())?;
        Ok(match operation {
            Operation::Value => value.to_owned(),
            Operation::Length => value.len().to_string(),
            // As in Flux, a variable in the default must be set even where the default is not used.
            Operation::Default(parts) => {
                let parts = parts.iter().map(|part| self.part(part, is_secret));
                let default = parts.collect::<Result<String, _>>()?;
                if value.is_empty() { default } else { value.to_owned() }
            }
            Operation::Case { is_upper, is_all } => with_case(value, *is_upper, *is_all),
            Operation::Substring { offset, length } => {
                let offset = self.part(offset, is_secret)?;
                let length = length.as_ref().map(|it| self.part(it, is_secret)).transpose()?;
                let substring = substring(value, &offset, length.as_deref());
                substring.ok_or_else(|| Problem::Substring((*name).to_owned()))?.to_owned()
            }
            Operation::Trim { end, is_longest, pattern } => {
                let pattern = self.part(pattern, is_secret)?;
                self.spend(pattern.len().saturating_mul(PATTERN_COST + value.len()))?;
                trim(value, &pattern, *end, *is_longest)
            }
            Operation::Replace { which, old, new } => {
                let old = self.part(old, is_secret)?;
                let new = new.as_ref().map(|it| self.part(it, is_secret)).transpose()?;
                let growth = new.as_ref().map_or(0, String::len);
                self.spend(value.matches(&old).count().saturating_mul(growth))?;
                replaced(value, *which, &old, new.as_deref())
            }
        })
    }
}

/// Go changes one character into one, so `ß` stays as it is.
fn with_case(value: &str, is_upper: bool, is_all: bool) -> String {
    let change = |(index, character): (usize, char)| {
        let changed: Vec<_> = if is_upper {
            character.to_uppercase().collect()
        } else {
            character.to_lowercase().collect()
        };
        match changed[..] {
            [one] if is_all || index == 0 => one,
            _ => character,
        }
    };
    value.chars().enumerate().map(change).collect()
}

/// Positions count bytes. If one is not a number, the result is the whole value.
fn substring<'v>(value: &'v str, offset: &str, length: Option<&str>) -> Option<&'v str> {
    let length = length.map_or(Ok(isize::MAX), str::parse);
    let (Ok(offset), Ok(length)) = (offset.parse::<isize>(), length) else { return Some(value) };
    let start = match usize::try_from(offset) {
        Ok(offset) => offset.min(value.len()),
        Err(_) => value.len().saturating_add_signed(offset),
    };
    value.get(start..value.len().min(start + usize::try_from(length).ok()?))
}

fn replaced(value: &str, which: Which, old: &str, new: Option<&str>) -> String {
    let replaced = match (which, new) {
        (Which::First, _) => Some(value.replacen(old, new.unwrap_or_default(), 1)),
        (Which::All, _) => Some(value.replace(old, new.unwrap_or_default())),
        (Which::At(End::Prefix), Some(new)) => {
            value.strip_prefix(old).map(|rest| [new, rest].concat())
        }
        (Which::At(End::Suffix), Some(new)) => {
            value.strip_suffix(old).map(|rest| [rest, new].concat())
        }
        // Flux removes no prefix or suffix in this way.
        (Which::At(_), None) => None,
    };
    replaced.unwrap_or_else(|| value.to_owned())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::render::substitute::Variable;

    /// The forms that give a result are compared with Flux's own, in the integration tests.
    #[test]
    fn a_missing_variable_a_malformed_expression_and_an_explosion_are_refused() {
        let large = "x".repeat(1 << 20);
        let variables = [("v", "é"), ("large", &large)];
        let variables = variables.map(|(name, value)| (name.into(), Variable::new(value, false)));
        let variables = Variables::from(variables);
        let not_set = || Problem::NotSet("other".into());
        for (text, expected) in [
            ("${other}", not_set()),
            ("${#other}", not_set()),
            ("${other^^}", not_set()),
            ("${other/a/b}", not_set()),
            ("${v:=${other}}", not_set()),
            ("${}", Problem::Syntax),
            ("${v", Problem::Syntax),
            ("${v:=a", Problem::Syntax),
            ("${v.w}", Problem::Syntax),
            ("${v-w}", Problem::Syntax),
            ("${v[@]}", Problem::Syntax),
            ("${v#}", Problem::Syntax),
            ("${v/a}", Problem::Syntax),
            ("${v:1}", Problem::Substring("v".into())),
            ("${v:0:-1}", Problem::Substring("v".into())),
            ("${large//x/${large}}", Problem::TooLarge),
            (&"${#large}".repeat(1000), Problem::TooLarge),
            (&"${v:=".repeat(100_000), Problem::TooLarge),
        ] {
            let mut expander = Expander::new(&variables, Instant::now() + Duration::from_hours(1));
            assert_eq!(expander.expand(text).err(), Some(expected), "{text:.30}");
        }
        let late = Expander::new(&variables, Instant::now()).expand("${v}");
        assert_eq!(late.err(), Some(Problem::OutOfTime));
    }
}
