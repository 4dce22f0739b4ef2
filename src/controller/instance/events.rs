//! Sends the events of one reconcile, each redacted and with the revision that it is about.

use std::sync::Arc;

use crate::{
    api::KIND,
    apply::ApplyEvent,
    controller::Context,
    instances::Instance,
    redact::Redactor,
    report::{Event, InvolvedObject, change_events, plan_event},
    source::Revision,
};

pub struct EventSender<'a> {
    /// These are all the secret values that the reconcile has met so far.
    pub secrets: Redactor,
    cx: &'a Context,
    revision: Option<Revision>,
    /// An applier's events are held back, so that many changes make one event.
    recorded: Vec<ApplyEvent>,
    /// These tell of a change to the status, and so wait until that is stored.
    deferred: Vec<Event>,
    /// The plan in this status has been announced.
    announced: Arc<Instance>,
    has_warned: bool,
    has_corrected: bool,
}

impl<'a> EventSender<'a> {
    pub fn new(cx: &'a Context, instance: &Arc<Instance>) -> Self {
        let secrets = Redactor::default();
        Self {
            secrets,
            cx,
            revision: None,
            recorded: Vec::new(),
            deferred: Vec::new(),
            announced: Arc::clone(instance),
            has_warned: false,
            has_corrected: false,
        }
    }

    pub fn set_revision(&mut self, revision: &Revision) {
        self.revision = Some(revision.clone());
    }

    /// Whether an applier has recorded a warning.
    pub fn has_warned(&self) -> bool {
        self.has_warned
    }

    /// Whether an applier has corrected drift.
    pub fn has_corrected(&self) -> bool {
        self.has_corrected
    }

    pub fn record(&mut self, instance: &Instance, event: ApplyEvent) {
        match event {
            ApplyEvent::DriftCorrected(_) => {
                self.has_corrected = true;
                self.cx.metrics.corrected(&instance.name);
            }
            ApplyEvent::Warning(..) => self.has_warned = true,
            ApplyEvent::Changed(_) => {}
        }
        self.recorded.push(event);
    }

    pub fn defer(&mut self, event: Event) {
        self.deferred.push(event);
    }

    /// Sends what has been held back. `stored` is the instance as the server has it now.
    pub fn send_recorded(&mut self, stored: &Arc<Instance>) {
        let mut events = std::mem::take(&mut self.deferred);
        events.extend(change_events(std::mem::take(&mut self.recorded)));
        events.extend(plan_event(&self.announced.status, &stored.status));
        self.announced = Arc::clone(stored);
        for event in events {
            self.send(stored, event);
        }
    }

    pub fn send(&self, instance: &Instance, mut event: Event) {
        event.message = self.secrets.redact(&event.message);
        let object = InvolvedObject {
            kind: KIND,
            namespace: &instance.name.namespace,
            metadata: &instance.metadata,
            revision: self.revision.as_ref(),
        };
        self.cx.recorder.send(&object, event);
    }
}
