//! The engine for `spec.timoni`, which gives a module what `timoni` would, and reads its apply groups.

mod bundle;
mod defaults;
mod marshal;

use std::{collections::BTreeSet, path::PathBuf};

use serde_json::Value;

pub use self::bundle::{Bundle, BundleInstance};
use super::{
    Draft, Inputs, Setting, Versions, Warning,
    cue::{self, Program},
    documents, export,
    job::Job,
    objects,
    overlay::Overlay,
    values::{self, Literal},
};
use crate::{
    api::{Reason, Spec, rule_for},
    object::{GroupKind, NamespacedName, split_api_version},
    redact::Redactor,
    render,
    runtime::blocking,
    source::Tree,
    text::short_list,
};

/// These two are what `timoni build` assumes of a local module, when it has no cluster.
const UNPUBLISHED_VERSION: &str = "0.0.0-devel";
const ASSUMED_KUBERNETES: &str = "1.36.3";
const VALUES_FILE: &str = "values.cue";
/// Timoni declares these in every module, which may then refer to them.
const DEFINITIONS: &str = "#Timoni: _\n#HealthCheck: _\n#HealthCheckForCondition: _";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("spec.timoni excludes spec.expressions, spec.command, spec.inputs and spec.valuesPath")]
    ExcludedField,
    #[error(
        "this is no Timoni module, which has timoni.apiVersion: \"v1alpha1\"; correct spec.root, or \
         use spec.expressions in place of spec.timoni"
    )]
    NotAModule,
    #[error(
        "the artifact holds only the cue.mod of a Timoni module; set spec.timoni to get the rest"
    )]
    FirstLayer,
    #[error("bundle.instances.{name:?}: {problem}")]
    Bundle { name: String, problem: serde_json::Error },
}

pub fn check(spec: &Spec) -> Result<(), Error> {
    let has_other = !spec.expressions.is_empty()
        || spec.command.is_some()
        || !spec.inputs.is_empty()
        || spec.values_path.is_some();
    if spec.timoni.is_some() && has_other { Err(Error::ExcludedField) } else { Ok(()) }
}

pub fn looks_like_module(overlay: &Overlay) -> bool {
    overlay.has(&overlay.path.join("timoni.cue"))
}

/// Whether the tree is the first layer of a published module, which is all that Flux delivers.
pub fn is_first_layer(tree: &Tree) -> bool {
    tree.has_directory("cue.mod/pkg/timoni.sh".as_ref())
        && tree.files("".as_ref()).iter().all(|file| file.starts_with("cue.mod"))
}

/// Adds Timoni's tags, unless the spec has set them, and its variables.
pub fn add_settings(inputs: &mut Inputs, spec: &Spec, own: &NamespacedName, versions: Versions) {
    let Some(timoni) = &spec.timoni else { return };
    let namespace = timoni.namespace.as_ref().or(spec.target_namespace.as_ref());
    for (name, value) in [
        ("name", timoni.name.as_ref().unwrap_or(&own.name)),
        ("namespace", namespace.unwrap_or(&own.namespace)),
    ] {
        if inputs.tags.iter().all(|tag| tag.name != name) {
            inputs.tags.push(Setting { is_optional: true, ..Setting::public(name, Some(value)) });
        }
    }
    inputs.variables.extend([
        Setting::public("moduleVersion", versions.module.or(Some(UNPUBLISHED_VERSION))),
        Setting::public("kubeVersion", versions.kubernetes.or(Some(ASSUMED_KUBERNETES))),
    ]);
}

/// Timoni reads this file by its name, even if it is no part of the package.
pub fn defaults_file(overlay: &Overlay) -> Option<PathBuf> {
    Some(overlay.path.join(VALUES_FILE)).filter(|file| overlay.has(file))
}

