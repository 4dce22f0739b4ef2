//! What a CueInstance asks for. The doc comments here are the CRD's descriptions.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::{GROUP, GoDuration, KIND, Name, ObjectId, Status, split_api_version};

const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";

/// What to build, and how to apply it.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "cue.contrib.flux.io",
    version = "v1alpha1",
    kind = "CueInstance",
    namespaced,
    status = "Status",
    category = "all",
    category = "fluxcd",
    category = "fluxcd-appliers",
    doc = "CueInstance builds Kubernetes objects from the CUE and YAML in a Flux source, and keeps a cluster in step with them.",
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Status", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!has(self.command) || !has(self.expressions) || size(self.expressions) == 0", "message": "set command or expressions, not both"},
]))]
#[expect(clippy::struct_excessive_bools, reason = "the fields are the API")]
pub struct Spec {
    /// The time between successful runs. Less than a second counts as one.
    pub interval: GoDuration,
    /// The longest time between failed runs. Defaults to `interval`.
    pub retry_interval: Option<GoDuration>,
    /// The limit on the download, the build, and each wave's apply and wait, each by itself.
    /// Defaults to `interval` less 30s, and at least 30s.
    pub timeout: Option<GoDuration>,
    /// Stops further runs. Deleting a suspended instance leaves its objects in place.
    #[serde(default)]
    pub suspend: bool,
    /// The Flux source that holds the files.
    pub source_ref: SourceRef,

    /// The directory of the CUE module, relative to the source. Defaults to the source's top.
    #[serde(default)]
    pub root: String,
    /// The directory to build, relative to `root`. Defaults to `root`.
    #[serde(default)]
    pub path: String,
    /// The CUE package to load. Needed only where a directory holds several.
    #[serde(default)]
    pub package: String,
    /// What CUE loads, relative to `path`: packages (`./a`, `./a:name`, `./...`) or `.cue` files.
    /// Defaults to `.`.
    #[serde(default)]
    #[schemars(inner(length(min = 1)))]
    pub inputs: Vec<String>,
    /// Globs, relative to `root`, of files and directories that the build does not see.
    #[serde(default)]
    #[schemars(inner(length(min = 1)))]
    pub exclude: Vec<String>,
    /// CUE expressions that give the objects, evaluated in each package. `.` is the whole package.
    /// Without any, CUE serves as policy only.
    #[serde(default)]
    pub expressions: Vec<String>,
    /// Takes the objects from what `cue cmd` prints for this command, instead of from
    /// `expressions`. The controller must run with --allow-commands.
    #[schemars(length(max = 253), regex(pattern = "^[A-Za-z][-_A-Za-z0-9]*$"))]
    pub command: Option<String>,
    /// Globs, relative to `path`, of YAML or JSON files to apply; `[]` for none. When unset and
    /// without `inputs` or `command`: the YAML files in `path` and, if a CUE package is in play, in
    /// each parent up to `root`.
    #[schemars(inner(length(min = 1)))]
    pub manifests: Option<Vec<String>>,
    /// Values for `@tag(name)` attributes. A tag without a value serves `@if(name)` and `short=`.
    #[serde(default)]
    pub tags: Vec<Tag>,
    /// Values for `@tag(key,var=name)` attributes, beside CUE's own variables and `revision`,
    /// `originRevision`, `instanceName` and `instanceNamespace`.
    #[serde(default)]
    pub tag_vars: Vec<Tag>,
    /// Data to unify with the package's top-level field `values`. Merged over `valuesFrom`.
    #[serde(default)]
    #[schemars(schema_with = "any_object")]
    pub values: Option<Box<RawValue>>,
    /// ConfigMaps and Secrets that hold values. Maps merge in order, and lists replace.
    #[serde(default)]
    pub values_from: Vec<ValuesRef>,
    /// Where the module's dependencies come from. Defaults to the controller's CUE_REGISTRY.
    pub registry: Option<Registry>,
    /// CUE expressions that must all be true before anything is applied.
    #[serde(default)]
    pub gates: Vec<Gate>,
    /// A CUE schema that each object must satisfy.
    pub validate: Option<Validate>,
    /// Sets or overrides the namespace of every namespaced object. It is not created.
    #[schemars(length(min = 1, max = 63), regex(pattern = DNS_LABEL))]
    pub target_namespace: Option<String>,
    /// Labels and annotations for every object. They override the object's own.
    pub common_metadata: Option<CommonMetadata>,
    /// Accepts a build without objects. With `prune`, such a build deletes everything.
    #[serde(default)]
    pub allow_empty: bool,
    /// Decrypts the SOPS-encrypted files and Secret values that the build uses.
    pub decryption: Option<Decryption>,

