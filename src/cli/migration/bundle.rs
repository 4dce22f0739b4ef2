//! Writes a Timoni bundle as OCIRepositories and CueInstances, each of which waits for the one before.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    api::{API_VERSION, KIND},
    object::NamespacedName,
    render::{Bundle, BundleInstance},
    text::short_list,
};

const INTERVAL: &str = "10m";
/// `timoni` waits this long for an instance.
const TIMEOUT: &str = "5m";

#[derive(Default)]
pub struct ConvertedBundle {
    pub objects: Vec<Value>,
    /// Each says what was not carried over, and what to do about it.
    pub losses: Vec<String>,
    pub warnings: Vec<String>,
}

/// The objects go into `namespace`, or without one into that of their instance.
pub fn convert(bundle: &Bundle, namespace: Option<&str>) -> ConvertedBundle {
    let mut converted = ConvertedBundle::default();
    let mut names = Vec::new();
    for instance in &bundle.instances {
        // Timoni allows `_` in a name, and Kubernetes does not.
        let name = instance.name.replace('_', "-");
        let name = NamespacedName::new(namespace.unwrap_or(&instance.namespace), &name);
        let cause = if !instance.module.url.starts_with("oci://") {
            Some(
                "its module is in no registry; write an instance whose root is the module's folder in Git",
            )
        } else if names.contains(&name) {
            Some("another instance has that name but for - and _; rename one")
        } else {
            None
        };
        if let Some(cause) = cause {
            converted.losses.push(format!("instance {} is left out: {cause}", instance.name));
            continue;
        }
        converted
            .objects
            .extend([source(instance, &name), cue_instance(instance, &name, names.last())]);
        names.push(name);
    }
    if !bundle.runtime_variables.is_empty() {
        converted.losses.push(format!(
            "no runtime fills {}, so each has the default beside its attribute, or else is ${{NAME}}, \
             and any `if` was decided by that; write the real value into the bundle, or have the \
             postBuild of what applies these objects fill it",
            short_list(&bundle.runtime_variables)
        ));
    }
    let namespaces: BTreeSet<_> = bundle.instances.iter().map(|it| &it.namespace).collect();
    converted.warnings.push(format!(
        "unlike timoni, an instance does not create its namespace; declare {}",
        short_list(namespaces)
    ));
    if bundle.instances.iter().any(|instance| !instance.values.is_empty()) {
        let warning =
            "the values are in the clear; move secret ones to a Secret in spec.valuesFrom";
        converted.warnings.push(warning.to_owned());
    }
    converted
}

fn source(BundleInstance { module, .. }: &BundleInstance, name: &NamespacedName) -> Value {
    // As in Timoni, a digest wins over the tag.
    let mut reference = json!({"tag": module.version.as_deref().unwrap_or("latest")});
    if let Some(digest) = module.digest.as_deref().filter(|digest| !digest.is_empty()) {
        reference["digest"] = digest.into();
    }
    json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": "OCIRepository",
        "metadata": {"name": name.name, "namespace": name.namespace},
        "spec": {"interval": INTERVAL, "url": module.url, "ref": reference},
    })
}

fn cue_instance(
    instance: &BundleInstance,
    name: &NamespacedName,
    before: Option<&NamespacedName>,
) -> Value {
    let mut spec = json!({
        "interval": INTERVAL,
        "timeout": TIMEOUT,
        "sourceRef": {"kind": "OCIRepository", "name": name.name},
        "timoni": {"name": instance.name, "namespace": instance.namespace},
        "prune": true,
        "wait": true,
    });
    if !instance.values.is_empty() {
        spec["values"] = instance.values.clone().into();
    }
    if let Some(before) = before {
        spec["dependsOn"] = json!([{"name": before.name, "namespace": before.namespace}]);
    }
    json!({
        "apiVersion": API_VERSION,
        "kind": KIND,
        "metadata": {"name": name.name, "namespace": name.namespace},
        "spec": spec,
    })
}
