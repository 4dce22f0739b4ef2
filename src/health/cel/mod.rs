//! Evaluates users' CEL in a child process, since the interpreter has no cost limit and cannot be
//! interrupted. The child is our own program, started with [`ARGUMENT`].

mod child;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

pub use child::{convert, serve};
use serde_json::{Value, json};

use self::child::{Evaluation, ExpressionError, FirstTrue};
use super::Health;
use crate::{
    api::{HealthRule, Reason, Spec},
    failure::{Failure, Retry},
    object::split_api_version,
    runtime::{FairSemaphore, Priority},
    sandbox::{self, Limits, Sandbox},
    text::{Pretty, describe},
};

pub const ARGUMENT: &str = "__evaluate-cel";
const LIMITS: Limits =
    Limits { time: Duration::from_secs(10), memory: 256 << 20, output: 16 << 20 };

/// Each method takes the tenant's namespace, so that namespaces take turns at the child processes.
pub struct Evaluator(Arc<FairSemaphore>);

impl Evaluator {
    pub fn new(concurrency: usize) -> Self {
        Self(FairSemaphore::new(concurrency))
    }

    /// Stalls the instance if one of its expressions can never work.
    pub async fn check_spec(&self, namespace: &str, spec: &Spec) -> Result<(), Failure> {
        let mut kinds = BTreeSet::new();
        let mut expressions = Vec::new();
        for rule in &spec.health_check_exprs {
            let HealthRule { api_version, kind, current, in_progress, failed } = rule;
            if !kinds.insert((split_api_version(api_version).0, kind)) {
                let message =
                    format!("spec.healthCheckExprs has two rules for {api_version} {kind}");
                return Err(invalid(message));
            }
            expressions.extend([current].into_iter().chain(in_progress).chain(failed).cloned());
        }
        expressions.extend(spec.depends_on.iter().filter_map(|other| other.ready_expr.clone()));
        if expressions.is_empty() {
            return Ok(());
        }
        let evaluation = Evaluation { expressions, variables: None };
        match self.evaluate(namespace, &[evaluation]).await?.pop() {
            Some(Err(error)) => Err(invalid(error.to_string())),
            _ => Ok(()),
        }
    }

    /// Evaluates one boolean expression. The inner error is the expression's own.
    pub async fn test(
        &self,
        namespace: &str,
        expression: &str,
        variables: Value,
    ) -> Result<Result<bool, ExpressionError>, Failure> {
        let evaluation =
            Evaluation { expressions: vec![expression.to_owned()], variables: Some(variables) };
        let result = self.evaluate(namespace, &[evaluation]).await?.pop();
        Ok(result.unwrap_or(Ok(None)).map(|first_true| first_true.is_some()))
    }

    /// Returns the health of each object by its rule, from one child process.
    pub async fn assess(
        &self,
        namespace: &str,
        objects: Vec<(&HealthRule, Value)>,
    ) -> Result<Vec<Health>, Failure> {
        let mut evaluations = Vec::new();
        let mut meanings = Vec::new();
        for (rule, object) in objects {
            let (expressions, healths): (_, Vec<_>) = cases(rule).unzip();
            evaluations.push(Evaluation { expressions, variables: Some(object) });
            meanings.push(healths);
        }
        let results = self.evaluate(namespace, &evaluations).await?.into_iter().zip(meanings);
        let healths = results.map(|(result, meanings)| match result {
            Ok(first_true) => first_true
                .and_then(|index| meanings.into_iter().nth(index))
                .unwrap_or_else(|| Health::InProgress("its current expression is false".into())),
            Err(error) => Health::InProgress(error.to_string()),
        });
        Ok(healths.collect())
    }

    async fn evaluate(
        &self,
        namespace: &str,
        evaluations: &[Evaluation],
    ) -> Result<Vec<FirstTrue>, Failure> {
        let program = std::env::current_exe().map_err(|error| unavailable(&error))?;
        let _slot = self.0.acquire(namespace, Priority::Normal).await;
        let input = json!(evaluations).to_string();
        match Sandbox::new(&program).args([ARGUMENT]).run(input.as_bytes(), LIMITS).await {
            Ok(output) => serde_json::from_slice(&output.stdout).map_err(|_| too_costly()),
            Err(error @ sandbox::Error::Io { .. }) => Err(unavailable(&error)),
            Err(_) => Err(too_costly()),
        }
    }
}

/// Returns a rule's expressions in the order in which Flux asks them, each with what true means.
fn cases(rule: &HealthRule) -> impl Iterator<Item = (String, Health)> {
    let cases = [
        (rule.in_progress.clone(), Health::InProgress("its inProgress expression is true".into())),
        (rule.failed.clone(), Health::Failed("its failed expression is true".into())),
        (Some(rule.current.clone()), Health::Current),
    ];
    cases.into_iter().filter_map(|(expression, health)| Some((expression?, health)))
}

fn invalid(message: String) -> Failure {
    Failure::new(Reason::InvalidCELExpression, Retry::Stalled, message)
}

fn too_costly() -> Failure {
    let time = Pretty(LIMITS.time);
    invalid(format!(
        "a CEL expression takes more than {time} or 256Mi, or nests too deeply; simplify it"
    ))
}

fn unavailable(error: &(dyn std::error::Error + 'static)) -> Failure {
    let message = format!("cannot evaluate CEL: {}", describe(error));
    Failure::new(Reason::ReconciliationFailed, Retry::Backoff, message)
}
