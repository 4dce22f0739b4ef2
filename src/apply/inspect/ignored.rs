//! Dry-runs an apply in such a way that the fields of `spec.ignore` keep their live values.

use jsonptr::PointerBuf;
use serde_json::Value;

use super::{Existing, Inspector, Repair};
use crate::{
    apply::{
        desired::DesiredObject,
        ssa::ignore::{Counterpart, counterpart, put},
    },
    cluster::Error,
    object::{OWNER_NAME, OWNER_NAMESPACE},
};

pub struct DryRun {
    /// The object would become this.
    pub applied: Value,
    /// The write must send the same. An object without ignored fields has nothing here.
    pub ignored: Option<IgnoredFields>,
    /// The apply passes only after this.
    pub repair: Option<Repair>,
}

/// Says how the body that is sent differs from the declared one.
#[derive(Clone, Default)]
pub struct IgnoredFields {
    /// In this order, the field at each pointer gets the value, or else is left out.
    edits: Vec<(PointerBuf, Option<Value>)>,
    /// Values that were copied from the live object must still be its values when they are written.
    resource_version: Option<Value>,
}

impl IgnoredFields {
    /// Sends each ignored field with its live value, which is right whoever else holds it.
    pub(super) fn copied(object: &DesiredObject, declared: &Value, live: &Value) -> Option<Self> {
        let differing = differing(object, declared, live).into_iter();
        let edits = differing.map(|(pointer, now)| (pointer.clone(), now.value().cloned()));
        let copied = Self { edits: edits.collect(), resource_version: None };
        (!object.ignored.is_empty()).then_some(copied)
    }

    pub fn laid_over(&self, mut body: Value) -> Value {
        let owner = [OWNER_NAME, OWNER_NAMESPACE].map(|label| {
            (
                PointerBuf::from_tokens(["metadata", "labels", label]),
                body["metadata"]["labels"].get(label).cloned(),
            )
        });
        // The owner labels go last, since a rule may cover them, and a prune needs them.
        for (pointer, value) in self.edits.iter().chain(&owner) {
            put(&mut body, pointer, value.as_ref());
        }
        if let Some(version) = &self.resource_version {
            body["metadata"]["resourceVersion"] = version.clone();
        }
        body
    }

    /// Makes the write fail unless the object is still this one.
    pub fn guard_with(&mut self, live: &Value) {
        self.resource_version = Some(live["metadata"]["resourceVersion"].clone());
    }
}

/// Leaving a field out is best, since that gives it up. But it resets the field unless another
/// manager holds it too, and then the live value is sent instead.
pub(super) async fn dry_run(
    inspector: &Inspector<'_>,
    object: &DesiredObject,
    existing @ Existing { kind, live, .. }: &Existing,
) -> Result<DryRun, Error> {
    let api = inspector.api;
    let declared = object.body();
    if object.ignored.is_empty() {
        let applied = api.dry_run_apply(kind, &object.id, &declared).await?;
        return Ok(DryRun { applied, ignored: None, repair: None });
    }
    let mut differing = differing(object, &declared, live);
    let mut ignored = IgnoredFields::default();
    ignored.edits.extend(differing.iter().map(|(pointer, _)| ((*pointer).clone(), None)));
    let left_out = api.dry_run_apply(kind, &object.id, &ignored.laid_over(declared.clone())).await;

    // Adopting kubectl's fields makes us their only holder, so none of them would stay.
    let adopts_fields = existing.adoption(object).is_some();
    let outcome = left_out.as_ref().ok().filter(|_| !adopts_fields);
    differing.retain(|(pointer, now)| {
        outcome.is_none_or(|applied| counterpart(&declared, applied, pointer) != *now)
    });
    if differing.is_empty() {
        return Ok(DryRun { applied: left_out?, ignored: Some(ignored), repair: None });
    }
    let copied = differing.iter().map(|(pointer, now)| ((*pointer).clone(), now.value().cloned()));
    ignored.edits.extend(copied);
    let applied = api.dry_run_apply(kind, &object.id, &ignored.laid_over(declared)).await?;
    ignored.guard_with(live);
    Ok(DryRun { applied, ignored: Some(ignored), repair: None })
}

/// Returns the ignored fields whose live value is not the declared one.
fn differing<'a>(
    object: &'a DesiredObject,
    declared: &Value,
    live: &'a Value,
) -> Vec<(&'a PointerBuf, Counterpart<'a>)> {
    let all = object.ignored.iter().map(|pointer| (pointer, counterpart(declared, live, pointer)));
    all.filter(|(pointer, now)| {
        *now != Counterpart::InNewItem && now.value() != pointer.resolve(declared).ok()
    })
    .collect()
}
