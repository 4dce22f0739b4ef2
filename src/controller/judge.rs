//! The stage that puts a build before the CuePolicies that select it.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use serde_json::Value;

use super::{build::Built, session::Session};
use crate::{
    api::{Mode, Reason},
    failure::{Abort, Failure, Retry},
    object::Manifest,
    policy::{MatchedPolicy, PolicyViolation, TargetNamespaces, ValidationCache},
    report::{Stage, Verdict},
};

/// What it takes to judge a build again without building it again.
pub struct Case {
    footprint: Arc<TargetNamespaces>,
    /// The objects as policy sees them, in JSON.
    objects: Box<str>,
    /// What the instance's own `validate` found, if it has one.
    own: Option<Vec<PolicyViolation>>,
    caveat: Option<&'static str>,
    /// The policies that gave the verdict, if it is final.
    judges: Option<Vec<MatchedPolicy>>,
    verdict: Option<Verdict>,
}

impl Case {
    pub fn new(
        home: &str,
        manifests: &[Manifest],
        own: Option<Vec<PolicyViolation>>,
        caveat: Option<&'static str>,
    ) -> Self {
        let objects =
            serde_json::to_string(&manifests.iter().map(Manifest::value).collect::<Vec<_>>())
                .unwrap_or_default();
        Self {
            footprint: TargetNamespaces::new(home, manifests.iter()).into(),
            objects: objects.into(),
            own,
            caveat,
            judges: None,
            verdict: None,
        }
    }

    /// `None` if no policy applies.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.verdict.as_ref()
    }

    fn manifests(&self) -> Result<Vec<Manifest>, String> {
        let values: Vec<Value> =
            serde_json::from_str(&self.objects).map_err(|error| error.to_string())?;
        values
            .into_iter()
            .map(|value| Manifest::new(value).map_err(|error| error.to_string()))
            .collect()
    }
}

impl Session<'_> {
    /// Leaves the verdict in the build's case, and its drops in the build's plan.
    pub async fn judge(
        &mut self,
        built: &mut Built,
        verdicts: &mut ValidationCache,
    ) -> Result<(), Abort> {
        let (cx, case, timeout) = (self.cx, &mut built.case, self.timing.timeout);
        let unknown = |problem| {
            Failure::new(
                Reason::ValidationFailed,
                Retry::Backoff,
                format!("nothing is applied until the CuePolicies are known: {problem}"),
            )
        };
        let selection = self
            .await_other(cx.policies.select(&case.footprint, cx.clusters.own(timeout)))
            .await?
            .map_err(unknown)?;
        self.triggers.selection = Some((Arc::clone(&case.footprint), selection.clone()));
        if case.judges.as_ref() == Some(&selection) {
            return Ok(());
        }
        let mut enforced = Ok(Vec::new());
        if !selection.is_empty() {
            let (start, manifests) = (Instant::now(), case.manifests().map_err(unknown)?);
            enforced = self
                .compute(crate::policy::enforce(
                    &cx.renderer,
                    &selection,
                    &manifests,
                    verdicts,
                    timeout,
                ))
                .await?;
            cx.metrics.stage(Stage::Policy, start.elapsed());
        }
        let breaches: Vec<_> = case.own.iter().flatten().chain(enforced.iter().flatten()).collect();
        built.dropped =
            breaches.iter().filter_map(|breach| breach.dropped()).cloned().collect::<BTreeSet<_>>();
        let verdict = Verdict {
            caveat: case.caveat,
            violations: breaches
                .iter()
                .map(|breach| (breach.mode, self.secrets.redact(&breach.to_string())))
                .collect(),
            violated: breaches
                .iter()
                .filter(|breach| breach.violation.is_ok())
                .filter_map(|breach| breach.policy.clone())
                .collect(),
            obstacle: enforced.as_ref().err().map(|problem| self.secrets.redact(problem)),
        };
        for (_, violation) in verdict.violations.iter().filter(|(mode, _)| *mode == Mode::Ignore) {
            tracing::info!(violation, "policy violation ignored");
        }
        let is_final = enforced.is_ok() && breaches.iter().all(|breach| breach.violation.is_ok());
        case.verdict = (case.own.is_some() || !selection.is_empty()).then_some(verdict);
        case.judges = is_final.then_some(selection);
        Ok(())
    }
}
