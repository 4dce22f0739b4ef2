//! One commit may move an instance's folder and change its spec, or remove both. The instance sees
//! the commit before its parent has applied it, and the failure in between is no cause for alarm.

use super::{conclude::Progress, supervisor::InstanceSupervisor};
use crate::{
    failure::Failure,
    instances::{Instance, may_yet_change},
    report::Reached,
};

/// Makes a failure to build quiet while the parent may cure it, and has it tried again after that.
pub fn quiet_until_it_has_applied(
    supervisor: &InstanceSupervisor<'_>,
    failure: Failure,
    progress: &mut Progress,
) -> Failure {
    let store = &supervisor.cx.instances;
    let instance = supervisor.instance;
    let (Reached::Source(revision), Some(parent)) = (&progress.reached, instance.labelled_owner())
    else {
        return failure;
    };
    let (id, source, revision) = (instance.id(), instance.source(), revision.revision.clone());
    let may_cure = move |parent: &Instance| {
        parent.id() != id
            && parent.source() == source
            && parent.entry(&id).is_some()
            && may_yet_change(parent, &id, &revision)
    };
    if !store.get(&parent).is_some_and(|parent| may_cure(&parent)) {
        return failure;
    }
    progress.triggers.push(store.until(&parent, move |now| !now.is_some_and(&may_cure)));
    Failure { quiet: true, ..failure }
}