/// Gives the program Timoni's definitions, and the values in place of its `values.cue`.
pub async fn complete(
    job: &Job,
    program: &mut Program,
    layers: &[Literal],
    secrets: &mut Redactor,
) -> Result<(), render::Error> {
    program.add_file("definitions", DEFINITIONS);
    if layers.is_empty() {
        return Ok(());
    }
    let mut merged = Literal::default();
    if let Some(file) = defaults_file(&program.overlay) {
        let tree = program.overlay.tree.clone();
        let files = std::slice::from_ref(&file);
        let (job, mut alone) = export::load(job, &tree, files, str::to_owned, secrets).await?;
        alone.add_file("empty", "values: {}");
        let exported = cue::export(&job, &alone, Some("values")).await?;
        merged = Literal::of_export(&exported)
            .ok_or_else(|| values::Error::NotAMap(file.display().to_string()))?;
        program.overlay.write(file, "");
    }
    for layer in layers {
        merged = defaults::overlay(layer.clone(), merged);
    }
    program.add_values(&format!("values: {merged}"));
    Ok(())
}

/// Returns the objects, each in the wave of its group. A warning may be added to `warnings`.
pub async fn objects(
    job: &Job,
    program: &Program,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Draft>, render::Error> {
    let program = marshal::with_functions(program);
    let expressions = [
        "timoni.apiVersion",
        "timoni.instance",
        "timoni.apply",
        "_zzJson(timoni.apply)",
        "_zzYaml(timoni.apply)",
        r#"[for check in timoni.healthChecks {[check.group, [if check.kind != _|_ {check.kind}, ""][0]]}]"#,
    ];
    let [version, instance, groups, json, yaml, checks] =
        cue::values_of(job, &program, expressions).await?;
    if !version.is_ok_and(|version| version == "v1alpha1") {
        return Err(Error::NotAModule.into());
    }
    // Timoni refuses an instance that lacks a value, even one that no object uses.
    let (_, groups, json, yaml) = (instance?, groups?, json?, yaml?);
    let drafts = blocking(move || in_groups(groups, &json, &yaml)).await?;
    warnings.extend(unevaluated(&checks.unwrap_or_default(), &drafts, &job.spec));
    Ok(drafts)
}

fn in_groups(mut groups: Value, json: &Value, yaml: &Value) -> Result<Vec<Draft>, render::Error> {
    // Timoni passes bytes through YAML, so they arrive as they are, and not as JSON's base64.
    if let Some(yaml) = yaml.as_str().filter(|yaml| yaml.contains("!!binary")) {
        groups = documents::values("timoni.apply", yaml.as_bytes())?.pop().unwrap_or_default();
    }
    let mut drafts = Vec::new();
    for (wave, name) in (0..).zip(marshal::field_names(json)) {
        let group = groups.get_mut(&name).map(Value::take).unwrap_or_default();
        let found = objects::in_value(group, &objects::select("timoni.apply", &name))?;
        drafts.extend(found.into_iter().map(|it| Draft { origin: it.origin.in_wave(wave), ..it }));
    }
    Ok(drafts)
}

/// Warns of the kinds that the module's own health checks would judge, unless the spec has a rule.
fn unevaluated(checks: &Value, drafts: &[Draft], spec: &Spec) -> Option<Warning> {
    let mut kinds = BTreeSet::new();
    for Draft { value, .. } in drafts {
        let (group, _) = split_api_version(value["apiVersion"].as_str().unwrap_or_default());
        let kind = value["kind"].as_str().unwrap_or_default();
        let is_checked = |check: &Value| check[0] == group && (check[1] == kind || check[1] == "");
        if checks.as_array().into_iter().flatten().any(is_checked)
            && rule_for(&GroupKind::new(group, kind), &spec.health_check_exprs).is_none()
        {
            kinds.insert(kind);
        }
    }
    let is_waited_for = spec.wait || drafts.iter().any(|draft| draft.origin.wave() > 0);
    (is_waited_for && !kinds.is_empty()).then(|| Warning {
        reason: Reason::KeyIgnored,
        message: format!(
            "timoni.healthChecks is not evaluated, so kstatus judges {}; give each a rule in \
             spec.healthCheckExprs",
            short_list(kinds)
        ),
    })
}
