//! Tells which of a build's kinds are namespaced, as far as that can be known before it is applied.

use std::collections::BTreeMap;

use super::{Error, ObjectApi};
use crate::object::{GroupKind, Manifest, defined_by};

/// These built-in kinds are cluster-scoped, and all other built-in ones are namespaced.
const CLUSTER_SCOPED: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole \
    ClusterRoleBinding ClusterTrustBundle ComponentStatus CustomResourceDefinition DeviceClass \
    DeviceTaintRule FlowSchema IPAddress IngressClass MutatingAdmissionPolicy \
    MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume \
    PriorityClass PriorityLevelConfiguration ResourcePoolStatusRequest ResourceSlice RuntimeClass \
    ServiceCIDR StorageClass StorageVersion StorageVersionMigration ValidatingAdmissionPolicy \
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment \
    VolumeAttributesClass";

pub struct Scopes {
    is_namespaced: BTreeMap<GroupKind, bool>,
    has_unknown: bool,
}

impl Scopes {
    /// Goes by the built-in kinds and the build's own CRDs.
    pub fn without_cluster(manifests: &[&Manifest]) -> Self {
        let mut scopes = Self::defined_by(manifests);
        for kind in manifests.iter().map(|manifest| &manifest.id().kind) {
            if kind.is_built_in() {
                let is_cluster_scoped =
                    CLUSTER_SCOPED.split_whitespace().any(|name| name == kind.kind);
                scopes.is_namespaced.insert(kind.clone(), !is_cluster_scoped);
            }
            scopes.has_unknown |= !scopes.is_namespaced.contains_key(kind);
        }
        scopes
    }

    /// Goes by the build's own CRDs, and asks the cluster about every other kind.
    pub async fn discover(api: &ObjectApi, manifests: &[&Manifest]) -> Result<Self, Error> {
        let mut scopes = Self::defined_by(manifests);
        let mut kinds: BTreeMap<_, _> =
            manifests.iter().map(|manifest| (&manifest.id().kind, manifest.version())).collect();
        kinds.retain(|kind, _| !scopes.is_namespaced.contains_key(kind));
        for (kind, version) in kinds {
            match api.find(kind, version).await {
                Ok(Some(served)) => {
                    scopes.is_namespaced.insert(kind.clone(), served.is_namespaced);
                }
                Ok(None) => scopes.has_unknown = true,
                // An aggregated API is down until its backend runs, which may be in this build.
                Err(error) if error.code() == Some(503) => scopes.has_unknown = true,
                Err(error) => return Err(error),
            }
        }
        Ok(scopes)
    }

    /// Returns nothing for a kind that is not known yet.
    pub fn is_namespaced(&self, kind: &GroupKind) -> Option<bool> {
        self.is_namespaced.get(kind).copied()
    }

    pub fn has_unknown(&self) -> bool {
        self.has_unknown
    }

    fn defined_by(manifests: &[&Manifest]) -> Self {
        let defined = manifests.iter().filter_map(|manifest| {
            let kind = defined_by(&manifest.id().kind, manifest.value())?;
            Some((kind, manifest.value()["spec"]["scope"] != "Cluster"))
        });
        Self { is_namespaced: defined.collect(), has_unknown: false }
    }
}
