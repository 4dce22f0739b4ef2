//! The child process that evaluates CEL: evaluations on standard input, results on standard output.

use std::{collections::HashMap, io, process::ExitCode, sync::Arc};

use cel::{Context, Env, ExecutionError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The parser recurses deeply.
const STACK_SIZE: usize = 32 << 20;

#[derive(Serialize, Deserialize)]
pub struct Evaluation {
    pub expressions: Vec<String>,
    /// This is a map. Without it, the expressions are only checked for being well formed.
    pub variables: Option<Value>,
}

/// The index of the first expression that is true, or what went wrong before one was.
pub type FirstTrue = Result<Option<usize>, ExpressionError>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum ExpressionError {
    #[error("{expression:?} is not valid CEL: {problem}")]
    Syntax { expression: String, problem: String },
    #[error("{0:?} is not a boolean")]
    NotBoolean(String),
    #[error("{expression:?}: {problem}")]
    Execution { expression: String, problem: String },
}

pub fn serve() -> ExitCode {
    let work = || {
        let evaluations: Vec<Evaluation> = serde_json::from_reader(io::stdin().lock()).ok()?;
        serde_json::to_writer(io::stdout().lock(), &evaluate_all(&evaluations)?).ok()
    };
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(work);
    match thread.map(std::thread::JoinHandle::join) {
        Ok(Ok(Some(()))) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

/// Returns nothing if the environment itself cannot be set up.
fn evaluate_all(evaluations: &[Evaluation]) -> Option<Vec<FirstTrue>> {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).ok()?;
    env.add_extension(cel::extensions::encoders).ok()?;
    let env = Arc::new(env);
    let mut programs = HashMap::new();
    for text in evaluations.iter().flat_map(|evaluation| &evaluation.expressions) {
        programs.entry(text).or_insert_with(|| {
            env.compile(text).map_err(|error| ExpressionError::Syntax {
                expression: text.clone(),
                problem: error.to_string(),
            })
        });
    }
    let first_true = |evaluation: &Evaluation, context: &Context| {
        let has_variables = evaluation.variables.is_some();
        for (index, text) in evaluation.expressions.iter().enumerate() {
            match programs[text].as_ref().map_err(Clone::clone)?.execute(context) {
                Ok(cel::Value::Bool(true)) if has_variables => return Ok(Some(index)),
                Ok(cel::Value::Bool(_)) => {}
                Ok(_) => return Err(ExpressionError::NotBoolean(text.clone())),
                Err(error) if has_variables => {
                    let problem = without_values(&error, text);
                    return Err(ExpressionError::Execution { expression: text.clone(), problem });
                }
                Err(_) => {}
            }
        }
        Ok(None)
    };
    let results = evaluations.iter().map(|evaluation| {
        Some(first_true(evaluation, &context(&env, evaluation.variables.as_ref())?))
    });
    results.collect()
}

/// Most errors quote their operands, which may be a Secret's data.
fn without_values(error: &ExecutionError, expression: &str) -> String {
    match error {
        ExecutionError::NoSuchKey(key) if !expression.contains(key.as_str()) => {
            "a computed key is missing".to_owned()
        }
        ExecutionError::NoSuchKey(_) | ExecutionError::UndeclaredReference(_) => error.to_string(),
        _ => "an operator or function does not fit its operands".to_owned(),
    }
}

/// Flux offers the `sets` functions, which the crate lacks.
fn context(env: &Arc<Env>, variables: Option<&Value>) -> Option<Context<'static, 'static>> {
    type List = Arc<Vec<cel::Value>>;
    let contains = |all: &List, some: &List| some.iter().all(|item| all.contains(item));
    let equivalent = move |a: List, b: List| contains(&a, &b) && contains(&b, &a);
    let intersects = |a: List, b: List| b.iter().any(|item| a.contains(item));
    let mut context = Context::with_env(Arc::clone(env));
    context.add_function("sets.contains", move |a: List, b: List| contains(&a, &b)).ok()?;
    context.add_function("sets.equivalent", equivalent).ok()?;
    context.add_function("sets.intersects", intersects).ok()?;
    for (name, value) in variables.and_then(Value::as_object).into_iter().flatten() {
        context.add_variable_from_value(name, convert(value));
    }
    Some(context)
}

/// The crate's own conversion makes `1` unsigned, so that `status.ready + 1` fails.
pub fn convert(value: &Value) -> cel::Value {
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
    use serde_json::json;

    use super::*;

    fn evaluate(expression: &str, variables: Value) -> FirstTrue {
        let variables = Some(variables).filter(|variables| !variables.is_null());
        let evaluation = Evaluation { expressions: vec![expression.into()], variables };
        let thread = std::thread::Builder::new()
            .stack_size(STACK_SIZE)
            .spawn(|| evaluate_all(&[evaluation]));
        thread.unwrap().join().unwrap().unwrap().remove(0)
    }

    #[test]
    fn the_environment_is_that_of_flux() {
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        let object =
            json!({"status": {"ready": 1, "conditions": conditions}, "data": {"k": "aGk="}});
        for expression in [
            "status.conditions.filter(c, c.type == 'Ready').all(c, c.status == 'True')",
            "status.ready + 1 == 2 && status.ready < 1.5 && !has(status.nope)",
            "status.?nope.orValue('A').lowerAscii() == 'a'",
            "sets.contains([1, 2], [status.ready]) && !sets.intersects([1], [2]) && sets.equivalent([1, 1], [1])",
            "string(base64.decode(data.k)) == 'hi'",
        ] {
            assert_eq!(evaluate(expression, object.clone()), Ok(Some(0)), "{expression}");
        }
        assert!(evaluate("status.nope", object.clone()).unwrap_err().to_string().contains("key"));
        for expression in ["data.k + 1 == 2", "data[data.k] == 1"] {
            assert!(
                !evaluate(expression, object.clone()).unwrap_err().to_string().contains("aGk=")
            );
        }
    }

    #[test]
    fn what_can_never_work_is_refused_without_an_object() {
        assert!(
            evaluate("status.", Value::Null).unwrap_err().to_string().contains("not valid CEL")
        );
        assert!(evaluate("'text'", Value::Null).unwrap_err().to_string().contains("not a boolean"));
        assert_eq!(evaluate("status.ready", Value::Null), Ok(None));
    }
}
