//! Validates a build against the policies that select it.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use super::{MatchedPolicy, PolicyViolation, select::namespace_of};
use crate::{
    api::Mode,
    object::Manifest,
    render::{Error, Renderer, Schema, Violation},
};

/// Each schema's verdicts, by the hash of the object.
#[derive(Default)]
pub struct ValidationCache(HashMap<blake3::Hash, HashMap<blake3::Hash, Vec<Violation>>>);

/// Runs `cue` only for objects that `verdicts` lacks, and leaves it with the current ones.
/// The error is from a policy that blocks, and has given no verdict.
pub async fn enforce(
    renderer: &Renderer,
    selection: &[MatchedPolicy],
    manifests: &[Manifest],
    verdicts: &mut ValidationCache,
    timeout: Duration,
) -> Result<Vec<PolicyViolation>, String> {
    let (mut old, mut breaches) = (std::mem::take(verdicts), Vec::new());
    let hashes: Vec<_> = manifests
        .iter()
        .map(|manifest| blake3::hash(manifest.value().to_string().as_bytes()))
        .collect();
    for MatchedPolicy { policy, namespaces } in selection {
        let is_subject = |(manifest, _): &(&Manifest, _)| {
            policy.spec.covers(&manifest.id().kind)
                && namespaces.as_ref().is_none_or(|some| some.contains(namespace_of(manifest.id())))
        };
        let subjects: Vec<_> =
            manifests.iter().zip(hashes.iter().copied()).filter(is_subject).collect();
        let found = match &policy.schema {
            _ if subjects.is_empty() => Ok(Vec::new()),
            Ok(schema) => {
                let (old, new) = (
                    old.0.entry(schema.key).or_default(),
                    verdicts.0.entry(schema.key).or_default(),
                );
                new.extend(subjects.iter().filter_map(|(_, hash)| old.remove_entry(hash)));
                let found = apply_schema(renderer, schema, &subjects, new, timeout).await;
                found.map_err(|error| format!("gave no verdict: {error}"))
            }
            Err(problem) => Err(format!("cannot be loaded: {problem}")),
        };
        let breach = |violation| PolicyViolation {
            policy: Some(policy.name.clone()),
            mode: policy.spec.mode,
            violation,
        };
        match found {
            Ok(violations) => breaches.extend(violations.into_iter().map(Ok).map(breach)),
            Err(problem) if policy.spec.mode >= Mode::Drop => {
                return Err(format!(
                    "nothing is applied, because CuePolicy {} {problem}",
                    policy.name
                ));
            }
            Err(problem) => breaches.push(breach(Err(problem))),
        }
    }
    Ok(breaches)
}

async fn apply_schema(
    renderer: &Renderer,
    schema: &Schema,
    subjects: &[(&Manifest, blake3::Hash)],
    known: &mut HashMap<blake3::Hash, Vec<Violation>>,
    timeout: Duration,
) -> Result<Vec<Violation>, Error> {
    let unknown: Vec<_> = subjects.iter().filter(|(_, hash)| !known.contains_key(hash)).collect();
    if !unknown.is_empty() {
        let manifests: Vec<_> = unknown.iter().map(|(manifest, _)| *manifest).collect();
        let mut by_id = BTreeMap::<_, Vec<_>>::new();
        for violation in renderer.check_schema(schema, &manifests, timeout).await? {
            by_id.entry(violation.id.clone()).or_default().push(violation);
        }
        for (manifest, hash) in unknown {
            known.insert(*hash, by_id.remove(manifest.id()).unwrap_or_default());
        }
    }
    Ok(subjects.iter().filter_map(|(_, hash)| known.get(hash)).flatten().cloned().collect())
}
