//! `spec.postBuild`: substitutes variables in the objects of a build, as kustomize-controller does.
//!
//! Flux writes an object as YAML, replaces each `${var}` in that text, and reads it again. So
//! `replicas: ${count}` gives a number. Here each string makes that trip by itself: [`scalar`] writes
//! and reads it, and [`expand`] does the replacing. A value can thus never reach another field.

mod expand;
mod scalar;
mod syntax;
mod trim;

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use serde_json::{Map, Value};

use self::{
    expand::{Expanded, Expander},
    scalar::Position,
};
use super::{Draft, Origin, documents::weight, job::Job};
use crate::{
    api::SubstituteStrategy, object::skips_substitution, redact::Redactor, render,
    runtime::blocking,
};

pub type Variables = BTreeMap<String, Variable>;

#[derive(Clone)]
pub struct Variable {
    value: String,
    is_secret: bool,
}

impl Variable {
    /// As in Flux, a value loses its line feeds.
    pub fn new(value: &str, is_secret: bool) -> Self {
        Self { value: value.replace('\n', ""), is_secret }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "spec.postBuild: {0:?} is not a variable's name, which has only letters, digits and _, and \
         starts with no digit; rename that key"
    )]
    Name(String),
    #[error("{origin}: {object}: {field}: {problem}")]
    Field { origin: Origin, object: String, field: String, problem: Problem },
}

/// Ends the message for a `${` that may be meant for another program, such as a shell.
const ESCAPE: &str = "write $${ to keep it as it is, or give the object the annotation \
    kustomize.toolkit.fluxcd.io/substitute: disabled";

/// What is wrong with one string. No message quotes a value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error(
        "the variable {0} is not set; set it in spec.postBuild, give it a default as in \
         ${{{0}:=value}}, {ESCAPE}"
    )]
    NotSet(String),
    #[error(
        "this has a ${{ that is not an expression such as ${{var}} or ${{var:=value}}; correct it, {ESCAPE}"
    )]
    Syntax,
    #[error("a substring of {0} has a negative length, or splits a character")]
    Substring(String),
    #[error("the substitutions are too large or too deeply nested; make them smaller")]
    TooLarge,
    #[error("the build has run out of time")]
    OutOfTime,
    #[error(
        "this is not valid YAML once its variables are substituted; a value such as *.example.com \
         or a: b needs quotes, which must be part of the value"
    )]
    NotYaml,
    #[error("two keys are the same once their variables are substituted")]
    SameKey,
}

/// Whatever is made from the value of a Secret is added to `secrets`, even if this fails.
pub async fn variables(
    job: &Job,
    mut drafts: Vec<Draft>,
    secrets: &mut Redactor,
) -> Result<Vec<Draft>, render::Error> {
    let Some(post_build) = &job.spec.post_build else { return Ok(drafts) };
    let is_always = post_build.substitute_strategy == Some(SubstituteStrategy::Always);
    if job.inputs.substitutes.is_empty() && !is_always {
        return Ok(drafts);
    }
    let (inputs, deadline) = (Arc::clone(&job.inputs), Instant::now() + job.clock.left());
    let (found, result) = blocking(move || {
        let mut expander = Expander::new(&inputs.substitutes, deadline);
        let result = in_drafts(&mut drafts, &inputs.substitutes, &mut expander);
        expander.secrets.prepare();
        (expander.secrets, result.map(|()| drafts))
    })
    .await;
    secrets.extend(&found);
    result.map_err(|error| match *error {
        Error::Field { problem: Problem::OutOfTime, .. } => job.out_of_time("spec.postBuild"),
        _ => error.into(),
    })
}

fn in_drafts(
    drafts: &mut [Draft],
    variables: &Variables,
    expander: &mut Expander,
) -> Result<(), Box<Error>> {
    if let Some(name) = variables.keys().find(|name| !is_name(name)) {
        return Err(Error::Name(name.clone()).into());
    }
    for draft in drafts.iter_mut().filter(|draft| !skips_substitution(&draft.value)) {
        let identity = [&draft.value["kind"], &draft.value["metadata"]["name"]];
        let object = identity.map(|part| part.as_str().unwrap_or_default()).join("/");
        let mut path = Vec::new();
        if let Err(problem) = in_value(&mut draft.value, Position::Field, &mut path, expander) {
            let field = path.concat().trim_start_matches('.').to_owned();
            return Err(
                Error::Field { origin: draft.origin.clone(), object, field, problem }.into()
            );
        }
        draft.weight = weight::of(&draft.value);
    }
    Ok(())
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// After an error, `path` leads to the string that has caused it.
fn in_value(
    value: &mut Value,
    position: Position,
    path: &mut Vec<String>,
    expander: &mut Expander,
) -> Result<(), Problem> {
    match value {
        Value::String(text) if is_affected(text) => *value = in_text(text, position, expander)?,
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                path.push(format!("[{index}]"));
                in_value(item, Position::Item, path, expander)?;
                path.pop();
            }
        }
        Value::Object(fields) => {
            for (key, mut field) in std::mem::take(fields) {
                path.push(format!(".{key}"));
                in_value(&mut field, Position::Field, path, expander)?;
                insert(fields, key, field, expander)?;
                path.pop();
            }
        }
        _ => {}
    }
    Ok(())
}

