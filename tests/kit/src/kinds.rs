//! Where the API server keeps each kind that the tests use.

pub struct Kind {
    pub name: &'static str,
    /// The version to use when the caller names none.
    pub api_version: &'static str,
    pub plural: &'static str,
    pub is_namespaced: bool,
}

const fn namespaced(api_version: &'static str, name: &'static str, plural: &'static str) -> Kind {
    Kind { name, api_version, plural, is_namespaced: true }
}

const fn cluster(api_version: &'static str, name: &'static str, plural: &'static str) -> Kind {
    Kind { name, api_version, plural, is_namespaced: false }
}

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const CUE: &str = "cue.contrib.flux.io/v1alpha1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const SOURCE: &str = "source.toolkit.fluxcd.io/v1";

const KINDS: &[Kind] = &[
    cluster("node.k8s.io/v1", "RuntimeClass", "runtimeclasses"),
    namespaced("v1", "ConfigMap", "configmaps"),
    namespaced("v1", "Event", "events"),
    cluster("v1", "Namespace", "namespaces"),
    cluster("v1", "Node", "nodes"),
    namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
    namespaced("v1", "Pod", "pods"),
    namespaced("v1", "ResourceQuota", "resourcequotas"),
    namespaced("v1", "Secret", "secrets"),
    namespaced("v1", "Service", "services"),
    namespaced("v1", "ServiceAccount", "serviceaccounts"),
    namespaced("apps/v1", "DaemonSet", "daemonsets"),
    namespaced("apps/v1", "Deployment", "deployments"),
    namespaced("apps/v1", "ReplicaSet", "replicasets"),
    namespaced("apps/v1", "StatefulSet", "statefulsets"),
    namespaced("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"),
    namespaced("batch/v1", "Job", "jobs"),
    namespaced("coordination.k8s.io/v1", "Lease", "leases"),
    namespaced("networking.k8s.io/v1", "Ingress", "ingresses"),
    cluster("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions"),
    cluster("apiregistration.k8s.io/v1", "APIService", "apiservices"),
    cluster(ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
    cluster(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
    cluster(ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"),
    cluster(ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
    cluster(RBAC, "ClusterRole", "clusterroles"),
    cluster(RBAC, "ClusterRoleBinding", "clusterrolebindings"),
    namespaced(RBAC, "Role", "roles"),
    namespaced(RBAC, "RoleBinding", "rolebindings"),
    namespaced(SOURCE, "Bucket", "buckets"),
    namespaced(SOURCE, "ExternalArtifact", "externalartifacts"),
    namespaced(SOURCE, "GitRepository", "gitrepositories"),
    namespaced(SOURCE, "OCIRepository", "ocirepositories"),
    namespaced("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "kustomizations"),
    namespaced("notification.toolkit.fluxcd.io/v1beta3", "Alert", "alerts"),
    namespaced(
        "fluxcd.controlplane.io/v1",
        "ResourceSetInputProvider",
        "resourcesetinputproviders",
    ),
    namespaced(CUE, "CueInstance", "cueinstances"),
    cluster(CUE, "CuePolicy", "cuepolicies"),
    // Each test that needs a custom resource defines this one in a group of its own.
    namespaced("$NS.example/v1", "Widget", "widgets"),
];

#[track_caller]
pub fn find(name: &str) -> &'static Kind {
    let found = KINDS.iter().find(|kind| kind.name == name);
    found.unwrap_or_else(|| panic!("the kit does not know the kind {name}; add it to kinds.rs"))
}
