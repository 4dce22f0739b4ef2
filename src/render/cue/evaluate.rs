//! The engine for `spec.expressions`, which also evaluates `spec.gates` in the same `cue` process.
//!
//! An expression that fails, or a conflict anywhere, always fails the build. A gate is open only
//! if its value is `true`.

use serde_json::Value;

use super::{
    Error, Program,
    diagnostics::{Category, Diagnostic, label},
    run::{EvalOutput, eval, vet},
};
use crate::{
    api::Spec,
    render::{
        self, Draft,
        documents::weight,
        job::Job,
        lexer::{Token, TokenKind, is_one_expression, tokens},
        objects,
    },
};

#[derive(Default)]
pub struct Evaluated {
    pub objects: Vec<Draft>,
    /// One message for each gate that is not open.
    pub closed_gates: Vec<String>,
}

/// An expression or a gate.
///
/// One that fails leaves a gap in `cue`'s output, so each is wrapped in a struct with its own label.
struct Query {
    index: usize,
    expression: String,
    /// The name of the gate, if this is one.
    gate: Option<String>,
}

pub async fn evaluate(job: &Job, program: &Program) -> Result<Evaluated, render::Error> {
    // `cue eval` would overlook a conflict in the package, or between it and the files.
    if program.mixes_package_and_files() {
        vet(job, program).await?;
    }
    let mut evaluated = run_queries(job, program, queries(&job.spec)).await?;
    // `cue` has no expression for a whole package, so that takes a process of its own.
    if job.spec.expressions.iter().any(|expression| is_whole_package(expression)) {
        let output = eval(job, program, &[]).await?;
        let program = program.clone();
        let objects = weight::walk(output.weight, move || read_packages(&program, output)).await?;
        evaluated.objects.extend(objects);
    }
    Ok(evaluated)
}

fn is_whole_package(expression: &str) -> bool {
    expression.trim() == "."
}

fn queries(spec: &Spec) -> Vec<Query> {
    let expressions = spec.expressions.iter().filter(|expression| !is_whole_package(expression));
    let expressions = expressions.map(|expression| (expression.clone(), None));
    let gates = spec.gates.iter().map(|gate| (gate.expr.clone(), Some(gate.name.clone())));
    let numbered = expressions.chain(gates).enumerate();
    numbered.map(|(index, (expression, gate))| Query { index, expression, gate }).collect()
}

async fn run_queries(
    job: &Job,
    program: &Program,
    queries: Vec<Query>,
) -> Result<Evaluated, render::Error> {
    if queries.is_empty() {
        return Ok(Evaluated::default());
    }
    // `true` cannot fail, so in the output it marks where each package's values begin.
    let mut arguments = vec!["true".to_owned()];
    let mut aliases = Vec::new();
    for Query { index, expression, .. } in &queries {
        if !is_one_expression(expression) {
            return Err(Error::BadExpression(expression.clone()).into());
        }
        let label = label(*index);
        if let Some(first) = leading_quoted_label(expression) {
            // On the command line it would be read as a string. Only an alias in a file can reach it.
            let rest = &expression[first.span.end..];
            aliases.push(format!("{label}={}: _\n_{label}: {label}{rest}", first.text));
            arguments.push(format!("{{\"{label}\": _{label}}}"));
        } else {
            // The line break ends a comment that the expression may close with.
            arguments.push(format!("{{\"{label}\": {expression}\n}}"));
        }
    }
    let mut program = program.clone();
    if !aliases.is_empty() {
        program.add_file("expressions", &aliases.join("\n"));
    }
    let output = eval(job, &program, &arguments).await?;
    weight::walk(output.weight, move || read_queries(&program, &queries, output)).await
}

/// Returns the first token of a path such as `"my-objects".web`.
fn leading_quoted_label(expression: &str) -> Option<Token<'_>> {
    let mut tokens = tokens(expression);
    let first = tokens.next()?;
    let is_path = tokens.next().is_none_or(|second| matches!(second.text, "." | "["));
    (first.kind == TokenKind::String && is_path).then_some(first)
}

