//! Decides what the controller would do to each object of an instance, in a cluster that is in step
//! with the base.

use serde_json::Value;

use super::{
    Pair,
    side::{Declared, Side},
};
use crate::{
    api::{DeletionPolicy, KIND, Spec},
    apply::decide::force::{self, Belongs, Force, ForceDecision, Replaced, Replacement},
    cli::{
        changes::Action,
        review::{InstanceId, Reviewed, check::as_applied},
    },
    object::{GROUP, ObjectDirective, ObjectId, defined_by, is_protected},
    openapi::changed_immutable,
};

pub struct Planned<'a> {
    pub id: &'a ObjectId,
    pub action: Action,
    pub detail: Option<String>,
    pub sides: [Option<Value>; 2],
    /// This instance declared the object at the base.
    pub former: Option<&'a InstanceId>,
}

pub(super) fn of<'a>(pair: Pair<'a>, sides @ [base, head]: &'a [Side<'a>; 2]) -> Vec<Planned<'a>> {
    let mut all = Vec::new();
    if let Some(spec) = pair.after.and_then(spec_of) {
        all.extend(head.of(pair.id).filter_map(|(id, new)| applied(id, new, spec, pair, sides)));
    }
    let listed = pair.before.into_iter().flat_map(|before| base.of(&before.candidate.id));
    // An object that another instance declares shows there, if it changes at all.
    for (id, old) in listed.filter(|(id, old)| head.find(id, &old.target).next().is_none()) {
        let (action, detail, before) = match why_kept(id, old, pair, sides) {
            Some(why) => (Action::Orphaned, Some(format!("since {why}")), None),
            None => (Action::Pruned, None, Some(as_applied(id, old.declaration))),
        };
        all.push(Planned { id, action, detail, sides: [before, None], former: None });
    }
    all
}

fn spec_of(reviewed: &Reviewed) -> Option<&Spec> {
    Some(&reviewed.outcome.built()?.context.spec)
}

/// Returns what applying a declared object does, if anything.
fn applied<'a>(
    id: &'a ObjectId,
    new: &Declared,
    spec: &Spec,
    pair: Pair,
    [base, head]: &'a [Side<'a>; 2],
) -> Option<Planned<'a>> {
    let after = as_applied(id, new.declaration);
    let is_marked = |mark: ObjectDirective| mark.is_set_on(&after, spec.marks());
    if is_marked(ObjectDirective::Ignored) {
        return None;
    }
    let is_own = |old: &Declared| pair.before.is_some_and(|it| it.candidate.id == *old.instance);
    let Some(old) =
        base.find(id, &new.target).max_by_key(|it| (is_own(it), it.target == new.target))
    else {
        return Some(Planned {
            id,
            action: Action::Created,
            detail: None,
            sides: [None, Some(after)],
            former: None,
        });
    };
    let has_moved =
        !is_own(old) && head.find(id, &new.target).all(|it| it.instance != old.instance);
    let from = has_moved.then(|| format!("from CueInstance {}", old.instance.name));
    let before = if is_marked(ObjectDirective::IfNotPresent) {
        after.clone()
    } else {
        as_applied(id, old.declaration)
    };
    let (action, detail) = match changed_immutable(&id.kind, &before, &after) {
        Some(field) => {
            let by_spec = if spec.force { Force::BySpec } else { Force::Off };
            let force = if is_marked(ObjectDirective::Force) { Force::ByObject } else { by_spec };
            let (action, cure) =
                recreation(id, force, is_protected(&before) || is_protected(&after));
            let from = from.map(|from| format!("; it moves here {from}")).unwrap_or_default();
            (action, Some(format!("since {field} is immutable{cure}{from}")))
        }
        None if has_moved => (Action::Moved, from),
        None if before == after => return None,
        None => (Action::Changed, None),
    };
    Some(Planned {
        id,
        action,
        detail,
        sides: [Some(before), Some(after)],
        former: Some(old.instance),
    })
}

/// Returns what becomes of an object that cannot be changed in place, with the cure for a refusal.
fn recreation(id: &ObjectId, force: Force, is_protected: bool) -> (Action, &'static str) {
    let old = Replaced {
        kind: &id.kind,
        belongs: Belongs::ToUsAlone,
        is_protected,
        is_as_applied: false,
    };
    match force::force(force, Replacement::Valid, old) {
        ForceDecision::Recreate => (Action::Recreated, ""),
        ForceDecision::NotForced => (Action::Refused, "; to have it recreated, set spec.force"),
        _ => (
            Action::Refused,
            "; only its own annotation cue.contrib.flux.io/force: enabled has it recreated",
        ),
    }
}

/// Says why an object that no instance declares any more stays in the cluster, if it does.
fn why_kept(
    id: &ObjectId,
    old: &Declared,
    pair: Pair,
    sides @ [base, head]: &[Side; 2],
) -> Option<String> {
    let object = &old.declaration.object;
    if is_protected(object) {
        return Some("it opts out of pruning".into());
    }
    match pair.after.and_then(spec_of) {
        Some(spec) if !spec.prune => return Some("spec.prune is off".into()),
        Some(spec) if !pair.id.target(spec).may_be(&old.target) => {
            return Some("the instance now applies to another cluster".into());
        }
        Some(_) => {}
        None => {
            if let Some(why) = why_not_torn_down(pair.before?, sides) {
                return Some(why);
            }
        }
    }
    let defined = defined_by(&id.kind, object);
    if !id.kind.is_namespace() && defined.is_none() {
        return None;
    }
    let holds = |inner: &ObjectId| {
        defined.as_ref().map_or(inner.namespace == id.name, |it| *it == inner.kind)
    };
    let declared = head.in_cluster(&old.target);
    let protected =
        base.in_cluster(&old.target).filter(|(_, it)| is_protected(&it.declaration.object));
    declared
        .chain(protected)
        .find(|(inner, _)| holds(inner))
        .map(|(inner, _)| format!("it holds {inner}"))
}

/// Says why the objects of an instance that is no longer declared stay, if they do.
fn why_not_torn_down(removed: &Reviewed, sides @ [base, head]: &[Side; 2]) -> Option<String> {
    if spec_of(removed)?.on_deletion() == DeletionPolicy::Orphan {
        return Some("the instance leaves its objects when it is deleted".into());
    }
    let InstanceId { cluster, name } = &removed.candidate.id;
    let parent = removed.candidate.ancestors.last()?;
    let id = ObjectId::new(GROUP, KIND, &name.namespace, &name.name);
    let pair = Pair {
        id: parent,
        before: base.repository.get(parent),
        after: head.repository.get(parent),
    };
    why_kept(&id, base.find(&id, cluster).next()?, pair, sides)
        .map(|_| "the instance itself stays".into())
}
