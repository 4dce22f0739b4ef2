//! Checks a build's objects against the CuePolicies that select it. `cue` sees an object again only
//! when that object or the schema has changed.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use super::{
    MatchedPolicy, PolicyViolation, SchemaState,
    result::{FailedClosed, NotEvaluated, refused},
};
use crate::{
    api::Mode,
    object::Manifest,
    render::{Error, Renderer, Schema, Violation},
};

/// Holds what each schema has found in each object of the latest build, by the hashes of both.
#[derive(Default)]
pub struct ValidationCache(HashMap<blake3::Hash, ByObject>);

type ByObject = HashMap<blake3::Hash, Vec<Violation>>;

pub struct HashedManifest {
    manifest: Manifest,
    hash: blake3::Hash,
}

/// This walks the whole build, so it belongs off the runtime.
pub fn hashed(manifests: Vec<Manifest>) -> Vec<HashedManifest> {
    let with_hash = |manifest: Manifest| {
        let hash = blake3::hash(manifest.value().to_string().as_bytes());
        HashedManifest { manifest, hash }
    };
    manifests.into_iter().map(with_hash).collect()
}

pub async fn validate(
    renderer: &Renderer,
    policies: &[MatchedPolicy],
    objects: &[HashedManifest],
    cache: &mut ValidationCache,
    timeout: Duration,
) -> Result<Vec<PolicyViolation>, FailedClosed> {
    let mut previous = std::mem::take(cache);
    let mut all = Vec::new();
    let mut failed = None;
    for matched in policies {
        let policy = &matched.policy;
        let checked: Vec<_> =
            objects.iter().filter(|object| matched.checks(object.manifest.id())).collect();
        let found = match &policy.schema {
            _ if checked.is_empty() => continue,
            SchemaState::Loaded(schema) => {
                let before = previous.0.entry(schema.key).or_default();
                let known = cache.0.entry(schema.key).or_default();
                for object in &checked {
                    if let Some(violations) = before.remove(&object.hash) {
                        known.insert(object.hash, violations);
                    }
                }
                let found = check(renderer, schema, &checked, known, timeout).await;
                found.map_err(|error| NotEvaluated::Failed(error.to_string()))
            }
            SchemaState::Loading => Err(NotEvaluated::NotLoaded("it is being loaded".into())),
            SchemaState::Failed(message) => Err(NotEvaluated::NotLoaded(message.clone())),
        };
        let mode = policy.spec.mode;
        let of_policy = |violation| PolicyViolation {
            policy: Some(policy.name.clone()),
            mode,
            violation,
            origin: None,
        };
        match found {
            Ok(violations) => all.extend(violations.into_iter().map(Ok).map(of_policy)),
            Err(why) if mode >= Mode::Drop => {
                let first = FailedClosed { policy: policy.name.clone(), why, refused: [].into() };
                let unjudged = checked.iter().map(|object| object.manifest.id().clone());
                failed.get_or_insert(first).refused.extend(unjudged);
            }
            Err(why) => all.push(of_policy(Err(why))),
        }
    }
    let Some(mut failed) = failed else { return Ok(all) };
    failed.refused.extend(refused(&all).cloned());
    Err(failed)
}

/// Runs `cue` for the objects that `known` lacks, and adds them to it.
async fn check(
    renderer: &Renderer,
    schema: &Schema,
    objects: &[&HashedManifest],
    known: &mut ByObject,
    timeout: Duration,
) -> Result<Vec<Violation>, Error> {
    let unknown: Vec<_> =
        objects.iter().filter(|object| !known.contains_key(&object.hash)).collect();
    if !unknown.is_empty() {
        let manifests: Vec<_> = unknown.iter().map(|object| &object.manifest).collect();
        let mut by_id = BTreeMap::<_, Vec<_>>::new();
        for violation in renderer.check_schema(schema, &manifests, timeout).await? {
            by_id.entry(violation.id.clone()).or_default().push(violation);
        }
        for object in unknown {
            known.insert(object.hash, by_id.remove(object.manifest.id()).unwrap_or_default());
        }
    }
    Ok(objects.iter().filter_map(|object| known.get(&object.hash)).flatten().cloned().collect())
}
