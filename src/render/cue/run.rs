//! Starts `cue` in the sandbox, and parses what it prints.
//!
//! The files and credentials that a run needs are on disk only while it lasts.

use std::{io, path::Path};

use serde_json::Value;

use super::{
    Error, Program,
    diagnostics::{self, Category, Diagnostic, Directories},
    load::legacy_lists,
    registry::Registry,
    workspace::Workspace,
};
use crate::{
    render::{
        self,
        documents::{normalize_numbers, weight},
        job::Job,
    },
    runtime::blocking,
    sandbox::Output,
};

/// The result of `cue eval`, which carries on after an expression has failed.
pub struct EvalOutput<T = Vec<Value>> {
    /// What it printed. As JSON, that is one value for each expression that succeeded, package by package.
    pub values: T,
    /// The memory that `values` and `diagnostics` take.
    pub weight: usize,
    pub succeeded: bool,
    pub diagnostics: Vec<Diagnostic>,
}

impl<T> EvalOutput<T> {
    /// Returns the values, unless anything has failed.
    pub fn into_values(self, program: &Program) -> Result<T, Error> {
        if self.succeeded {
            Ok(self.values)
        } else {
            Err(Error::failed(program, "", &self.diagnostics))
        }
    }
}

impl EvalOutput {
    /// Reads what a run without any failure has printed.
    pub(super) async fn of_success(stdout: Vec<u8>) -> Option<Self> {
        let weight = weight::of_json(&stdout);
        let values = weight::walk(weight, move || as_json(&stdout)).await.ok()?;
        Some(Self { values, weight, succeeded: true, diagnostics: Vec::new() })
    }
}

/// What is put on disk for a run.
pub struct Environment {
    pub workspace: Workspace,
    pub registry: Registry,
}

impl Environment {
    /// `lay_out` is one of the constructors of [`Workspace`].
    pub async fn create(
        job: &Job,
        program: &Program,
        lay_out: fn(&Program, &Path) -> io::Result<Workspace>,
    ) -> Result<Self, render::Error> {
        let job = job.clone();
        let program = program.clone();
        blocking(move || {
            let registry = Registry::open(&job, &program.module)?;
            let workspace = lay_out(&program, &job.tools.directory)?;
            Ok(Self { workspace, registry })
        })
        .await
    }

    pub fn diagnostics(&self, output: &Output) -> Vec<Diagnostic> {
        let Workspace { top, working, .. } = &self.workspace;
        diagnostics::parse(
            &output.stderr,
            &Directories { top, working, cache: &self.registry.cache },
        )
    }

    /// Blocks until everything is off the disk.
    pub fn remove(self) {
        self.workspace.remove();
        self.registry.close();
    }
}

/// Evaluates the expressions in each package. Without expressions, the values are the packages.
pub async fn eval(
    job: &Job,
    program: &Program,
    expressions: &[String],
) -> Result<EvalOutput, render::Error> {
    let mut program = program.clone();
    let mut arguments = eval_arguments(expressions);
    arguments.extend(program.add_empty_package().map(str::to_owned));
    run(job, program, &arguments, as_json).await
}

pub(super) fn eval_arguments(expressions: &[String]) -> Vec<String> {
    let expressions = expressions.iter().map(|expression| format!("--expression={expression}"));
    ["eval", "--out=json"].map(str::to_owned).into_iter().chain(expressions).collect()
}

/// Returns the value of an expression, or of the one package, as CUE. It must be concrete.
pub async fn export(
    job: &Job,
    program: &Program,
    expression: Option<&str>,
) -> Result<String, render::Error> {
    let mut arguments = vec!["export".to_owned(), "--out=cue".to_owned()];
    arguments.extend(expression.map(|expression| format!("--expression={expression}")));
    let as_text = |stdout: &[u8]| Ok(String::from_utf8_lossy(stdout).into_owned());
    Ok(run(job, program.clone(), &arguments, as_text).await?.into_values(program)?)
}

