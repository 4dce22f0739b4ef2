//! Dry-runs an apply in such a way that the fields of `spec.ignore` keep their live values.

use jsonptr::PointerBuf;
use serde_json::Value;

use super::{Existing, Inspector};
use crate::{
    apply::{
        desired::DesiredObject,
        ssa::ignore::{Counterpart, counterpart, put},
    },
    cluster::Error,
};

pub struct DryRun {
    /// The object would become this.
    pub applied: Value,
    /// The write must send the same. An object without ignored fields has nothing here.
    pub ignored: Option<IgnoredFields>,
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
    pub fn laid_over(&self, mut body: Value) -> Value {
        for (pointer, value) in &self.edits {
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
    Existing { kind, live, .. }: &Existing,
) -> Result<DryRun, Error> {
    let api = inspector.api;
    let declared = object.body();
    if object.ignored.is_empty() {
        let applied = api.dry_run_apply(kind, &object.id, &declared).await?;
        return Ok(DryRun { applied, ignored: None });
    }
    let mut differing = Vec::new();
    for pointer in &object.ignored {
        let now = counterpart(&declared, live, pointer);
        if now != Counterpart::InNewItem && now.value() != pointer.resolve(&declared).ok() {
            differing.push((pointer, now));
        }
    }
    let mut ignored = IgnoredFields::default();
    ignored.edits.extend(differing.iter().map(|(pointer, _)| ((*pointer).clone(), None)));
    let left_out = api.dry_run_apply(kind, &object.id, &ignored.laid_over(declared.clone())).await;

    // Adopting kubectl's fields makes us their only holder, so none of them would stay.
    let adopts_fields = inspector.adopt_fields(object, live).is_some();
    let outcome = left_out.as_ref().ok().filter(|_| !adopts_fields);
    differing.retain(|(pointer, now)| {
        outcome.is_none_or(|applied| counterpart(&declared, applied, pointer) != *now)
    });
    if differing.is_empty() {
        return Ok(DryRun { applied: left_out?, ignored: Some(ignored) });
    }
    let copied = differing.iter().map(|(pointer, now)| ((*pointer).clone(), now.value().cloned()));
    ignored.edits.extend(copied);
    let applied = api.dry_run_apply(kind, &object.id, &ignored.laid_over(declared)).await?;
    ignored.guard_with(live);
    Ok(DryRun { applied, ignored: Some(ignored) })
}