/// Returns, for each package that `cue` evaluates, what messages put before a path in it.
fn prefixes(program: &Program) -> Vec<String> {
    let instances = &program.instances;
    // With loose files among its arguments, `cue` unifies them all into one value.
    if instances.len() > 1 && instances.iter().all(|instance| instance.loose.is_empty()) {
        program.instance_arguments().iter().map(|name| format!("{name}: ")).collect()
    } else {
        vec![String::new()]
    }
}

fn read_packages(program: &Program, output: EvalOutput) -> Result<Vec<Draft>, render::Error> {
    if !output.succeeded {
        return Err(Error::failed(program, "", &output.diagnostics).into());
    }
    let mut found = Vec::new();
    for (value, prefix) in output.values.into_iter().zip(prefixes(program)) {
        found.extend(objects::in_package(value, &prefix)?);
    }
    Ok(found)
}

fn read_queries(
    program: &Program,
    queries: &[Query],
    output: EvalOutput,
) -> Result<Evaluated, render::Error> {
    let EvalOutput { mut values, diagnostics, .. } = output;
    let prefixes = prefixes(program);
    let packages: Vec<_> = values.split_mut(Value::is_boolean).skip(1).collect();
    if packages.len() != prefixes.len() {
        return Err(Error::failed(program, "", &diagnostics).into());
    }
    let mut evaluated = Evaluated::default();
    for (values, prefix) in packages.into_iter().zip(&prefixes) {
        for query in queries {
            let Query { index, expression, gate } = query;
            let label = label(*index);
            let value = values.iter_mut().find_map(|value| value.get_mut(&label)).map(Value::take);
            let result = value.ok_or_else(|| query.own_diagnostics(&diagnostics));
            if let Some(gate) = gate {
                let closed = why_closed(expression, result).map_err(|diagnostics| {
                    Error::failed(program, &format!("{prefix}gate {gate:?}: "), &diagnostics)
                })?;
                if let Some(why) = closed {
                    evaluated.closed_gates.push(format!("{prefix}gate {gate:?} is closed: {why}"));
                }
            } else {
                let value = result.map_err(|diagnostics| {
                    let context = format!("{prefix}expression {expression:?}: ");
                    Error::failed(program, &context, &diagnostics)
                })?;
                evaluated
                    .objects
                    .extend(objects::in_value(value, &format!("{prefix}{expression}"))?);
            }
        }
    }
    Ok(evaluated)
}

/// Returns why a gate is closed, or `None` if it is open.
///
/// A gate without a value is closed too, since a later input may complete it. A misspelt name can
/// never get a value, so that is an error.
fn why_closed(
    expression: &str,
    result: Result<Value, Vec<Diagnostic>>,
) -> Result<Option<String>, Vec<Diagnostic>> {
    match result {
        Ok(Value::Bool(true)) => Ok(None),
        Ok(Value::Bool(false)) => Ok(Some(format!("{expression} is false"))),
        Ok(_) => Ok(Some(format!("{expression} is not a boolean"))),
        Err(diagnostics) => match diagnostics.first() {
            Some(first) if !first.is(Category::UnknownReference) => Ok(Some(first.text.clone())),
            _ => Err(diagnostics),
        },
    }
}

impl Query {
    /// Drops the diagnostics about other queries, and puts the expression in place of its label.
    fn own_diagnostics(&self, diagnostics: &[Diagnostic]) -> Vec<Diagnostic> {
        let reword = |diagnostic: &Diagnostic| match diagnostic.labeled() {
            None => Some(diagnostic.clone()),
            Some(labeled) if labeled.index != self.index => None,
            Some(labeled) => Some(diagnostic.with_text(match labeled.path {
                "" => labeled.message.to_owned(),
                path => format!("{}{path}: {}", self.expression, labeled.message),
            })),
        };
        diagnostics.iter().filter_map(reword).collect()
    }
}
