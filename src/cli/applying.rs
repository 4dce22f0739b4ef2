//! Runs the controller's applier from the command line: changes go to the terminal as they happen,
//! and the inventory to its ConfigMap.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{
    Error,
    inventory::{ConfigMapInventory, load_peers},
    kube::Kube,
    term::{self, Spinner},
};
use crate::{
    api::{Inventory, Reason, Spec},
    apply::{
        Applier, ApplyEnv, ApplyEvent, ApplyOptions, ApplySummary, LiveCache, Owner, Settings,
        Supervisor, Validated,
    },
    failure::{Abort, Failure, Retry},
    health::Evaluator,
    redact::Redactor,
    runtime::Trigger,
};

/// Nobody else builds the user's directory, so a prune has no siblings to wait for. No later
/// reconcile would recreate a terminating object, so that is waited for up to the timeout.
static SETTINGS: Settings = Settings {
    concurrency: 8,
    prune_wait: Duration::ZERO,
    termination_wait: Duration::MAX,
    default_account: None,
    allows_cross_namespace_refs: true,
    early_kinds: Vec::new(),
};
/// An apply starts at most this often when objects keep changing under it.
const ATTEMPTS: usize = 12;
/// A wait that ends sooner is not shown.
const BRIEF_WAIT: Duration = Duration::from_millis(200);

pub fn env<'a>(kube: &'a Kube, evaluator: &'a Evaluator) -> ApplyEnv<'a> {
    ApplyEnv {
        settings: &SETTINGS,
        clusters: &kube.clusters,
        store: &kube.store,
        evaluator,
        inputs: None,
    }
}

pub struct TerminalSupervisor<'a> {
    kube: &'a Kube,
    stored: ConfigMapInventory<'a>,
    secrets: Redactor,
    spinner: Spinner,
    /// This ends a wait early, when there is something newer to apply.
    interruption: CancellationToken,
}

impl<'a> TerminalSupervisor<'a> {
    pub fn new(
        kube: &'a Kube,
        stored: ConfigMapInventory<'a>,
        secrets: Redactor,
        interruption: CancellationToken,
    ) -> Self {
        Self { kube, stored, secrets, spinner: Spinner::default(), interruption }
    }

    pub async fn apply(
        mut self,
        spec: &Spec,
        validated: Validated<'_>,
    ) -> Result<ApplySummary, Abort> {
        let evaluator = Evaluator::new(1);
        evaluator.check_spec("", spec).await?;
        let applier = self.applier(spec, &evaluator).await?;
        let mut cache = LiveCache::default();
        let inventory = self.stored.inventory.clone();
        let mut report = applier.apply(validated, inventory, &mut cache, &mut self).await;
        for _ in 1..ATTEMPTS {
            if let Err(Abort::OutdatedRead | Abort::Failed(Failure { retry: Retry::AtOnce, .. })) =
                report.result
            {
                report = applier.resume(validated, report, &mut cache, &mut self).await;
            }
        }
        self.spinner.clear();
        let saved = self.save_inventory(&report.inventory).await;
        report.result.and(saved).map(|()| report.summary)
    }

    /// Deletes the objects, and then the ConfigMap.
    pub async fn delete_all(mut self, spec: &Spec) -> Result<(), Error> {
        let evaluator = Evaluator::new(1);
        let applier = self.applier(spec, &evaluator).await?;
        let report = applier.delete_all(self.stored.inventory.clone(), &mut self).await;
        self.spinner.clear();
        if let Err(abort) = report.result {
            // The first error is the one to show. An entry too many is harmless.
            let _ = self.stored.save(&report.inventory).await;
            return Err(abort.into());
        }
        self.stored.remove().await
    }

    async fn applier<'e>(&self, spec: &Spec, evaluator: &'e Evaluator) -> Result<Applier<'e>, Abort>
    where
        'a: 'e,
    {
        let cluster = self.kube.clusters.own(self.kube.timeout);
        let target = cluster.with_timeout().target().await?;
        let owner = Owner::named(self.stored.owner.clone());
        let options = ApplyOptions::new(spec, &owner.name.namespace);
        Ok(Applier::new(env(self.kube, evaluator), cluster, target, owner, options))
    }
}

fn failed(Error(message): Error) -> Abort {
    Failure::new(Reason::ReconciliationFailed, Retry::RetryInterval, message).into()
}

impl Supervisor for TerminalSupervisor<'_> {
    async fn save_inventory(&mut self, inventory: &Inventory) -> Result<(), Abort> {
        self.stored.save(inventory).await.map_err(failed)
    }

    /// There is no watch here, so a new list stands in for it.
    async fn catch_up(&mut self) -> Result<(), Abort> {
        load_peers(self.kube).await.map_err(failed)
    }

    async fn before_work(&mut self) -> Result<(), Abort> {
        Ok(())
    }

    fn before_create(&mut self) -> Result<(), Abort> {
        Ok(())
    }

    async fn wait(
        &mut self,
        inventory: &Inventory,
        message: &str,
        mut until: Trigger,
    ) -> Result<(), Abort> {
        if tokio::time::timeout(BRIEF_WAIT, &mut until).await.is_ok() {
            return Ok(());
        }
        self.save_inventory(inventory).await?;
        self.spinner.set(&self.secrets.redact(message));
        self.interruption.run_until_cancelled(until).await.ok_or(Abort::Superseded)
    }

    fn record(&mut self, event: ApplyEvent) {
        self.spinner.clear();
        let line = match event {
            ApplyEvent::Changed(change) => change.to_string(),
            ApplyEvent::DriftCorrected(drift) => {
                format!("{} (restored)", self.secrets.redact(&drift.to_string()))
            }
            ApplyEvent::Warning(_, message) => return term::warn(&self.secrets.redact(&message)),
        };
        // A closed pipe must not stop an apply halfway.
        let _ = term::show(&term::plain(&line));
    }
}
