//! What policy found in a build.

use crate::{api::Mode, object::ObjectId, render::Violation};

#[derive(Clone)]
pub struct PolicyViolation {
    /// `None` for the instance's own `validate`.
    pub policy: Option<String>,
    pub mode: Mode,
    /// The error is a policy that gave no verdict, in a mode that lets the build pass.
    pub violation: Result<Violation, String>,
}

impl std::fmt::Display for PolicyViolation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.policy.iter().try_for_each(|name| write!(f, "CuePolicy {name}: "))?;
        match &self.violation {
            Ok(violation) => violation.fmt(f),
            Err(problem) => f.write_str(problem),
        }
    }
}

impl PolicyViolation {
    pub fn own(violations: Vec<Violation>, spec: &crate::api::Spec) -> Vec<Self> {
        let mode = spec.validate.as_ref().map(|validate| validate.mode).unwrap_or_default();
        let own = |violation| Self { policy: None, mode, violation: Ok(violation) };
        violations.into_iter().map(own).collect()
    }

    /// The object that is not to be applied, though others are.
    pub fn dropped(&self) -> Option<&ObjectId> {
        self.violation
            .as_ref()
            .ok()
            .filter(|_| self.mode == Mode::Drop)
            .map(|violation| &violation.id)
    }
}
