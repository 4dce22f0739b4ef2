//! Compares a repository with itself at a Git ref, instance by instance.
//!
//! An instance that is missing from one side only because something there could not be built is
//! never shown as added or removed.

mod actions;
mod side;

use std::collections::BTreeSet;

use self::side::Side;
use super::{
    InstanceId, Outcome, Repository, Reviewed,
    check::{as_applied, is_meant_as_ours},
    outcome::Failed,
};
use crate::{
    api::KIND,
    cli::{
        Result,
        changes::{Action, Change, InstanceChanges, State},
        input::{field, is_ours},
    },
    object::{GROUP, ObjectId},
    redact::Redactor,
};

/// One instance, on each side that has it.
#[derive(Clone, Copy)]
struct Pair<'a> {
    id: &'a InstanceId,
    before: Option<&'a Reviewed>,
    after: Option<&'a Reviewed>,
}

/// Returns the instances that differ, and those that could not be compared.
pub fn all(base: &Repository, head: &Repository) -> Result<Vec<InstanceChanges>> {
    let sides = [Side::new(base), Side::new(head)];
    let mut all = Vec::new();
    for pair in pairs(base, head) {
        let mut secrets = Redactor::default();
        for (repository, reviewed) in [(base, pair.before), (head, pair.after)] {
            secrets.extend(
                &reviewed.map(|it| repository.secrets_of(&it.candidate.id)).unwrap_or_default(),
            );
        }
        let mut objects = Vec::new();
        let (state, mut notes) = if let Some((state, why)) = obstacle(pair, base, head) {
            (state, vec![secrets.redact(&why)])
        } else {
            for planned in actions::of(pair, &sides) {
                // An object that moves may hold a secret that only its former instance knew of.
                let mut secrets = secrets.clone();
                secrets.extend(&planned.former.map(|id| base.secrets_of(id)).unwrap_or_default());
                objects.push(Change::new(
                    planned.id,
                    planned.action,
                    planned.detail,
                    planned.sides,
                    &secrets,
                )?);
            }
            let state = match pair {
                Pair { before: None, .. } => State::Added,
                Pair { after: None, .. } => State::Removed,
                _ => State::Changed,
            };
            (state, Vec::new())
        };
        if notes.is_empty() && !objects.is_empty() {
            notes.extend(holds(pair).iter().map(|note| secrets.redact(note)));
        }
        if pair.after.is_some() || notes.is_empty() {
            objects.extend(own_manifest(pair, &secrets)?);
        }
        objects.sort_by_key(|change| change.action);
        if state != State::Changed || !objects.is_empty() {
            let (instance, cluster) = (pair.id.name.to_string(), pair.id.cluster.to_string());
            all.push(InstanceChanges { instance, cluster, state, notes, objects });
        }
    }
    Ok(all)
}

/// An instance that has moved into or out of a cluster's folder is still the same.
fn pairs<'a>(base: &'a Repository, head: &'a Repository) -> Vec<Pair<'a>> {
    let unpaired = base.instances.iter().filter(|it| head.get(&it.candidate.id).is_none());
    let unpaired: Vec<_> = unpaired.collect();
    let mut paired = BTreeSet::new();
    let mut pairs = Vec::new();
    for after in &head.instances {
        let id = &after.candidate.id;
        let is_alike = |it: &&Reviewed| {
            it.candidate.id.name == id.name && it.candidate.id.cluster.may_be(&id.cluster)
        };
        let before = base.get(id).or_else(|| unpaired.iter().copied().find(is_alike));
        paired.extend(before.map(|before| &before.candidate.id));
        pairs.push(Pair { id, before, after: Some(after) });
    }
    let removed = unpaired.into_iter().filter(|it| paired.insert(&it.candidate.id));
    pairs.extend(removed.map(|it| Pair { id: &it.candidate.id, before: Some(it), after: None }));
    pairs.sort_by_key(|pair| pair.id);
    pairs
}

