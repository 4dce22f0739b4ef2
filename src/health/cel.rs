//! Evaluates users' CEL in a child process, since the interpreter has no cost limit and cannot be
//! interrupted. The child is our own program, started with [`ARGUMENT`].

use std::{collections::HashMap, io, process::ExitCode, sync::Arc, time::Duration};

use cel::{Context, Env};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::{Reason, Spec},
    failure::{Failure, Retry},
    object::split_api_version,
    runtime::FairSemaphore,
    sandbox::{self, Limits, Sandbox},
    text::{Pretty, describe},
};

pub const ARGUMENT: &str = "__evaluate-cel";
const LIMITS: Limits =
    Limits { time: Duration::from_secs(10), memory: 256 << 20, output: 16 << 20 };

#[derive(Serialize, Deserialize)]
pub struct Question {
    pub expressions: Vec<String>,
    /// A map. Null asks only whether the expressions are well formed.
    pub variables: Value,
}

/// The index of the first expression that is true, or what went wrong before one was.
pub type Answer = Result<Option<usize>, String>;

pub struct Evaluator(Arc<FairSemaphore>);

impl Evaluator {
    pub fn new(concurrency: usize) -> Self {
        Self(FairSemaphore::new(concurrency))
    }

    /// Stalls the instance if one of its expressions can never work.
    pub async fn check(&self, namespace: &str, spec: &Spec) -> Result<(), Failure> {
        let rules = &spec.health_check_exprs;
        let mut subjects = std::collections::BTreeSet::new();
        if let Some(twice) = rules
            .iter()
            .find(|rule| !subjects.insert((split_api_version(&rule.api_version).0, &rule.kind)))
        {
            return Err(invalid(format!(
                "spec.healthCheckExprs has two rules for {} {}",
                twice.api_version, twice.kind
            )));
        }
        let health = rules.iter().flat_map(|rule| {
            [Some(&rule.current), rule.in_progress.as_ref(), rule.failed.as_ref()]
        });
        let expressions: Vec<_> = health
            .chain(spec.depends_on.iter().map(|dependency| dependency.ready_expr.as_ref()))
            .flatten()
            .cloned()
            .collect();
        if expressions.is_empty() {
            return Ok(());
        }
        let answers =
            self.ask(namespace, &[Question { expressions, variables: Value::Null }]).await?;
        answers.into_iter().try_for_each(|answer| answer.map(drop).map_err(invalid))
    }

    pub async fn ask(
        &self,
        namespace: &str,
        questions: &[Question],
    ) -> Result<Vec<Answer>, Failure> {
        let unavailable = |error: &(dyn std::error::Error + 'static)| {
            Failure::new(
                Reason::ReconciliationFailed,
                Retry::Backoff,
                format!("cannot evaluate CEL: {}", describe(error)),
            )
        };
        let program = std::env::current_exe().map_err(|error| unavailable(&error))?;
        let _slot = self.0.acquire(namespace).await;
        let costly = || {
            invalid(format!(
                "a CEL expression takes more than {} or 256Mi, or nests too deeply; simplify it",
                Pretty(LIMITS.time)
            ))
        };
        match Sandbox::new(&program)
            .args([ARGUMENT])
            .run(json!(questions).to_string().as_bytes(), LIMITS)
            .await
        {
            Ok(output) => serde_json::from_slice(&output.stdout).map_err(|_| costly()),
            Err(error @ sandbox::Error::Io { .. }) => Err(unavailable(&error)),
            Err(_) => Err(costly()),
        }
    }
}

fn invalid(message: String) -> Failure {
    Failure::new(Reason::InvalidCELExpression, Retry::Stalled, message)
}

