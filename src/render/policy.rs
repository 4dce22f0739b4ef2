//! Judges objects against a CUE schema.
//!
//! One process gives the verdicts. Only if some object fails do others follow, for the reasons.

use std::fmt;

use serde_json::Value;

use super::{
    Error,
    cue::{Answer, Complaint, Cue, failure},
    evaluate::split_label,
    lexer::{is_one_expression, literal, tokens, unquote},
    list_sums::split_position,
    program::Program,
};
use crate::object::{Manifest, ObjectId};

/// More than any message has room for.
const MOST_EXPLAINED: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub id: ObjectId,
    /// Empty for the object as a whole.
    pub field: String,
    pub reason: String,
    /// Where the schema says so.
    pub position: Option<String>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.field.is_empty() { "" } else { ": " };
        write!(f, "{}: {}{separator}{}", self.id, self.field, self.reason)?;
        self.position.iter().try_for_each(|position| write!(f, " ({position})"))
    }
}

struct Judge<'a> {
    cue: &'a Cue<'a>,
    program: Program,
    schema: &'a str,
}

pub async fn judge(
    cue: &Cue<'_>,
    program: &Program,
    schema: &str,
    subjects: &[&Manifest],
) -> Result<Vec<Violation>, Error> {
    if !is_one_expression(schema) {
        return Err(Error::Invalid(format!("schema {schema:?} is not one CUE expression")));
    }
    let judge = Judge { cue, program: first_package(program), schema };
    let passed = judge.verdicts(subjects.iter().map(|manifest| manifest.value())).await?;
    let failed: Vec<_> = subjects
        .iter()
        .zip(passed)
        .filter(|(_, passed)| !passed)
        .map(|(manifest, _)| manifest)
        .collect();
    let mut values: Vec<_> =
        failed.iter().take(MOST_EXPLAINED).map(|manifest| manifest.value().clone()).collect();
    let mut found = vec![Vec::<Violation>::new(); failed.len()];
    // A conflict hides the object's missing fields, so a second round goes without what conflicted.
    for _ in 0..2 {
        let mut amended = false;
        let known: Vec<Vec<_>> = found
            .iter()
            .map(|all| all.iter().map(|violation| violation.field.clone()).collect())
            .collect();
        for (index, field, complaint) in judge.reasons(&values).await? {
            let (Some(value), Some(known)) = (values.get_mut(index), known.get(index)) else {
                continue;
            };
            let is_known = |old: &String| {
                field.strip_prefix(old).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            let position = complaint.positions.into_iter().next();
            let violation = Violation {
                id: failed[index].id().clone(),
                field: field.clone(),
                reason: complaint.text,
                position,
            };
            if !known.iter().any(is_known) && !found[index].contains(&violation) {
                amended |= remove(value, &field).is_some();
                found[index].push(violation);
            }
        }
        if !amended {
            break;
        }
    }
    for (violations, manifest) in
        found.iter_mut().zip(failed).filter(|(violations, _)| violations.is_empty())
    {
        let reason = format!("does not satisfy {schema}");
        violations.push(Violation {
            id: manifest.id().clone(),
            field: String::new(),
            reason,
            position: None,
        });
    }
    Ok(found.concat())
}

/// The schema comes from the first input.
fn first_package(program: &Program) -> Program {
    let mut program = program.clone();
    if program.units.len() > 1 {
        program.units.truncate(1);
        program.use_all_tags();
    }
    program
}

impl Judge<'_> {
    async fn ask(
        &self,
        values: impl Iterator<Item = &Value>,
        expressions: &[String],
    ) -> Result<Answer, Error> {
        let objects: Vec<_> = values.map(literal).collect();
        let driver = format!(
            "import zzjson \"encoding/json\"\n\
             _\n\
             _zzGiven: {}\n\
             _zzSchema: [if (_zzGiven & [...]) != _|_ {{(_zzGiven & [_])[0]}}, _zzGiven][0]\n\
             _zzMarshal: zzjson.Marshal\n\
             _zzObjects: [{}]",
            self.schema,
            objects.join(",\n")
        );
        let mut program = self.program.clone();
        program.add_file("policy", "", &driver);
        self.cue.eval(&program, expressions).await
    }

    async fn verdicts(
        &self,
        values: impl ExactSizeIterator<Item = &Value>,
    ) -> Result<Vec<bool>, Error> {
        let count = values.len();
        // The second shows a misspelt schema even when there is no object to judge.
        let questions = [
            "[for o in _zzObjects {_zzMarshal(o & _zzSchema) != _|_}]".to_owned(),
            "{\"zz0\": {} & _zzSchema}".to_owned(),
        ];
        let mut answer = self.ask(values, &questions).await?;
        self.check(&answer)?;
        let verdicts = answer
            .values
            .first_mut()
            .and_then(|first| serde_json::from_value::<Vec<bool>>(first.take()).ok());
        verdicts
            .filter(|verdicts| verdicts.len() == count)
            .ok_or_else(|| self.broken(&answer.complaints))
    }

    /// Each complaint, with the index of its object and its field path.
    async fn reasons(&self, values: &[Value]) -> Result<Vec<(usize, String, Complaint)>, Error> {
        if values.is_empty() {
            return Ok(Vec::new());
        }
        let questions: Vec<_> = (0..values.len())
            .map(|index| format!("{{\"zz{index}\": _zzObjects[{index}] & _zzSchema}}"))
            .collect();
        let answer = self.ask(values.iter(), &questions).await?;
        self.check(&answer)?;
        let reasons = answer.complaints.into_iter().filter_map(|complaint| {
            let (label, rest) = split_label(&complaint.text)?;
            let colon = tokens(rest).find(|token| token.text == ":")?.span;
            let (field, text) = (
                rest[..colon.start].trim_start_matches('.').to_owned(),
                rest[colon.end..].trim().to_owned(),
            );
            let index = label[2..].parse().ok()?;
            // This one only introduces the complaints that follow it.
            (!text.ends_with("errors in empty disjunction")).then_some((
                index,
                field,
                Complaint { text, ..complaint },
            ))
        });
        Ok(reasons.collect())
    }

    /// A fault of the schema itself would otherwise read as "everything violates".
    fn check(&self, answer: &Answer) -> Result<(), Error> {
        let is_the_schemas = |complaint: &&Complaint| {
            let is_at_the_top =
                split_label(&complaint.text).is_some_and(|(_, rest)| rest.starts_with(':'));
            let says = |sign| complaint.text.contains(sign);
            says("undefined field: #")
                || (says("undefined field")
                    && (complaint.is_generated || self.selects_from_definition(complaint)))
                || (is_at_the_top && says("mismatched types"))
        };
        answer
            .complaints
            .iter()
            .find(is_the_schemas)
            .map_or(Ok(()), |complaint| Err(self.broken(std::slice::from_ref(complaint))))
    }

    /// Whether the complaint points at the `b` of `#A.b`, which no object can be to blame for.
    fn selects_from_definition(&self, complaint: &Complaint) -> bool {
        let line_up_to = |position: &String| {
            let (file, line, column) = split_position(position)?;
            let text = self
                .program
                .view
                .text(Some(file.as_ref()).filter(|file| self.program.view.has(file))?)
                .ok()?;
            Some(text.lines().nth(line.checked_sub(1)?)?.get(..column.checked_sub(1)?)?.to_owned())
        };
        complaint.positions.iter().filter_map(line_up_to).any(|before| {
            let chain = before
                .rsplit(|c: char| !c.is_alphanumeric() && !"._$#".contains(c))
                .next()
                .unwrap_or_default();
            chain.ends_with('.') && chain.contains('#')
        })
    }

    fn broken(&self, complaints: &[Complaint]) -> Error {
        let own_words = |complaint: &Complaint| {
            let is_ours = complaint.text.trim_start_matches(['"', '_']).starts_with("zz");
            let text = complaint
                .text
                .split_once(": ")
                .filter(|_| is_ours)
                .map_or(&*complaint.text, |(_, rest)| rest);
            Complaint {
                text: text.to_owned(),
                positions: complaint.positions.clone(),
                ..*complaint
            }
        };
        let complaints: Vec<_> = complaints.iter().map(own_words).collect();
        failure(&self.program, &format!("schema {:?} cannot be used: ", self.schema), &complaints)
    }
}

/// Takes out the field at a path as CUE prints it, such as `spec.ports.0."a-b"`.
fn remove(mut value: &mut Value, path: &str) -> Option<Value> {
    let labels = tokens(path).filter(|token| token.text != ".");
    let mut labels: Vec<_> =
        labels.map(|token| unquote(token.text).unwrap_or_else(|| token.text.to_owned())).collect();
    let last = labels.pop()?;
    for label in labels {
        value = match value {
            Value::Array(items) => items.get_mut(label.parse::<usize>().ok()?)?,
            other => other.get_mut(label)?,
        };
    }
    value.as_object_mut()?.remove(&last)
}
