//! Evaluates the CEL rules of our own CRDs, as the server does for a new object.
//!
//! Other CRDs' rules are not evaluated. They may use Kubernetes' own functions, and have no bound on
//! their cost here.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock, Mutex},
};

use cel::{Context, Env, Program, objects::OptionalValue};
use serde_json::Value;

use super::Problem;
use crate::{health::cel::convert, runtime::lock};

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));
static PROGRAMS: Mutex<BTreeMap<String, Option<Program>>> = Mutex::new(BTreeMap::new());

pub fn check(schema: &Value, object: &Value) -> Vec<Problem> {
    let mut problems = Vec::new();
    walk(schema, object, &mut Vec::new(), &mut problems);
    problems
}

fn walk(schema: &Value, value: &Value, path: &mut Vec<String>, problems: &mut Vec<Problem>) {
    for rule in schema["x-kubernetes-validations"].as_array().into_iter().flatten() {
        let text = |field| rule[field].as_str().unwrap_or_default();
        if is_broken(text("rule"), value) {
            problems.push(Problem::at(path, text("message")));
        }
    }
    let fields = value.as_object().into_iter().flatten();
    let fields = fields.map(|(key, field)| (key.clone(), &schema["properties"][key], field));
    let items = value.as_array().into_iter().flatten().enumerate();
    let items = items.map(|(index, item)| (index.to_string(), &schema["items"], item));
    for (step, schema, value) in fields.chain(items).filter(|(_, schema, _)| !schema.is_null()) {
        path.push(step);
        walk(schema, value, path, problems);
        path.pop();
    }
}

/// A rule that meets a field of the wrong type is not broken, since the schema reports that field.
fn is_broken(rule: &str, value: &Value) -> bool {
    let mut context = Context::with_env(Arc::clone(&ENV));
    context.add_variable_from_value("self", convert(value));
    context.add_variable_from_value("oldSelf", cel::Value::Opaque(Arc::new(OptionalValue::none())));
    let mut programs = lock(&PROGRAMS);
    // Kubernetes escapes a field whose name is a reserved word.
    let compile = || ENV.compile(&rule.replace(".__namespace__", ".namespace")).ok();
    let program = programs.entry(rule.to_owned()).or_insert_with(compile).as_ref();
    program.is_some_and(|program| matches!(program.execute(&context), Ok(cel::Value::Bool(false))))
}
