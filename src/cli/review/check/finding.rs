//! One thing that a review has to say.

use std::sync::Arc;

use serde::Serialize;

use crate::{
    api::Mode,
    cli::{
        input::field,
        review::{InstanceId, Place, declaration::Declaration},
    },
    object::ObjectId,
    redact::Redactor,
};

#[derive(Clone)]
pub struct Finding {
    pub check: Check,
    pub level: Level,
    pub instance: Option<InstanceId>,
    pub object: Option<ObjectId>,
    /// The object's origin: a file and line, or a CUE path.
    pub source: Option<String>,
    pub field: String,
    pub message: String,
    /// The user would edit this line.
    pub place: Option<Place>,
    pub rule: Option<Rule>,
    /// If this field can be located, its line replaces `place`.
    pub(super) subject: Option<Subject>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Check {
    /// Reading a file or a spec, building an instance, or evaluating a policy.
    Build,
    Gate,
    Policy,
    Schema,
    Ownership,
    Dependency,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Level {
    Error,
    Warning,
    NotChecked,
    Note,
}

/// The rule of a policy that an object violates.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    /// The name of the CuePolicy, or `None` for the instance's own `spec.validate`.
    pub policy: Option<String>,
    pub position: Option<String>,
    pub mode: Mode,
    /// The object is exempt from the rule for this reason.
    pub exemption: Option<String>,
}

#[derive(Clone)]
pub(super) struct Subject {
    pub declaration: Arc<Declaration>,
    pub path: Vec<String>,
    pub is_key: bool,
}

impl Subject {
    /// `field` is one of a CueInstance's. A Kustomization has those of `kustomize` in its spec itself.
    pub fn in_spec(declaration: &Arc<Declaration>, field: &str) -> Self {
        let field = if declaration.id.kind.is_instance() {
            field
        } else {
            field.trim_start_matches("kustomize")
        };
        Self {
            declaration: Arc::clone(declaration),
            path: steps(&format!("spec.{field}")),
            is_key: false,
        }
    }
}

impl Finding {
    pub(super) fn new(check: Check, level: Level, message: impl Into<String>) -> Self {
        Self {
            check,
            level,
            instance: None,
            object: None,
            source: None,
            field: String::new(),
            message: message.into(),
            place: None,
            rule: None,
            subject: None,
        }
    }

    pub(super) fn of(self, instance: &InstanceId) -> Self {
        Self { instance: Some(instance.clone()), ..self }
    }

    /// Names the object and its field, and points at them.
    pub(super) fn about(self, declaration: &Arc<Declaration>, path: &[impl ToString]) -> Self {
        let path: Vec<_> = path.iter().map(ToString::to_string).collect();
        Self {
            object: Some(declaration.id.clone()),
            source: Some(declaration.origin.to_string()),
            field: field(&path),
            ..self.pointing_at(Some(declaration), &path)
        }
    }

    /// Points at a field that the message names by itself.
    pub(super) fn pointing_at(self, at: Option<&Arc<Declaration>>, path: &[impl ToString]) -> Self {
        let path = path.iter().map(ToString::to_string).collect();
        let subject = at.cloned().map(|declaration| Subject { declaration, path, is_key: false });
        Self { subject, ..self }
    }

    /// Whether something could not be read, built or evaluated, so that the review has a gap.
    pub fn is_build_error(&self) -> bool {
        (self.check, self.level) == (Check::Build, Level::Error)
    }

    pub(super) fn redact(&mut self, secrets: &Redactor) {
        self.field = secrets.redact(&self.field);
        self.message = secrets.redact(&self.message);
    }

    /// What concerns no one instance comes last.
    pub(super) fn order(&self) -> impl Ord {
        let Self { instance, level, place, object, field, message, rule, .. } = self;
        (instance.is_none(), instance, level, place, object, field, message, rule)
    }
}

/// Splits a path such as `metadata.labels."app.kubernetes.io/name"` or `ports.0`.
pub(super) fn steps(path: &str) -> Vec<String> {
    let parts = path.split('"').enumerate().flat_map(|(index, part)| {
        let is_quoted = index % 2 == 1;
        part.split(move |character| !is_quoted && matches!(character, '.' | '[' | ']'))
    });
    parts.filter(|step| !step.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_split_outside_its_quotes() {
        assert_eq!(steps(r#"metadata.labels."a.io/b""#), ["metadata", "labels", "a.io/b"]);
        assert_eq!(steps("ports.0.name"), steps("ports[0].name"));
        assert!(steps("").is_empty());
    }
}
