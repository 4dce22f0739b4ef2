//! The engine for `spec.expressions`, which also evaluates `spec.gates` in the same `cue` process.
//!
//! An expression that fails, or a conflict anywhere, always fails the build. A gate is open only
//! if its value is `true`.

use serde_json::Value;

use super::{
    Error, Program,
    diagnostics::{Category, Diagnostic},
    query::{Answer, Answers, Package, ask, prefixes},
    run::{EvalOutput, eval, vet},
};
use crate::{
    api::Spec,
    render::{self, Draft, documents::weight, job::Job, objects, values::ValuesPath},
};

#[derive(Default)]
pub struct Evaluated {
    pub objects: Vec<Draft>,
    /// One message for each gate that is not open.
    pub closed_gates: Vec<String>,
}

pub async fn evaluate(job: &Job, program: &Program) -> Result<Evaluated, render::Error> {
    let spec = &job.spec;
    // `cue eval` would overlook a conflict in the package, or between it and the files.
    if program.mixes_package_and_files() {
        vet(job, program).await?;
    }
    let mut evaluated = Evaluated::default();
    let questions: Vec<_> =
        expressions(spec).chain(spec.gates.iter().map(|it| &*it.expr)).collect();
    if !questions.is_empty() {
        let Answers { packages, weight } = ask(job, program, &questions).await?;
        let (program, spec) = (program.clone(), job.spec.clone());
        evaluated = weight::walk(weight, move || read_answers(&program, &spec, packages)).await?;
    }
    // `cue` has no expression for a whole package, so that takes a process of its own.
    if spec.expressions.iter().any(|expression| is_whole_package(expression)) {
        let values = ValuesPath::of(spec)?;
        let output = eval(job, program, &[]).await?;
        let program = program.clone();
        let read = weight::walk(output.weight, move || read_packages(&program, output, &values));
        evaluated.objects.extend(read.await?);
    }
    Ok(evaluated)
}

/// Returns the value of a program of one package.
pub async fn whole_value(job: &Job, program: &Program) -> Result<Value, render::Error> {
    let output = eval(job, program, &[]).await?;
    Ok(output.into_values(program)?.into_iter().next().unwrap_or_default())
}

fn is_whole_package(expression: &str) -> bool {
    expression.trim() == "."
}

fn expressions(spec: &Spec) -> impl Iterator<Item = &str> {
    spec.expressions.iter().map(String::as_str).filter(|expression| !is_whole_package(expression))
}

fn read_packages(
    program: &Program,
    output: EvalOutput,
    values: &ValuesPath,
) -> Result<Vec<Draft>, render::Error> {
    let mut found = Vec::new();
    for (value, prefix) in output.into_values(program)?.into_iter().zip(prefixes(program)) {
        found.extend(objects::in_package(value, &prefix, values)?);
    }
    Ok(found)
}

/// Each package has the answers for the expressions, and then those for the gates.
fn read_answers(
    program: &Program,
    spec: &Spec,
    packages: Vec<Package>,
) -> Result<Evaluated, render::Error> {
    let mut evaluated = Evaluated::default();
    for Package { prefix, answers } in packages {
        let failed = |what: String, diagnostics: Vec<Diagnostic>| {
            Error::failed(program, &format!("{prefix}{what}: "), &diagnostics)
        };
        let mut answers = answers.into_iter();
        for (expression, answer) in expressions(spec).zip(&mut answers) {
            let value = answer.map_err(|all| failed(format!("expression {expression:?}"), all))?;
            evaluated.objects.extend(objects::in_value(value, &format!("{prefix}{expression}"))?);
        }
        for (gate, answer) in spec.gates.iter().zip(answers) {
            let what = format!("gate {:?}", gate.name);
            let closed = why_closed(&gate.expr, answer).map_err(|all| failed(what.clone(), all))?;
            evaluated
                .closed_gates
                .extend(closed.map(|why| format!("{prefix}{what} is closed: {why}")));
        }
    }
    Ok(evaluated)
}

/// Returns why a gate is closed, or `None` if it is open.
///
/// A gate without a value is closed too, since a later input may complete it. A misspelt name can
/// never get a value, so that is an error.
fn why_closed(expression: &str, answer: Answer) -> Result<Option<String>, Vec<Diagnostic>> {
    match answer {
        Ok(Value::Bool(true)) => Ok(None),
        Ok(Value::Bool(false)) => Ok(Some(format!("{expression} is false"))),
        Ok(_) => Ok(Some(format!("{expression} is not a boolean"))),
        Err(diagnostics) => match diagnostics.first() {
            Some(first) if !first.is(Category::UnknownReference) => Ok(Some(first.text.clone())),
            _ => Err(diagnostics),
        },
    }
}
