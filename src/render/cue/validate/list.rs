//! Validates the list of all objects against one schema, for rules across objects.

use super::{Validator, Violation};
use crate::{
    object::{Manifest, ObjectId},
    render::{
        Error,
        cue::diagnostics::{Category, Diagnostic, label},
    },
};

/// What a schema for the list of all objects needs besides them.
#[derive(Clone, Copy)]
pub struct Whole<'a> {
    /// What concerns no one object is a violation of this instance.
    pub instance: &'a ObjectId,
    /// These are not judged, though the schema can read them.
    pub skipped: &'a [ObjectId],
}

impl<'a> Whole<'a> {
    pub fn of(instance: &'a ObjectId) -> Self {
        Self { instance, skipped: &[] }
    }
}

impl Validator {
    /// `cue` may stop at the first errors, so a list that fails can have more violations than these.
    pub(super) async fn check_list(
        &self,
        subjects: &[&Manifest],
        Whole { instance, skipped }: Whole<'_>,
    ) -> Result<Vec<Violation>, Error> {
        let values: Vec<_> = subjects.iter().map(|manifest| manifest.value()).collect();
        let judged = subjects.iter().enumerate().filter(|(_, it)| !skipped.contains(it.id()));
        let (indexes, judged): (Vec<_>, Vec<&Manifest>) = judged.unzip();
        // A schema that read the very list which it constrains would run into cycles.
        let list = if skipped.is_empty() {
            "_zzObjects".to_owned()
        } else {
            format!("[for i in {indexes:?} {{_zzObjects[i]}}]")
        };
        let unified = format!("{{#objects: _zzObjects, {list}}} & _zzGiven");
        let expressions = [
            format!("_zzMarshal({unified}) != _|_"),
            // This one shows a fault in the schema, even when there is no object.
            format!("{{\"{}\": [{{}}] & _zzGiven}}", label(0)),
        ];
        let output = self.eval(&values, &expressions).await?;
        match output.values.first().and_then(serde_json::Value::as_bool) {
            Some(true) => return Ok(Vec::new()),
            Some(false) => {}
            None => return Err(self.unusable(&output.diagnostics).into()),
        }
        let output = self.eval(&values, &[format!("{{\"{}\": {unified}}}", label(0))]).await?;
        let mut violations: Vec<_> =
            output.diagnostics.iter().filter_map(|it| violation(it, &judged, instance)).collect();
        violations.dedup();
        match violations.is_empty() {
            true if output.diagnostics.is_empty() => Ok(vec![self.without_reason(instance)]),
            true => Err(self.unusable(&output.diagnostics).into()),
            false => Ok(violations),
        }
    }
}

fn violation(
    diagnostic: &Diagnostic,
    subjects: &[&Manifest],
    whole: &ObjectId,
) -> Option<Violation> {
    let labeled = diagnostic.labeled().filter(|_| !diagnostic.is(Category::EmptyDisjunction))?;
    let path = labeled.path.trim_start_matches('.');
    let (index, field) = path.split_once('.').unwrap_or((path, ""));
    let (id, field, reason) = match index.parse().ok().and_then(|it: usize| subjects.get(it)) {
        Some(manifest) => (manifest.id(), field, labeled.message.to_owned()),
        None => (whole, path, labeled.message_without_list()),
    };
    Some(Violation {
        id: id.clone(),
        field: field.to_owned(),
        reason: reason.trim().to_owned(),
        position: diagnostic.positions.first().cloned(),
    })
}
