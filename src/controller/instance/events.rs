//! Sends the events of one reconcile, each redacted and with the revision that it is about.

use crate::{
    api::KIND,
    apply::ApplyEvent,
    controller::Context,
    instances::Instance,
    redact::Redactor,
    report::{Event, InvolvedObject, change_events},
    source::Revision,
};

pub struct EventSender<'a> {
    /// These are all the secret values that the reconcile has met so far.
    pub secrets: Redactor,
    cx: &'a Context,
    revision: Option<Revision>,
    /// An applier's events are held back, so that many changes make one event.
    recorded: Vec<ApplyEvent>,
    has_warned: bool,
    has_corrected: bool,
}

impl<'a> EventSender<'a> {
    pub fn new(cx: &'a Context) -> Self {
        let secrets = Redactor::default();
        Self {
            secrets,
            cx,
            revision: None,
            recorded: Vec::new(),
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

    pub fn send_recorded(&mut self, instance: &Instance) {
        for event in change_events(std::mem::take(&mut self.recorded)) {
            self.send(instance, event);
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
