//! Finds every reason for which the instances of a repository would fail.

mod across;
mod finding;
mod locate;
mod objects;
mod policies;

use std::{collections::BTreeSet, sync::Arc};

use self::objects::Inspector;
pub use self::{
    across::as_applied,
    finding::{Check, Finding, Level, Rule},
    objects::is_meant_as_ours,
};
use super::{Outcome, Repository, Reviewed, declaration::Place, outcome::Failed};
use crate::{
    cli::{
        Result,
        builder::Builder,
        input::{Mismatch, Unreadable},
    },
    openapi::Definition,
};

pub struct Options {
    /// The kinds of `--schemas`. It is `None` if no object is to be checked against a schema.
    pub definitions: Option<Vec<Arc<Definition>>>,
    /// What it means that a schema refuses an object of another kind than ours.
    pub foreign_level: Level,
}

/// Returns the findings by instance, redacted, and each with its place if that can be known.
pub async fn all(
    repository: &mut Repository,
    builder: &Builder<'_>,
    options: &Options,
) -> Result<Vec<Finding>> {
    let mut findings: Vec<_> = repository.unreadable.iter().map(of_file).collect();
    findings.extend(policies::check(repository, builder).await?);
    let repository = &*repository;
    let schemas = repository.schemas(options.definitions.as_deref().unwrap_or_default());
    if options.definitions.is_some() {
        findings.extend(Inspector::new(repository, &schemas, options.foreign_level).check().await);
    }
    // A schema has more to say about a spec than that it cannot be read.
    let explained = findings.iter().filter(|finding| finding.check == Check::Build);
    let explained: BTreeSet<_> = explained.filter_map(|it| it.instance.clone()).collect();
    for reviewed in &repository.instances {
        if !(matches!(*reviewed.outcome, Outcome::Invalid(_))
            && explained.contains(&reviewed.candidate.id))
        {
            findings.extend(of_build(reviewed).into_iter().map(|it| it.of(&reviewed.candidate.id)));
        }
    }
    if repository.layout.is_all {
        findings.extend(across::conflicts(repository, &schemas));
        findings.extend(across::dependencies(repository));
    }
    locate::all(&mut findings, builder).await;
    for finding in &mut findings {
        let secrets = finding.instance.as_ref().map(|id| repository.secrets_of(id));
        finding.redact(&secrets.unwrap_or_default());
    }
    findings.sort_by(|a, b| a.order().cmp(&b.order()));
    findings.dedup_by(|a, b| a.order() == b.order());
    Ok(findings)
}

fn of_file(Unreadable { file, line, message, is_template }: &Unreadable) -> Finding {
    let place = Place { file: file.clone(), line: *line };
    let finding = if *is_template {
        Finding::new(
            Check::Build,
            Level::NotChecked,
            "it is a template, which nothing here fills in",
        )
    } else {
        let message = message.strip_prefix(&format!("{place}: ")).unwrap_or(message);
        Finding::new(Check::Build, Level::Error, message)
    };
    Finding { place: Some(place), ..finding }
}

fn of_build(Reviewed { candidate, outcome }: &Reviewed) -> Vec<Finding> {
    let declaration = candidate.declaration.as_ref();
    let at = |finding: Finding, path: &[&str]| finding.pointing_at(declaration, path);
    match &**outcome {
        Outcome::Built(built) => {
            let gates = built.compiled.closed_gates.iter();
            let gates =
                gates.map(|it| at(Finding::new(Check::Gate, Level::Error, it), &["spec", "gates"]));
            let warnings = built.warnings.iter();
            gates
                .chain(warnings.map(|it| at(Finding::new(Check::Build, Level::Warning, it), &[])))
                .collect()
        }
        Outcome::Invalid(Mismatch { path, problem }) => {
            let finding =
                Finding::new(Check::Build, Level::Error, problem.trim_start_matches([':', ' ']));
            declaration.map(|declaration| finding.about(declaration, path)).into_iter().collect()
        }
        Outcome::Failed(Failed { message, place, field }) => {
            let finding = Finding::new(Check::Build, Level::Error, message);
            vec![match (place, field) {
                (Some(_), _) => Finding { place: place.clone(), ..finding },
                (None, Some(field)) => at(finding, &["spec", field]),
                (None, None) => at(finding, &[]),
            }]
        }
        Outcome::NotChecked(why) => {
            vec![at(Finding::new(Check::Build, Level::NotChecked, why), &[])]
        }
    }
}