    /// The ServiceAccount, in the instance's namespace, as which objects are applied, pruned and
    /// checked. Defaults to the controller's --default-service-account.
    pub service_account_name: Option<String>,
    /// Applies to another cluster.
    pub kube_config: Option<KubeConfig>,
    /// Deletes objects that the source no longer declares.
    pub prune: bool,
    /// What deleting the instance does to its objects. MirrorPrune, the default, follows `prune`.
    /// WaitForTermination deletes them and waits, up to `timeout`, until they are gone.
    pub deletion_policy: Option<DeletionPolicy>,
    /// Recreates an object when an immutable field changes and the replacement is valid.
    /// A PersistentVolumeClaim, Namespace or CRD also needs `cue.contrib.flux.io/force: enabled`.
    #[serde(default)]
    pub force: bool,
    /// Fields that are set on creation and afterwards left to others.
    #[serde(default)]
    pub ignore: Vec<IgnoreRule>,
    /// What happens when an applied object is edited or deleted. Correct, the default, undoes it at
    /// once. Report leaves it, and tells through the Drifted condition and an event.
    pub drift_policy: Option<DriftPolicy>,
    /// Waits until every applied object is healthy. `healthChecks` is then not used.
    #[serde(default)]
    pub wait: bool,
    /// Objects that must be healthy before the instance is Ready.
    #[serde(default)]
    pub health_checks: Vec<HealthCheck>,
    /// Rules in CEL that replace the built-in health rule of a kind.
    #[serde(default)]
    pub health_check_exprs: Vec<HealthRule>,
    /// Objects that must be ready before anything is applied.
    #[serde(default)]
    pub depends_on: Vec<Dependency>,
}

/// A spec's durations, with their defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub interval: Duration,
    pub retry_interval: Duration,
    pub timeout: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        let period = Duration::from_mins(5);
        Self { interval: period, retry_interval: period, timeout: period }
    }
}

impl Spec {
    pub fn timing(&self) -> Result<Timing, String> {
        const MARGIN: Duration = Duration::from_secs(30);
        let read = |field: &str, text: &GoDuration| match text.get() {
            Ok(duration) => Ok(duration.max(Duration::from_secs(1))),
            Err(error) => Err(format!("spec.{field}: {error}")),
        };
        let interval = read("interval", &self.interval)?;
        let retry = self.retry_interval.as_ref().map(|text| read("retryInterval", text));
        let timeout = self.timeout.as_ref().map(|text| read("timeout", text));
        Ok(Timing {
            interval,
            retry_interval: retry.transpose()?.unwrap_or(interval),
            timeout: timeout.transpose()?.unwrap_or(interval.saturating_sub(MARGIN).max(MARGIN)),
        })
    }

    /// The ConfigMaps and Secrets that a build reads.
    pub fn references(&self) -> BTreeSet<(DataKind, &str)> {
        let keys =
            self.tags.iter().chain(&self.tag_vars).filter_map(|tag| tag.value_from.as_ref()?.key());
        let values = self.values_from.iter().map(|reference| (reference.kind, &*reference.name));
        let registry = self.registry.as_ref().and_then(|registry| registry.secret_ref.as_ref());
        let decryption =
            self.decryption.as_ref().and_then(|decryption| decryption.secret_ref.as_ref());
        let secrets =
            registry.into_iter().chain(decryption).map(|secret| (DataKind::Secret, &*secret.name));
        keys.map(|(kind, key)| (kind, &*key.name)).chain(values).chain(secrets).collect()
    }

    /// The deletion policy, with `MirrorPrune` resolved.
    pub fn on_deletion(&self) -> DeletionPolicy {
        match self.deletion_policy {
            _ if self.suspend => DeletionPolicy::Orphan,
            None | Some(DeletionPolicy::MirrorPrune) if self.prune => DeletionPolicy::Delete,
            None | Some(DeletionPolicy::MirrorPrune) => DeletionPolicy::Orphan,
            Some(policy) => policy,
        }
    }
}

fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn or_own<'a>(namespace: Option<&'a str>, own: &'a str) -> &'a str {
    namespace.filter(|namespace| !namespace.is_empty()).unwrap_or(own)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceRef {
    /// Not used: a source is read at whichever version the cluster serves.
    pub api_version: Option<String>,
    /// The kind of the source.
    pub kind: SourceKind,
    /// The name of the source.
    pub name: String,
    /// The namespace of the source. Defaults to the instance's.
    pub namespace: Option<String>,
}

impl SourceRef {
    pub fn id(&self, own_namespace: &str) -> ObjectId {
        let namespace = or_own(self.namespace.as_deref(), own_namespace);
        ObjectId::new("source.toolkit.fluxcd.io", self.kind.as_str(), namespace, &self.name)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub enum SourceKind {
    #[default]
    GitRepository,
    OCIRepository,
    Bucket,
    ExternalArtifact,
}

impl SourceKind {
    fn as_str(self) -> &'static str {
        match self {
            Self::GitRepository => "GitRepository",
            Self::OCIRepository => "OCIRepository",
            Self::Bucket => "Bucket",
            Self::ExternalArtifact => "ExternalArtifact",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!(has(self.value) && has(self.valueFrom))", "message": "set value or valueFrom, not both"},
]))]
pub struct Tag {
    /// The name.
    pub name: String,
    /// The value, as text.
    #[serde(default)]
    pub value: String,
    /// Takes the value from a ConfigMap or Secret in the instance's namespace.
    pub value_from: Option<ValueFrom>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.configMapKeyRef) != has(self.secretKeyRef)", "message": "set one of configMapKeyRef and secretKeyRef"},
]))]
pub struct ValueFrom {
    /// A key of a ConfigMap.
    pub config_map_key_ref: Option<KeyRef>,
    /// A key of a Secret.
    pub secret_key_ref: Option<KeyRef>,
}

