//! Prints a difference as a unified diff of YAML, with every secret value masked on both sides.

use std::collections::BTreeSet;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::{
    api::{PlanAction, PlannedObject},
    apply::Difference,
    cli::{
        Result,
        releases::Objects,
        term::{self, BAD, BOLD, FAINT, GOOD, paint, plain},
    },
    object::ObjectId,
    redact::Redactor,
};

pub fn show(difference: Difference, secrets: &Redactor) -> Result<()> {
    let Difference { id, action, before, after } = difference;
    show_change(&id, &action.to_string(), [before, after], secrets)
}

/// Prints how two sets of manifests differ. `planned` tells what would be done with some of them.
pub fn show_objects(
    mut before: Objects,
    mut after: Objects,
    planned: &[PlannedObject],
    secrets: &Redactor,
) -> Result<()> {
    let ids: BTreeSet<_> = before.keys().chain(after.keys()).cloned().collect();
    for id in ids {
        let sides = [before.remove(&id), after.remove(&id)];
        let planned = planned.iter().find(|it| it.object == id.to_string()).map(|it| it.action);
        let action = match (&sides, planned) {
            ([before, after], _) if before == after => continue,
            (_, Some(PlanAction::Delete)) => "deleted",
            (_, Some(PlanAction::Replace)) => "recreated",
            (_, Some(PlanAction::Create)) => "created",
            ([None, _], Some(PlanAction::Change)) => {
                "configured: it exists already, and `flux-cue diff` shows what it would lose"
            }
            ([_, None], _) => "no longer declared",
            ([None, _], _) => "declared",
            _ => "configured",
        };
        show_change(&id, action, sides, secrets)?;
    }
    Ok(())
}

fn show_change(
    id: &ObjectId,
    action: &str,
    [mut before, mut after]: [Option<Value>; 2],
    secrets: &Redactor,
) -> Result<()> {
    for object in [&mut before, &mut after].into_iter().flatten() {
        tidy(object);
    }
    if id.kind.is_secret() {
        let old = before.clone().unwrap_or_default();
        let new = after.clone().unwrap_or_default();
        mask_data(before.as_mut(), &new, "before");
        mask_data(after.as_mut(), &old, "after");
    }
    if let Some(after) = &mut after {
        mask(before.as_mut(), after, secrets);
    }
    let yaml = |object: Option<Value>| object.as_ref().map_or(Ok(String::new()), term::yaml);
    let before = secrets.redact(&yaml(before)?);
    let after = yaml(after)?;
    term::show(&paint(BOLD, &format!("► {id} {action}")))?;
    for hunk in TextDiff::from_lines(&before, &after).unified_diff().iter_hunks() {
        term::show(&paint(FAINT, &hunk.header().to_string()))?;
        for change in hunk.iter_changes() {
            let line = format!("{}{}", change.tag(), change.value().trim_end_matches('\n'));
            term::show(&match change.tag() {
                ChangeTag::Delete => paint(BAD, &line),
                ChangeTag::Insert => paint(GOOD, &line),
                ChangeTag::Equal => plain(&line),
            })?;
        }
    }
    Ok(())
}

/// Leaves out what the server keeps for itself, and kubectl's copy, which holds a Secret's data.
fn tidy(object: &mut Value) {
    let server = ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];
    for (pointer, fields) in [
        ("", &["status"][..]),
        ("/metadata", &server),
        ("/metadata/annotations", &["kubectl.kubernetes.io/last-applied-configuration"]),
    ] {
        if let Some(map) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
            map.retain(|field, _| !fields.contains(&field.as_str()));
        }
    }
}

/// Masks a Secret's values. One that differs on the other side is marked, so that it shows as changed.
fn mask_data(secret: Option<&mut Value>, other: &Value, side: &str) {
    let data = secret.and_then(|secret| secret.get_mut("data")).and_then(Value::as_object_mut);
    for (key, value) in data.into_iter().flatten() {
        let is_changed = other["data"].get(key).is_some_and(|other| other != value);
        *value = if is_changed { format!("*** ({side})").into() } else { "***".into() };
    }
}

/// Items may have moved, so each is paired with the old one of its name. Words have no names, and
/// any that has gone from a list with a secret in it may be that secret's previous value.
fn mask_list(before: Option<&mut Vec<Value>>, after: &mut [Value], secrets: &Redactor) {
    let before = before.map(Vec::as_mut_slice).unwrap_or_default();
    let is_secret = |item: &Value| item.as_str().is_some_and(|text| secrets.redact(text) != text);
    if after.iter().any(is_secret) {
        let old_items = before.to_vec();
        for old in before.iter_mut().filter(|old| !after.contains(old)) {
            *old = "*** (before)".into();
        }
        for item in after {
            let is_new = !old_items.is_empty() && !old_items.contains(item);
            if is_new && is_secret(item) {
                *item = "*** (after)".into();
            } else {
                mask(None, item, secrets);
            }
        }
        return;
    }
    for (index, item) in after.iter_mut().enumerate() {
        let name = item.get("name");
        let named = before.iter().position(|old| name.is_some() && old.get("name") == name);
        mask(before.get_mut(named.unwrap_or(index)), item, secrets);
    }
}

/// Masks the secret values in any kind of object. Whatever was there before in the place of one is
/// most likely its previous value, and so is masked too.
fn mask(mut before: Option<&mut Value>, after: &mut Value, secrets: &Redactor) {
    match after {
        Value::Object(fields) => {
            for (key, field) in fields {
                mask(before.as_mut().and_then(|old| old.get_mut(key)), field, secrets);
            }
        }
        Value::Array(items) => {
            mask_list(before.and_then(Value::as_array_mut), items, secrets);
        }
        scalar => {
            let text = scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned);
            if secrets.redact(&text) != text {
                let is_changed = before.as_deref().is_some_and(|old| old != scalar);
                *scalar =
                    if is_changed { "*** (after)".into() } else { secrets.redact(&text).into() };
                if let Some(old) = before {
                    *old = if is_changed { "*** (before)".into() } else { scalar.clone() };
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_previous_value_of_a_secret_is_masked_wherever_it_was_in_its_list() {
        let mut secrets = Redactor::default();
        secrets.add(b"new-secret");
        let variable = |name: &str, value: &str| json!({"name": name, "value": value});
        let object = |env: Value, args: Value| json!({"env": env, "args": args});
        let mut before = object(json!([variable("T", "old-secret")]), json!(["-t", "old-secret"]));
        let mut after = object(
            json!([variable("A", "1"), variable("T", "new-secret")]),
            json!(["-v", "-t", "new-secret"]),
        );
        mask(Some(&mut before), &mut after, &secrets);
        assert_eq!(
            before,
            object(json!([variable("T", "*** (before)")]), json!(["-t", "*** (before)"]))
        );
        let env = json!([variable("A", "1"), variable("T", "*** (after)")]);
        assert_eq!(after, object(env, json!(["-v", "-t", "*** (after)"])));
    }
}
