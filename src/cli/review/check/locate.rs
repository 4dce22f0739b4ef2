//! Finds the line that each finding is about. For objects from CUE that takes a run of `cue`, so all
//! the findings of one build are asked about together.

use std::{collections::HashMap, sync::Arc};

use super::finding::{Finding, Subject};
use crate::{
    cli::{
        builder::Builder,
        review::{Place, declaration::BuildContext, parallelism},
    },
    render::{self, Blame, Field},
    runtime::concurrently,
};

/// A field may get its value from the spec of its instance, which another build may declare in turn.
/// So this goes on until it has reached a file.
pub async fn all(findings: &mut [Finding], builder: &Builder<'_>) {
    while findings.iter().any(|finding| finding.subject.is_some()) {
        let mut by_build = HashMap::<_, (Arc<BuildContext>, Vec<_>)>::new();
        for finding in findings.iter_mut() {
            let Some(subject) = finding.subject.take() else { continue };
            let declaration = &subject.declaration;
            let blame = subject.field().blame_in_files(declaration.directory());
            if let (Some(Blame::Spec(field)), Some(build)) = (&blame, &declaration.build) {
                finding.subject = build.instance.as_ref().map(|it| Subject::in_spec(it, field));
            } else if let Some(place) =
                blame.and_then(|it| Place::blamed(declaration.directory(), &it))
            {
                finding.place = Some(place);
            } else if let Some(build) = &declaration.build {
                let entry = by_build.entry(Arc::as_ptr(build).addr());
                entry.or_insert((Arc::clone(build), Vec::new())).1.push((finding, subject));
            }
        }
        let builds = by_build.into_values().map(async |(build, findings)| {
            in_build(&build, findings, builder).await;
        });
        concurrently(parallelism(), builds).await;
    }
}

async fn in_build(
    build: &BuildContext,
    findings: Vec<(&mut Finding, Subject)>,
    builder: &Builder<'_>,
) {
    let BuildContext { directory, instance, tree, spec, inputs, cue, .. } = build;
    let mut blames = Vec::new();
    if let Some(cue) = cue {
        let fields: Vec<_> = findings.iter().map(|(_, subject)| subject.field()).collect();
        let timeout = builder.global.timeout;
        let request =
            render::Request { tree: Arc::clone(tree), spec, inputs, timeout, may_batch: None };
        blames = builder.renderer.blame_in_cue(&request, cue, &fields).await;
    }
    blames.resize(findings.len(), None);
    for ((finding, _), blame) in findings.into_iter().zip(blames) {
        finding.place =
            blame.as_ref().and_then(|it| Place::blamed(directory, it)).or(finding.place.take());
        finding.subject = instance.as_ref().and_then(|instance| match blame {
            Some(Blame::Spec(field)) => Some(Subject::in_spec(instance, field)),
            _ if finding.place.is_some() => None,
            _ => {
                Some(Subject { declaration: Arc::clone(instance), path: Vec::new(), is_key: false })
            }
        });
    }
}

impl Subject {
    fn field(&self) -> Field<'_> {
        let Self { declaration, path, is_key } = self;
        Field { object: &declaration.object, origin: &declaration.origin, path, is_key: *is_key }
    }
}