impl ValueFrom {
    pub fn key(&self) -> Option<(DataKind, &KeyRef)> {
        let secret = self.secret_key_ref.as_ref().map(|key| (DataKind::Secret, key));
        secret.or(self.config_map_key_ref.as_ref().map(|key| (DataKind::ConfigMap, key)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KeyRef {
    /// The name of the object.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key that holds the value.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
    /// Leaves the value unset when the object or the key is missing.
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!(has(self.valuesKey) && has(self.allKeys) && self.allKeys)", "message": "set valuesKey or allKeys, not both"},
]))]
pub struct ValuesRef {
    /// The kind of the object.
    pub kind: DataKind,
    /// The name of the object, in the instance's namespace.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key that holds a YAML or JSON document or, with `targetPath`, a string.
    /// Defaults to `values.yaml`.
    #[schemars(length(min = 1, max = 253))]
    pub values_key: Option<String>,
    /// Takes every key as a string field.
    #[serde(default)]
    pub all_keys: bool,
    /// The CUE path under `values` at which to put the result, such as `db."admin-password"`.
    #[schemars(length(min = 1))]
    pub target_path: Option<String>,
    /// Passes over this entry when the object or the key is missing.
    #[serde(default)]
    pub optional: bool,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum DataKind {
    ConfigMap,
    Secret,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Registry {
    /// The registries, in the syntax of CUE_REGISTRY.
    #[schemars(length(min = 1))]
    pub config: Option<String>,
    /// A Secret of type `kubernetes.io/dockerconfigjson` with the credentials.
    pub secret_ref: Option<LocalRef>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LocalRef {
    /// The name of the Secret, in the instance's namespace.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decryption {
    /// The tool that encrypted the files.
    pub provider: Provider,
    /// The Secret that holds the keys, laid out as for a Kustomization.
    pub secret_ref: Option<LocalRef>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Sops,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["secretRef"]))]
pub struct KubeConfig {
    /// The Secret that holds a kubeconfig with inline credentials.
    // The original's CRD did not require it.
    #[serde(default)]
    pub secret_ref: KubeConfigRef,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct KubeConfigRef {
    /// The name of the Secret, in the instance's namespace.
    pub name: String,
    /// The key that holds the kubeconfig. Defaults to `value`, else `value.yaml`.
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,
}

impl KubeConfigRef {
    /// The keys to try, in order.
    pub fn keys(&self) -> Vec<&str> {
        self.key.as_deref().map_or(vec!["value", "value.yaml"], |key| vec![key])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DriftPolicy {
    Correct,
    Report,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Gate {
    /// The name by which messages refer to the gate.
    pub name: String,
    /// A CUE expression. The gate is open when it is true.
    pub expr: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Validate {
    /// A CUE expression for the schema, such as `#Policy`.
    pub schema: String,
    /// What a violation does. Fail applies nothing. Drop applies the other objects. Audit applies
    /// all and sends an error event. Ignore applies all and only logs.
    #[serde(default)]
    pub mode: Mode,
    /// Which objects are judged: those from manifest files (yaml), from expressions (cue), or all.
    #[serde(default, rename = "type")]
    pub subjects: Subjects,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub enum Mode {
    Ignore,
    #[default]
    Audit,
    Drop,
    Fail,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Subjects {
    #[default]
    Yaml,
    Cue,
    All,
}

// The original's CRD admitted any text for these two, and its stored objects must open.
impl<'de> Deserialize<'de> for Mode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match String::deserialize(deserializer)?.to_lowercase().as_str() {
            "ignore" => Self::Ignore,
            "drop" => Self::Drop,
            "fail" => Self::Fail,
            _ => Self::Audit,
        })
    }
}

impl<'de> Deserialize<'de> for Subjects {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match String::deserialize(deserializer)?.to_lowercase().as_str() {
            "cue" => Self::Cue,
            "all" => Self::All,
            _ => Self::Yaml,
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct CommonMetadata {
    /// Labels for the objects' top-level metadata.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the objects' top-level metadata.
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    MirrorPrune,
    Delete,
    WaitForTermination,
    Orphan,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct IgnoreRule {
    /// JSON pointers to the fields, such as `/spec/replicas`.
    #[schemars(length(min = 1), inner(regex(pattern = "^/.+")))]
    pub paths: Vec<String>,
    /// The objects that the rule is for. Defaults to all.
    pub target: Option<Selector>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Selector {
    /// A regular expression for the whole API group.
    pub group: String,
    /// A regular expression for the whole API version.
    pub version: String,
    /// A regular expression for the whole kind.
    pub kind: String,
    /// A regular expression for the whole name.
    pub name: String,
    /// A regular expression for the whole namespace.
    pub namespace: String,
    /// A label selector, as `kubectl -l` takes it.
    pub label_selector: String,
    /// A selector of the same form, for annotations.
    pub annotation_selector: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheck {
    /// The API version of the object. Defaults to `apps/v1`.
    pub api_version: Option<String>,
    /// The kind of the object.
    pub kind: String,
    /// The name of the object.
    pub name: String,
    /// The namespace of a namespaced object. Defaults to `targetNamespace`, else the instance's.
    pub namespace: Option<String>,
}

impl HealthCheck {
    pub fn id(&self, default_namespace: &str) -> ObjectId {
        let api_version = self.api_version.as_deref().filter(|text| !text.is_empty());
        let (group, _) = split_api_version(api_version.unwrap_or("apps/v1"));
        let namespace = or_own(self.namespace.as_deref(), default_namespace);
        ObjectId::new(group, &self.kind, namespace, &self.name)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthRule {
    /// The API version of the objects. Only its group is compared.
    pub api_version: String,
    /// The kind of the objects. Defaults to every kind of the group.
    #[serde(default)]
    pub kind: String,
    /// A CEL expression, over the object's top-level fields, that is true when it is healthy.
    pub current: String,
    /// A CEL expression that is true while the object is changing. It is asked first.
    pub in_progress: Option<String>,
    /// A CEL expression that is true when the object has failed. It is asked second.
    pub failed: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.apiVersion) ? has(self.kind) : !has(self.kind) || self.kind == 'CueInstance'", "message": "set apiVersion and kind together"},
]))]
pub struct Dependency {
    /// The API version of the object, when it is not a CueInstance.
    #[schemars(length(min = 1, max = 317))]
    pub api_version: Option<String>,
    /// The kind of the object. Defaults to CueInstance.
    #[schemars(length(min = 1, max = 63))]
    pub kind: Option<String>,
    /// The name of the object.
    pub name: String,
    /// The namespace of a namespaced object. Defaults to the instance's.
    pub namespace: Option<String>,
    /// A CEL expression over `dep` (the object) and `self` (this instance) that replaces the
    /// built-in test of readiness.
    pub ready_expr: Option<String>,
}

impl Dependency {
    pub fn id(&self, own_namespace: &str) -> ObjectId {
        let group = self.api_version.as_deref().map_or(GROUP, |text| split_api_version(text).0);
        let namespace = or_own(self.namespace.as_deref(), own_namespace);
        ObjectId::new(group, self.kind.as_deref().unwrap_or(KIND), namespace, &self.name)
    }

    /// The dependency's name, if it is a CueInstance.
    pub fn instance(&self, own_namespace: &str) -> Option<Name> {
        let id = self.id(own_namespace);
        (id.kind.pair() == (GROUP, KIND)).then(|| Name::new(&id.namespace, &id.name))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(fields: &Value) -> Spec {
        let mut spec =
            json!({"interval": "5m", "prune": true, "sourceRef": {"kind": "Bucket", "name": "a"}});
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        serde_json::from_str(&spec.to_string()).unwrap()
    }

    #[test]
    fn durations_have_fluxs_defaults() {
        let seconds = |fields| {
            let timing = spec(&fields).timing().unwrap();
            [timing.interval, timing.retry_interval, timing.timeout].map(|d| d.as_secs())
        };
        assert_eq!(seconds(json!({})), [300, 300, 270]);
        assert_eq!(seconds(json!({"interval": "0s"})), [1, 1, 30]);
        assert_eq!(seconds(json!({"retryInterval": "10s", "timeout": "2s"})), [300, 10, 2]);
    }

    #[test]
    fn whatever_the_original_admitted_opens() {
        let odd = spec(
            &json!({"interval": "5 minutes", "validate": {"schema": "#A", "mode": "fail", "type": "json"}}),
        );
        assert!(odd.timing().unwrap_err().starts_with("spec.interval: \"5 minutes\" is not"));
        let validate = odd.validate.unwrap();
        assert_eq!((validate.mode, validate.subjects), (Mode::Fail, Subjects::Yaml));
    }
}
