//! The engine for `spec.command`, which takes its objects from what `cue cmd` prints.
//!
//! A command can ask `cue` to run programs and to use the network. So it runs only in the jail,
//! on a copy of `spec.root`, after its dependencies have been downloaded by another process.

use super::{
    Error, Program,
    diagnostics::{Category, Diagnostic},
    run::Environment,
    workspace::Workspace,
};
use crate::{
    render::{self, Draft, documents, job::Job, objects, temp::TempTree},
    runtime::blocking,
    sandbox::{self, Output},
};

/// Runs the command, and returns the objects that it prints.
pub async fn command(
    job: &Job,
    program: &Program,
    name: &str,
) -> Result<Vec<Draft>, render::Error> {
    check_allowed(job, name).await?;
    let environment = Environment::create(job, program, Workspace::writable).await?;
    let output = run(job, program, name, &environment).await;
    let program = program.clone();
    let name = name.to_owned();
    blocking(move || {
        let objects = output.and_then(|output| parse(&output, &program, &name, &environment));
        environment.remove();
        objects
    })
    .await
}

async fn check_allowed(job: &Job, name: &str) -> Result<(), Error> {
    let is_name = name.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    if !job.tools.options.allow_commands {
        Err(Error::CommandsOff)
    } else if !is_name {
        Err(Error::CommandName)
    } else if !job.spec.expressions.is_empty() {
        Err(Error::CommandWithExpressions)
    } else if job.tools.cue.is_shim {
        Err(Error::CommandWithShim)
    } else if !blocking(sandbox::can_jail).await {
        Err(Error::NoJail)
    } else {
        Ok(())
    }
}

async fn run(
    job: &Job,
    program: &Program,
    name: &str,
    environment: &Environment,
) -> Result<Output, render::Error> {
    if program.module.has_dependencies {
        download_dependencies(job, program, environment).await?;
    }
    let parent = job.tools.directory.clone();
    let temporary = blocking(move || TempTree::new_in(&parent)).await?;
    let Environment { workspace, registry } = environment;
    let jail = job
        .tools
        .cue
        .jail()?
        .args(["cmd", "--inject-vars"])
        .args(program.tag_arguments())
        .args([name])
        .args(program.instance_arguments())
        .directory(&workspace.working)
        .write(&workspace.top.join(&program.overlay.root))
        .write(temporary.path())
        .env("TMPDIR", temporary.path());
    let output = job.run("cue", registry.offline(jail), b"").await;
    blocking(move || temporary.remove()).await;
    output
}

/// Fills the module cache. `cue mod tidy` loads every import, also those of tool files, and runs
/// nothing. Whether the module is tidy does not matter, so only a passing fault makes this fail.
async fn download_dependencies(
    job: &Job,
    program: &Program,
    environment: &Environment,
) -> Result<(), render::Error> {
    let Environment { workspace, registry } = environment;
    let sandbox = job
        .tools
        .cue
        .sandbox()
        .args(["mod", "tidy", "--check"])
        .directory(&workspace.working)
        .read(&workspace.top.join(&program.overlay.root));
    let output = job.run("cue", registry.online(sandbox), b"").await?;
    let error = render::Error::from(Error::failed(program, "", &environment.diagnostics(&output)));
    if error.is_transient() { Err(error) } else { Ok(()) }
}

fn parse(
    output: &Output,
    program: &Program,
    name: &str,
    environment: &Environment,
) -> Result<Vec<Draft>, render::Error> {
    if !output.status.success() {
        return Err(failure(program, name, &environment.diagnostics(output)).into());
    }
    let mut found = Vec::new();
    for document in documents::read(&format!("the output of command {name}"), &output.stdout)? {
        found.extend(objects::in_output(document, name)?);
    }
    Ok(found)
}

fn failure(program: &Program, name: &str, diagnostics: &[Diagnostic]) -> Error {
    let note = if diagnostics.iter().any(|diagnostic| diagnostic.is(Category::Denied)) {
        " (it may not run programs, use the network, or reach files outside spec.root)"
    } else {
        ""
    };
    Error::failed(program, &format!("command {name} failed{note}: "), diagnostics)
}