/// The child's whole life: questions on standard input, answers on standard output.
pub fn serve() -> ExitCode {
    let work = || {
        let questions: Vec<Question> = serde_json::from_reader(io::stdin().lock()).ok()?;
        serde_json::to_writer(io::stdout().lock(), &answer_all(&questions)?).ok()
    };
    // The parser recurses deeply.
    let thread = std::thread::Builder::new().stack_size(32 << 20).spawn(work);
    thread
        .ok()
        .and_then(|thread| thread.join().ok()?)
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn answer_all(questions: &[Question]) -> Option<Vec<Answer>> {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).ok()?;
    env.add_extension(cel::extensions::encoders).ok()?;
    let env = Arc::new(env);
    let mut programs = HashMap::new();
    for text in questions.iter().flat_map(|question| &question.expressions) {
        programs.entry(text).or_insert_with(|| {
            env.compile(text).map_err(|error| format!("{text:?} is not valid CEL: {error}"))
        });
    }
    let answer = |question: &Question| {
        let context = context(&env, &question.variables)?;
        for (index, text) in question.expressions.iter().enumerate() {
            let program = programs[text].as_ref().map_err(Clone::clone)?;
            match (program.execute(&context), question.variables.is_null()) {
                (Ok(cel::Value::Bool(true)), false) => return Ok(Some(index)),
                (Ok(cel::Value::Bool(_)), _) | (Err(_), true) => {}
                (Ok(_), _) => return Err(format!("{text:?} is not a boolean")),
                (Err(error), false) => return Err(format!("{text:?}: {}", without_values(&error))),
            }
        }
        Ok(None)
    };
    Some(questions.iter().map(answer).collect())
}

/// Most errors quote their operands, which may be a Secret's data.
fn without_values(error: &cel::ExecutionError) -> String {
    let text = error.to_string();
    let is_safe = ["No such key", "Undeclared reference"]
        .iter()
        .any(|start| text.to_lowercase().starts_with(&start.to_lowercase()));
    if is_safe { text } else { "an operator or function does not fit its operands".to_owned() }
}

fn context(env: &Arc<Env>, variables: &Value) -> Result<Context<'static, 'static>, String> {
    type List = Arc<Vec<cel::Value>>;
    let mut context = Context::with_env(Arc::clone(env));
    let contains = |all: &List, some: &List| some.iter().all(|item| all.contains(item));
    [
        context.add_function("sets.contains", move |a: List, b: List| contains(&a, &b)),
        context.add_function("sets.equivalent", move |a: List, b: List| {
            contains(&a, &b) && contains(&b, &a)
        }),
        context.add_function("sets.intersects", |a: List, b: List| {
            b.iter().any(|item| a.contains(item))
        }),
    ]
    .into_iter()
    .try_for_each(|added| added.map_err(|error| error.to_string()))?;
    for (name, value) in variables.as_object().into_iter().flatten() {
        context.add_variable_from_value(name, convert(value));
    }
    Ok(context)
}

/// The crate's own conversion makes `1` unsigned, so that `status.ready + 1` fails.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => cel::Value::Bool(*value),
        Value::Number(number) => number.as_i64().map_or_else(
            || cel::Value::Float(number.as_f64().unwrap_or_default()),
            cel::Value::Int,
        ),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), convert(field)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(expression: &str, variables: Value) -> Answer {
        let question = Question { expressions: vec![expression.into()], variables };
        let thread =
            std::thread::Builder::new().stack_size(32 << 20).spawn(|| answer_all(&[question]));
        thread.unwrap().join().unwrap().unwrap().remove(0)
    }

    #[test]
    fn the_environment_is_that_of_flux() {
        let object = json!({"status": {"ready": 1, "conditions": [{"type": "Ready", "status": "True"}]}, "data": {"k": "aGk="}});
        for expression in [
            "status.conditions.filter(c, c.type == 'Ready').all(c, c.status == 'True')",
            "status.ready + 1 == 2 && status.ready < 1.5 && !has(status.nope)",
            "status.?nope.orValue('A').lowerAscii() == 'a'",
            "sets.contains([1, 2], [status.ready]) && !sets.intersects([1], [2]) && sets.equivalent([1, 1], [1])",
            "string(base64.decode(data.k)) == 'hi'",
        ] {
            assert_eq!(answer(expression, object.clone()), Ok(Some(0)), "{expression}");
        }
        assert!(answer("status.nope", object.clone()).unwrap_err().contains("key"));
        assert!(!answer("data.k + 1 == 2", object).unwrap_err().contains("aGk="));
    }

    #[test]
    fn what_can_never_work_is_refused_without_an_object() {
        assert!(answer("status.", Value::Null).unwrap_err().contains("not valid CEL"));
        assert!(answer("'text'", Value::Null).unwrap_err().contains("not a boolean"));
        assert_eq!(answer("status.ready", Value::Null), Ok(None));
    }
}