/// Says why the objects of the two sides cannot be compared, if they cannot.
fn obstacle(pair: Pair, base: &Repository, head: &Repository) -> Option<(State, String)> {
    if let Some(after) = pair.after
        && let Some(why) = why_not_built(&after.outcome)
    {
        return Some((
            if after.outcome.is_failure() { State::Failed } else { State::NotCompared },
            why,
        ));
    }
    let unbuilt_ancestor = |reviewed: &Reviewed, other_side: &Repository| {
        let mut ancestors = reviewed.candidate.ancestors.iter().filter_map(|id| other_side.get(id));
        ancestors.find(|it| it.outcome.built().is_none()).map(|it| it.candidate.id.name.clone())
    };
    let why = match (pair.before, pair.after) {
        (Some(before), _) if before.outcome.built().is_none() => {
            let why = why_not_built(&before.outcome)?;
            let state = if pair.after.is_none() { "it is removed, and " } else { "" };
            format!("{state}it cannot be built at the base: {why}")
        }
        (Some(_), None) if mistake_in_files(head).is_some() => {
            "a file that cannot be read may still declare it".to_owned()
        }
        (Some(before), None) => {
            format!("{}, which declared it, cannot be built", unbuilt_ancestor(before, head)?)
        }
        (None, Some(after)) => {
            format!(
                "{}, which declares it, cannot be built at the base",
                unbuilt_ancestor(after, base)?
            )
        }
        _ => return None,
    };
    Some((State::NotCompared, why))
}

/// Names a file that was meant to hold an instance, and from which none could be taken.
pub fn mistake_in_files(repository: &Repository) -> Option<String> {
    let unreadable = repository.unreadable.iter().find(|file| !file.is_template);
    unreadable.map(|file| file.message.clone()).or_else(|| {
        let mut ours = repository.in_files.iter().filter(|it| is_meant_as_ours(it));
        let misspelt =
            ours.find(|it| !is_ours(&it.object, KIND) && !it.object["spec"]["interval"].is_null())?;
        Some(format!("{}: this is no CueInstance; check its apiVersion and kind", misspelt.origin))
    })
}

fn why_not_built(outcome: &Outcome) -> Option<String> {
    match outcome {
        Outcome::Built(_) => None,
        Outcome::Invalid(mismatch) => Some(field(&mismatch.path) + &mismatch.problem),
        Outcome::Failed(Failed { message, .. }) | Outcome::NotChecked(message) => {
            Some(message.clone())
        }
    }
}

/// Says what keeps the instance from making its changes at once.
fn holds(pair: Pair) -> Vec<String> {
    let Some(built) = pair.after.and_then(|after| after.outcome.built()) else { return Vec::new() };
    let spec = &built.context.spec;
    let gates =
        built.compiled.closed_gates.iter().map(|gate| format!("nothing changes while {gate}"));
    let suspended =
        spec.suspend.then(|| "nothing changes while the instance is suspended".to_owned());
    gates.chain(suspended).collect()
}

/// Returns the change to the CueInstance itself, unless it shows among the objects of its parent.
fn own_manifest(pair: Pair, secrets: &Redactor) -> Result<Option<Change>> {
    let sides = [pair.before, pair.after].map(|side| side?.candidate.declaration.as_ref());
    let id = ObjectId::new(GROUP, KIND, &pair.id.name.namespace, &pair.id.name.name);
    let objects = sides.map(|side| side.map(|declaration| as_applied(&id, declaration)));
    let action = match &objects {
        _ if sides.iter().flatten().any(|declaration| declaration.build.is_some()) => {
            return Ok(None);
        }
        [before, after] if before == after => return Ok(None),
        [None, _] => Action::Created,
        [_, None] => Action::Pruned,
        _ => Action::Changed,
    };
    Change::new(&id, action, None, objects, secrets).map(Some)
}
