//! Selects and orders the Kubernetes events of an instance.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;

use crate::api::KIND;

pub fn of(instance: &str) -> ListParams {
    ListParams::default()
        .fields(&format!("involvedObject.kind={KIND},involvedObject.name={instance}"))
}

/// Puts the oldest first.
pub fn sort(events: &mut [Event]) {
    // Timestamps have whole seconds. The name ends in the exact time, so it breaks ties.
    events.sort_by_key(|event| (last_seen(event), event.metadata.name.clone()));
}

pub fn last_seen(event: &Event) -> Option<Timestamp> {
    event.last_timestamp.as_ref().map(|time| time.0)
}
