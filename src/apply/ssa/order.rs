//! The order in which kinds are applied. Deletion goes the other way.

use crate::object::GroupKind;

/// Flux's order. Kinds that are not listed follow these.
const FIRST: &str = "CustomResourceDefinition Namespace ClusterRole ClusterClass RuntimeClass PriorityClass \
    StorageClass VolumeSnapshotClass IngressClass GatewayClass ClusterRoleBinding ResourceQuota ServiceAccount \
    Role RoleBinding ConfigMap Secret Service LimitRange Deployment StatefulSet CronJob PodDisruptionBudget";

/// A stage is dry-run as a whole, so it must come after whatever its dry runs need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Definitions,
    Classes,
    /// A Pod is refused without its ServiceAccount, and a tenant's RoleBinding without its Role.
    Identities,
    Early,
    Rest,
    /// Last, since a webhook refuses everything until its backend runs.
    Webhooks,
}

impl Stage {
    pub fn is_awaited(self) -> bool {
        self <= Self::Classes
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub stage: Stage,
    pub rank: u8,
}

impl Position {
    pub fn of(kind: &GroupKind, early: &[GroupKind]) -> Self {
        let stage = match kind.pair() {
            ("apiextensions.k8s.io", "CustomResourceDefinition")
            | ("", "Namespace")
            | ("rbac.authorization.k8s.io", "ClusterRole") => Stage::Definitions,
            (_, name) if name.ends_with("Class") => Stage::Classes,
            ("", "ServiceAccount") | ("rbac.authorization.k8s.io", "Role") => Stage::Identities,
            _ if early.contains(kind) => Stage::Early,
            (
                "admissionregistration.k8s.io",
                "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
            ) => Stage::Webhooks,
            _ => Stage::Rest,
        };
        let rank = FIRST
            .split_whitespace()
            .zip(0..)
            .find(|(name, _)| *name == kind.kind)
            .map_or(u8::MAX, |(_, rank)| rank);
        Self { stage, rank }
    }
}
