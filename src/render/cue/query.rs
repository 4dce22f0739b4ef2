//! Asks one `cue` process for the values of several expressions, in each package of a program.
//!
//! An expression that fails leaves a gap in the output, so each is wrapped in a struct with its own label.

use serde_json::Value;

use super::{
    Error, Program, batch,
    diagnostics::{Category, Diagnostic, label},
    error::blame,
    run::{EvalOutput, eval},
};
use crate::render::{
    self, Blame,
    job::Job,
    lexer::{Token, TokenKind, is_one_expression, tokens},
};

pub type Answer = Result<Value, Vec<Diagnostic>>;

pub struct Answers {
    pub packages: Vec<Package>,
    /// The memory that the values take.
    pub weight: usize,
}

pub struct Package {
    /// What messages put before a path in it.
    pub prefix: String,
    /// There is one for each expression.
    pub answers: Vec<Answer>,
}

/// Fails as a whole only if the program does not load, or has a conflict.
pub async fn ask(
    job: &Job,
    program: &Program,
    expressions: &[&str],
) -> Result<Answers, render::Error> {
    // `true` cannot fail, so in the output it marks where each package's values begin.
    let mut arguments = vec!["true".to_owned()];
    let mut aliases = Vec::new();
    for (index, expression) in expressions.iter().enumerate() {
        if !is_one_expression(expression) {
            return Err(Error::BadExpression((*expression).to_owned()).into());
        }
        let label = label(index);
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
    let EvalOutput { mut values, diagnostics, weight, .. } =
        match Box::pin(batch::eval(job, &program, &arguments)).await {
            Some(output) => output,
            None => eval(job, &program, &arguments).await?,
        };
    let prefixes = prefixes(&program);
    let outputs: Vec<_> = values.split_mut(Value::is_boolean).skip(1).collect();
    if outputs.len() != prefixes.len() {
        return Err(Error::failed(&program, "", &diagnostics).into());
    }
    let package = |(values, prefix): (&mut [Value], String)| {
        let answers = expressions.iter().enumerate().map(|(index, expression)| {
            let value = values.iter_mut().find_map(|value| value.get_mut(label(index)));
            value.map(Value::take).ok_or_else(|| own_diagnostics(index, expression, &diagnostics))
        });
        Package { prefix, answers: answers.collect() }
    };
    Ok(Answers { packages: outputs.into_iter().zip(prefixes).map(package).collect(), weight })
}

/// Returns the value of each expression in a program of one package, or the error that it has.
pub async fn values_of<const N: usize>(
    job: &Job,
    program: &Program,
    expressions: [&str; N],
) -> Result<[Result<Value, Error>; N], render::Error> {
    let packages = ask(job, program, &expressions).await?.packages;
    let mut answers = packages.into_iter().flat_map(|package| package.answers);
    Ok(expressions.map(|_| {
        let answer = answers.next().unwrap_or(Err(Vec::new()));
        answer.map_err(|diagnostics| Error::failed(program, "", &diagnostics))
    }))
}

/// Whether it is certain that no package declares the path, or refers to it.
pub async fn is_undeclared(
    job: &Job,
    program: &Program,
    path: &str,
) -> Result<bool, render::Error> {
    let is_missing = |diagnostic: &Diagnostic| {
        diagnostic.is_generated
            && (diagnostic.is(Category::UnknownReference)
                || diagnostic.is(Category::UndefinedField))
    };
    match ask(job, program, &[path]).await {
        Ok(Answers { packages, .. }) => Ok((packages.iter().flat_map(|package| &package.answers))
            .all(|answer| answer.as_ref().is_err_and(|all| all.first().is_some_and(is_missing)))),
        // A package that refers to the path does not load without it.
        Err(error @ render::Error::Cue(_)) if !error.is_transient() => Ok(false),
        Err(error) => Err(error),
    }
}

/// Says where expressions are evaluated.
#[derive(Clone, Copy)]
pub enum Within {
    CommandLine,
    /// Only in a file of the package does `cue` 0.17 refuse a field of a closed struct.
    Package,
}

/// Returns where the user has written what each expression is in conflict with. There is no answer
/// where there is no expression.
pub async fn blame_conflicts(
    job: &Job,
    program: &Program,
    expressions: &[Option<String>],
    within: Within,
) -> Vec<Option<Blame>> {
    let asked: Vec<_> = expressions.iter().flatten().map(String::as_str).collect();
    let conflicts: Vec<_> = match within {
        _ if asked.is_empty() => Vec::new(),
        Within::CommandLine => {
            let packages = ask(job, program, &asked).await.map(|answers| answers.packages);
            let answers =
                packages.into_iter().flatten().take(1).flat_map(|package| package.answers);
            answers.map(|answer| answer.err().unwrap_or_default()).collect()
        }
        Within::Package => conflicts_in_package(job, program.clone(), &asked).await,
    };
    let mut blames = conflicts.iter().map(|diagnostics| blame(program, diagnostics));
    expressions.iter().map(|it| it.as_ref().and_then(|_| blames.next()?)).collect()
}

async fn conflicts_in_package(
    job: &Job,
    mut program: Program,
    expressions: &[&str],
) -> Vec<Vec<Diagnostic>> {
    let fields =
        expressions.iter().enumerate().map(|(index, it)| format!("{}: {it}\n", label(index)));
    program.add_file("conflicts", &fields.collect::<Vec<_>>().concat());
    let output = eval(job, &program, &["true".to_owned()]).await;
    let diagnostics = output.map(|output| output.diagnostics).unwrap_or_default();
    (0..expressions.len()).map(|index| own_diagnostics(index, "", &diagnostics)).collect()
}

/// Returns, for each package that `cue` evaluates, what messages put before a path in it.
pub fn prefixes(program: &Program) -> Vec<String> {
    let instances = &program.instances;
    // With loose files among its arguments, `cue` unifies them all into one value.
    if instances.len() > 1 && instances.iter().all(|instance| instance.loose.is_empty()) {
        program.instance_arguments().iter().map(|name| format!("{name}: ")).collect()
    } else {
        vec![String::new()]
    }
}

/// Returns the first token of a path such as `"my-objects".web`.
fn leading_quoted_label(expression: &str) -> Option<Token<'_>> {
    let mut tokens = tokens(expression);
    let first = tokens.next()?;
    let is_path = tokens.next().is_none_or(|second| matches!(second.text, "." | "["));
    (first.kind == TokenKind::String && is_path).then_some(first)
}

/// Drops the diagnostics about other expressions, and puts this one in place of its label.
fn own_diagnostics(index: usize, expression: &str, diagnostics: &[Diagnostic]) -> Vec<Diagnostic> {
    let reword = |diagnostic: &Diagnostic| match diagnostic.labeled() {
        None => Some(diagnostic.clone()),
        Some(labeled) if labeled.index != index => None,
        Some(labeled) => Some(diagnostic.with_text(match labeled.path {
            "" => labeled.message.to_owned(),
            path => format!("{expression}{path}: {}", labeled.message),
        })),
    };
    diagnostics.iter().filter_map(reword).collect()
}
