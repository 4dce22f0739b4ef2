//! Leader election on a Lease. Every write carries the version that was read, and time is measured
//! by each replica's own clock, from when it saw the Lease change.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, api::PostParams};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    controller::{Context, Error, runtime_namespace},
    object::CONTROLLER,
    text::describe,
};

pub struct Election {
    api: Api<Lease>,
    name: String,
    identity: String,
    duration: Duration,
    deadline: Duration,
    period: Duration,
    /// The Lease as it was last seen, and since when it has been so.
    seen: (Option<LeaseSpec>, Instant),
    renewed: Instant,
}

impl Election {
    pub fn new(cx: &Context, host: &str) -> Result<Self, Error> {
        let (flags, client, now) = (&cx.flags, cx.clusters.client(), Instant::now());
        let (duration, deadline, period) = (
            flags.leader_election_lease_duration,
            flags.leader_election_renew_deadline,
            flags.leader_election_retry_period,
        );
        if !(duration > deadline && deadline > period && !period.is_zero()) {
            return Err(Error::Setup(
                "leader election needs a lease duration above the renew deadline, and that above the retry period",
            ));
        }
        let selector = flags
            .watch_label_selector
            .as_ref()
            .map(ToString::to_string)
            .filter(|text| !text.is_empty());
        let shard = selector.map(|text| format!("-{}", hex::encode(&Sha256::digest(text)[..4])));
        let namespace =
            runtime_namespace().unwrap_or_else(|| client.default_namespace().to_owned());
        Ok(Self {
            api: Api::namespaced(client.clone(), &namespace),
            name: format!("{CONTROLLER}-leader-election{}", shard.unwrap_or_default()),
            identity: format!("{host}_{:016x}", fastrand::u64(..)),
            seen: (None, now),
            renewed: now,
            duration,
            deadline,
            period,
        })
    }

    pub async fn acquire(&mut self) {
        tracing::info!(lease = self.name, "waiting for the lease");
        while self.attempt().await != Some(true) {
            sleep(self.period).await;
        }
        tracing::info!(lease = self.name, "acquired the lease");
    }

    /// Returns when the Lease is lost, or may be.
    pub async fn hold(&mut self) {
        loop {
            let deadline = self.renewed + self.deadline;
            let renewal = async {
                sleep(self.period).await;
                self.attempt().await
            };
            if matches!(timeout_at(deadline, renewal).await, Err(_) | Ok(Some(false))) {
                return;
            }
        }
    }

    pub async fn release(&self) {
        let release = async {
            let mut lease = self.api.get(&self.name).await?;
            if let Some(spec) = lease
                .spec
                .as_mut()
                .filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
            {
                spec.holder_identity = None;
                self.api.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            Ok::<_, kube::Error>(())
        };
        if !matches!(timeout(crate::controller::GRACE, release).await, Ok(Ok(()))) {
            tracing::error!(lease = self.name, "cannot release the lease, so it must expire");
        }
    }

    /// Whether we lead. `None` if that could not be found out.
    async fn attempt(&mut self) -> Option<bool> {
        let start = Instant::now();
        // One request that hangs must leave time for another.
        let error = match timeout(self.deadline / 2, self.take_or_renew()).await {
            Ok(Ok(leads)) => {
                self.renewed = start;
                return Some(leads);
            }
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => return None,
            Ok(Err(error)) => describe(&error),
            Err(_) => "no answer".to_owned(),
        };
        tracing::error!(lease = self.name, error, "cannot take or renew the lease");
        None
    }

    async fn take_or_renew(&mut self) -> kube::Result<bool> {
        let found = self.api.get_opt(&self.name).await?;
        let old = found.as_ref().and_then(|lease| lease.spec.clone());
        if old != self.seen.0 {
            // A Lease that was deleted is still its holder's until it would have expired.
            self.seen = (
                old.clone().or(self.seen.0.take()),
                if old.is_some() { Instant::now() } else { self.seen.1 },
            );
        }
        let last = self.seen.0.clone().unwrap_or_default();
        let holder = last.holder_identity.unwrap_or_default();
        let term = Duration::from_secs(
            last.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok()).unwrap_or(0),
        );
        let is_ours = holder == self.identity;
        if !is_ours && !holder.is_empty() && self.seen.1.elapsed() < term {
            return Ok(false);
        }
        let (now, exists, mut lease) =
            (MicroTime(jiff::Timestamp::now()), found.is_some(), found.unwrap_or_default());
        lease.metadata.name = Some(self.name.clone());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(
                self.duration.as_millis().div_ceil(1000).try_into().unwrap_or(i32::MAX),
            ),
            acquire_time: last.acquire_time.filter(|_| is_ours).or(Some(now.clone())),
            renew_time: Some(now),
            lease_transitions: Some(
                last.lease_transitions.map_or(0, |count| count.saturating_add((!is_ours).into())),
            ),
            ..LeaseSpec::default()
        });
        let options = PostParams::default();
        if exists {
            self.api.replace(&self.name, &options, &lease).await
        } else {
            self.api.create(&options, &lease).await
        }
        .map(|_| true)
    }
}
