//! Tells which of a build's kinds are namespaced.

use std::collections::BTreeMap;

use super::{Cluster, Error};
use crate::object::{GroupKind, Manifest, defined_by};

/// The built-in kinds that are not.
const CLUSTER_SCOPED: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding ClusterTrustBundle \
    ComponentStatus CustomResourceDefinition DeviceClass DeviceTaintRule FlowSchema IPAddress IngressClass MutatingAdmissionPolicy \
    MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass \
    PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass StorageVersion StorageVersionMigration \
    ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass";

/// As far as that can be known before it is applied.
#[derive(Default)]
pub struct Scopes {
    known: BTreeMap<GroupKind, bool>,
    /// Whether some kind is neither served nor defined by the build.
    pub has_unknown: bool,
}

impl Scopes {
    /// From the build's own CRDs alone.
    fn declared<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> Self {
        let defined = manifests.filter_map(|manifest| {
            Some((
                defined_by(&manifest.id().kind, manifest.value())?,
                manifest.value()["spec"]["scope"] != "Cluster",
            ))
        });
        Self { known: defined.collect(), has_unknown: false }
    }

    /// A kind that is neither built in nor defined by the build stays unknown.
    pub fn without_cluster(manifests: &[&Manifest]) -> Self {
        let mut scopes = Self::declared(manifests.iter().copied());
        let built_in =
            manifests.iter().map(|manifest| &manifest.id().kind).filter(|kind| kind.is_built_in());
        scopes.known.extend(built_in.map(|kind| {
            (kind.clone(), !CLUSTER_SCOPED.split_whitespace().any(|name| name == kind.kind))
        }));
        scopes
    }

    pub async fn discover(cluster: &Cluster, manifests: &[&Manifest]) -> Result<Self, Error> {
        let mut scopes = Self::declared(manifests.iter().copied());
        let mut kinds: BTreeMap<_, _> =
            manifests.iter().map(|manifest| (&manifest.id().kind, manifest.version())).collect();
        kinds.retain(|kind, _| !scopes.known.contains_key(kind));
        let api = cluster.with_timeout();
        for (kind, version) in kinds {
            match api.find(kind, version).await {
                Ok(Some(resource)) => scopes.known.extend([(kind.clone(), resource.is_namespaced)]),
                // An aggregated API is down until its backend, which may be in this build, runs.
                Err(error) if error.code() != Some(503) => return Err(error),
                _ => scopes.has_unknown = true,
            }
        }
        Ok(scopes)
    }

    pub fn is_namespaced(&self, kind: &GroupKind) -> Option<bool> {
        self.known.get(kind).copied()
    }
}
