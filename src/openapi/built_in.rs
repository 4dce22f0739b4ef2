//! The kinds of Kubernetes itself, with the schemas that `k8s-openapi` has for them.

use k8s_openapi::{
    Resource,
    api::{
        admissionregistration, apiserverinternal, apps, authentication, authorization, autoscaling,
        batch, certificates, coordination, core, discovery, events, flowcontrol, lifecycle,
        networking, node, policy, rbac, resource, scheduling, storage, storagemigration,
    },
    apiextensions_apiserver::pkg::apis::apiextensions,
    kube_aggregator::pkg::apis::apiregistration,
};
use schemars::{JsonSchema, SchemaGenerator};

use super::definition::{Definition, GoType, Source};

/// The release of Kubernetes that the kinds are of. It and the list below go with `k8s-openapi`'s
/// feature `latest`.
pub const VERSION: &str = "1.37";

macro_rules! definitions {
    ($($group:ident::$version:ident: $($kind:ident)+,)+) => {
        vec![$($(definition::<$group::$version::$kind>()),+),+]
    };
}

pub fn definitions() -> Vec<Definition> {
    definitions! {
        admissionregistration::v1: MutatingAdmissionPolicy MutatingAdmissionPolicyBinding
            MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding
            ValidatingWebhookConfiguration,
        admissionregistration::v1alpha1: MutatingAdmissionPolicy MutatingAdmissionPolicyBinding,
        admissionregistration::v1beta1: MutatingAdmissionPolicy MutatingAdmissionPolicyBinding,
        apiextensions::v1: CustomResourceDefinition,
        apiregistration::v1: APIService,
        apiserverinternal::v1alpha1: StorageVersion,
        apps::v1: ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet,
        authentication::v1: SelfSubjectReview TokenReview,
        authorization::v1: LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview
            SubjectAccessReview,
        autoscaling::v1: HorizontalPodAutoscaler,
        autoscaling::v2: HorizontalPodAutoscaler,
        batch::v1: CronJob Job,
        certificates::v1: CertificateSigningRequest ClusterTrustBundle PodCertificateRequest,
        certificates::v1beta1: ClusterTrustBundle PodCertificateRequest,
        coordination::v1: Lease,
        coordination::v1alpha2: LeaseCandidate,
        coordination::v1beta1: LeaseCandidate,
        core::v1: Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node
            PersistentVolume PersistentVolumeClaim Pod PodTemplate ReplicationController
            ResourceQuota Secret Service ServiceAccount,
        discovery::v1: EndpointSlice,
        events::v1: Event,
        flowcontrol::v1: FlowSchema PriorityLevelConfiguration,
        lifecycle::v1alpha1: Eviction EvictionRequest,
        networking::v1: IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR,
        node::v1: RuntimeClass,
        policy::v1: PodDisruptionBudget,
        rbac::v1: ClusterRole ClusterRoleBinding Role RoleBinding,
        resource::v1: DeviceClass DeviceTaintRule ResourceClaim ResourceClaimTemplate ResourceSlice,
        resource::v1alpha3: DeviceTaintRule ResourcePoolStatusRequest,
        resource::v1beta1: DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice,
        resource::v1beta2: DeviceClass DeviceTaintRule ResourceClaim ResourceClaimTemplate
            ResourceSlice,
        scheduling::v1: PriorityClass,
        scheduling::v1alpha3: CompositePodGroup PodGroup Workload,
        scheduling::v1beta1: PodGroup Workload,
        storage::v1: CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment
            VolumeAttributesClass,
        storagemigration::v1: StorageVersionMigration,
        storagemigration::v1beta1: StorageVersionMigration,
    }
}

fn definition<K: Resource + JsonSchema>() -> Definition {
    Definition::new(K::API_VERSION, K::KIND, None, Source::Bundled(go_type::<K>))
}

pub fn go_type<T: JsonSchema>() -> GoType {
    let mut generator = SchemaGenerator::default();
    generator.subschema_for::<T>();
    GoType { name: T::schema_name().into(), types: generator.take_definitions(false).into() }
}
