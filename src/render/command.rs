//! `spec.command`: takes the objects from what `cue cmd` prints.

use super::{
    Declared, Error, blocking,
    cue::{Cue, failure},
    documents, objects,
    program::Program,
};
use crate::sandbox;

pub async fn run(cue: &Cue<'_>, program: &Program, name: &str) -> Result<Vec<Declared>, Error> {
    let refuse = |problem: &str| Err(Error::Invalid(format!("spec.command {problem}")));
    if !cue.renderer.options.allow_commands {
        return refuse("is turned off; start the controller with --allow-commands");
    }
    if !name.starts_with(char::is_alphabetic)
        || !name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
    {
        return refuse("is not the name of a command");
    }
    if !cue.spec.expressions.is_empty() {
        return refuse("excludes spec.expressions");
    }
    if !sandbox::can_jail() {
        return refuse(
            "needs a Linux kernel that enforces Landlock and seccomp, and this is none; use spec.expressions",
        );
    }
    let (succeeded, printed, complaints) = cue.command(program, name).await?;
    let origin = format!("the output of command {name}");
    if !succeeded {
        let is_denied = complaints.iter().any(|complaint| {
            ["permission denied", "not permitted", "executable file not found"]
                .iter()
                .any(|sign| complaint.text.contains(sign))
        });
        let note = if is_denied {
            " (it may not run programs, use the network, or reach files outside spec.root)"
        } else {
            ""
        };
        return Err(failure(program, &format!("command {name} failed{note}: "), &complaints));
    }
    blocking(|| {
        let mut found = Vec::new();
        documents::read(&origin, &printed)?
            .into_iter()
            .try_for_each(|document| objects::in_output(document, name, &mut found))?;
        Ok(found)
    })
}