fn insert(
    fields: &mut Map<String, Value>,
    key: String,
    field: Value,
    expander: &mut Expander,
) -> Result<(), Problem> {
    let substituted = is_affected(&key).then(|| in_text(&key, Position::Key, expander));
    let key = substituted.transpose()?.as_ref().and_then(Value::as_str).map_or(key, str::to_owned);
    fields.insert(key, field).map_or(Ok(()), |_| Err(Problem::SameKey))
}

fn is_affected(text: &str) -> bool {
    text.contains("${") || text.contains("$$")
}

fn in_text(text: &str, position: Position, expander: &mut Expander) -> Result<Value, Problem> {
    let Expanded { text, secrets } = expander.expand(&scalar::write(text, position))?;
    let value = scalar::read(&text, position).ok_or(Problem::NotYaml)?;
    expander.spend(weight::of(&value))?;
    // YAML may have taken a secret apart, or read it as a number or as text with escapes.
    let is_verbatim = |secret: &String| value.as_str().is_some_and(|text| text.contains(secret));
    if !secrets.iter().all(is_verbatim) {
        expander.secrets.add_document(&value);
        // As an item of a list, a secret with a `: ` in it becomes a map.
        if let Some((key, _)) =
            value.as_object().filter(|map| map.len() == 1).and_then(|map| map.iter().next())
        {
            expander.secrets.add(key.as_bytes());
        }
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn substituted(mut value: Value, given: &str) -> Result<(Value, Redactor), Problem> {
        let variables = Variables::from([("v".into(), Variable::new(given, true))]);
        let mut expander = Expander::new(&variables, Instant::now() + Duration::from_hours(1));
        in_value(&mut value, Position::Field, &mut Vec::new(), &mut expander)?;
        Ok((value, expander.secrets))
    }

    #[test]
    fn a_value_is_read_as_yaml_unless_the_string_around_it_needs_quotes() {
        for (value, given, expected) in [
            (json!({"k": "${v}"}), "3", json!({"k": 3})),
            (json!({"k": "${v}"}), "'3'", json!({"k": "3"})),
            (json!({"k": "${v}"}), "", json!({"k": null})),
            (json!({"k": "${v}"}), "[a,\n on]", json!({"k": ["a", true]})),
            (json!({"k": "${v}"}), "a #b\r", json!({"k": "a"})),
            (json!({"k": "*${v}"}), "3", json!({"k": "*3"})),
            (json!({"k": "${v}\n"}), "a: 'b", json!({"k": "a: 'b\n"})),
            (json!(["${v}"]), "a: b", json!([{"a": "b"}])),
            (json!({"${v}": 1}), "3", json!({"3": 1})),
        ] {
            assert_eq!(substituted(value.clone(), given).unwrap().0, expected, "{value} {given}");
        }
    }

    #[test]
    fn a_value_never_reaches_another_field() {
        for (value, given, expected) in [
            (json!({"k": "${v}"}), "a\rother: b", Problem::NotYaml),
            (json!(["${v}"]), "a\r- b", Problem::NotYaml),
            (json!({"k": "${v}"}), "a\r---\rk: b", Problem::NotYaml),
            (json!({"k": "${v}"}), "*.example.com", Problem::NotYaml),
            (json!({"${v}": 1, "k": 2}), "k", Problem::SameKey),
        ] {
            assert_eq!(substituted(value, given).err(), Some(expected), "{given}");
        }
    }

    #[test]
    fn whatever_is_made_from_a_secret_is_secret() {
        for (text, given, made) in [
            ("a-${v^^}", "hunter-two", "HUNTER-TWO"),
            ("${v:1:7}", "hunter-two", "unter-t"),
            ("${other:=${v//e/3}}", "hunter-two", "hunt3r-two"),
            ("${v}", "[hunter-one, hunter-two]", "hunter-two"),
            ("${v}", "0x12d687", "1234567"),
            ("${v}", "hunter-one: hunter-two", "hunter-one"),
        ] {
            let (_, secrets) = substituted(json!([text]), given).unwrap();
            assert_eq!(secrets.redact(made), "***", "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_string_whose_dollars_are_doubled_comes_back_as_it_was(
            text in r#"([-$:#{}'"\\ \t\r\n?!|a1é\u{85}\u{2028}😀]|---){0,10}\$[-:# \na]{0,3}"#,
        ) {
            let escaped = text.replace('$', "$$");
            let (value, _) = substituted(json!({&escaped: [&escaped], "k": &escaped}), "").unwrap();
            prop_assert_eq!(value, json!({&text: [&text], "k": &text}));
        }

        #[test]
        fn no_expression_and_no_value_panics(
            text in r"(\$\{v|\$\{|[-$:=#%/^,}*?\[\]\\é1v]){0,12}\}",
            given in "[-a1é/*: ]{0,6}",
        ) {
            let result = substituted(json!({"k": text}), &given);
            prop_assert!(result.is_err() || result.is_ok_and(|(value, _)| value.get("k").is_some()));
        }
    }
}