/// Fails if there is a conflict anywhere in the program. An incomplete value is none.
pub async fn vet(job: &Job, program: &Program) -> Result<(), render::Error> {
    let arguments = ["vet", "--concrete=false"].map(str::to_owned);
    Ok(run(job, program.clone(), &arguments, |_| Ok(())).await?.into_values(program)?)
}

/// `arguments` start with the subcommand. The program's tags and instances follow them.
async fn run<T: Send + 'static>(
    job: &Job,
    mut program: Program,
    arguments: &[String],
    read: ReadOutput<T>,
) -> Result<EvalOutput<T>, render::Error> {
    // Each further round has more files or fewer `+`, and the job's deadline covers them all.
    loop {
        let output = run_once(job, &program, arguments, read).await?;
        if output.succeeded || !(program.module.is_legacy || program.module.has_dependencies) {
            return Ok(output);
        }
        let diagnostics = output.diagnostics.clone();
        match blocking(move || repair(program, &diagnostics)).await {
            Some(repaired) => program = repaired,
            None => return Ok(output),
        }
    }
}

/// Returns a program that may not have the failure, if we can do anything about that.
fn repair(mut program: Program, diagnostics: &[Diagnostic]) -> Option<Program> {
    // A dependency may import a package of this module that no file of ours imports.
    let lacks_package = diagnostics.iter().any(|it| it.is(Category::MissingFile));
    if program.module.has_dependencies && lacks_package && program.reach_whole_module() {
        return Some(program);
    }
    if !program.module.is_legacy {
        return None;
    }
    program.overlay = legacy_lists::repair(program.overlay, diagnostics)?;
    Some(program)
}

pub(super) async fn run_once<T: Send + 'static>(
    job: &Job,
    program: &Program,
    arguments: &[String],
    read: ReadOutput<T>,
) -> Result<EvalOutput<T>, render::Error> {
    let environment = match Workspace::shared(program) {
        // A plain build needs nothing put on disk, which saves it the trip to a blocking thread.
        Some(workspace) => Environment { workspace, registry: Registry::none(job) },
        None => Environment::create(job, program, Workspace::read_only).await?,
    };
    let sandbox = job
        .tools
        .cue
        .sandbox()
        .args(arguments)
        .args(["--inject-vars"])
        .args(program.tag_arguments())
        .args(program.instance_arguments())
        .directory(&environment.workspace.working)
        .read(&environment.workspace.top)
        // Collecting less often saves a tenth or more of the time. GOMEMLIMIT still bounds the heap.
        .env("GOGC", "400");
    let output = job.run("cue", environment.registry.online(sandbox), b"").await;
    blocking(move || {
        let parsed = output.and_then(|output| parse(&output, &environment, read));
        environment.remove();
        parsed
    })
    .await
}

type ReadOutput<T> = fn(&[u8]) -> serde_json::Result<T>;

fn as_json(stdout: &[u8]) -> serde_json::Result<Vec<Value>> {
    let stream = serde_json::Deserializer::from_slice(stdout).into_iter();
    let mut values: Vec<Value> = stream.collect::<Result<_, _>>()?;
    values.iter_mut().for_each(normalize_numbers);
    Ok(values)
}

fn parse<T>(
    output: &Output,
    environment: &Environment,
    read: ReadOutput<T>,
) -> Result<EvalOutput<T>, render::Error> {
    let values_weight = weight::of_json(&output.stdout);
    weight::check_build(values_weight)?;
    let values = read(&output.stdout).map_err(Error::Unrepresentable)?;

    let succeeded = output.status.success();
    let mut diagnostics = environment.diagnostics(output);
    if !succeeded && diagnostics.is_empty() {
        diagnostics.push(Diagnostic::new(format!("cue ended with {}", output.status)));
    }
    Ok(EvalOutput { values, weight: values_weight + output.stderr.len(), succeeded, diagnostics })
}
