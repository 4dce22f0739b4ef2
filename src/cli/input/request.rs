//! Decides which instance a command builds, and gathers its inputs.
//!
//! Flags win over the file given with `-f`, and that file wins over the instance in the cluster.

use std::path::Path;

use serde_json::Value;

use super::{
    FileReader, advice::advice_without_cluster, credentials, flags, is_ours, parse_spec, terraform,
};
use crate::{
    api::{KIND, Spec},
    cli::{
        Result,
        args::{BuildArgs, Global},
        kube::Kube,
    },
    instances::Instance,
    object::{NamespacedName, is_release},
    redact::Redactor,
    render::{self, Inputs, References, Renderer, Values, Versions},
    text::short_list,
};

/// What a command is to build, as far as that is known without reading the source.
pub struct BuildRequest {
    pub name: NamespacedName,
    pub spec: Spec,
    /// Whether flags alone describe it, with no instance from a file or from the cluster.
    pub is_from_flags: bool,
    pub revision: String,
    pub origin_revision: Option<String>,
    /// The version under which the source was published, and that of the cluster, if they are known.
    pub module_version: Option<String>,
    pub kubernetes_version: Option<String>,
    optional_tags: Vec<String>,
    /// The objects in the files given with `-f` and `--data`.
    pub data: Vec<Value>,
}

impl BuildRequest {
    /// `name` is the command's own argument, `namespace` the kubeconfig's default, and `live` the
    /// instance in the cluster.
    pub async fn new(
        global: &Global,
        build_args: &BuildArgs,
        name: Option<&str>,
        namespace: &str,
        live: Option<&Instance>,
        renderer: &Renderer,
    ) -> Result<Self> {
        let reader = FileReader { renderer, timeout: global.timeout };
        let mut data = Vec::new();
        for file in build_args.file.iter().chain(&build_args.data) {
            data.extend(reader.objects(file).await?);
        }
        let namespace = global.namespace.as_deref().unwrap_or(namespace);
        let (name, mut spec) = if let Some(file) = &build_args.file {
            let instance = pick(&data, file, build_args.name.as_deref(), name)?;
            let own_name = name_of(instance);
            let name = name.unwrap_or(own_name);
            if live.is_some() && build_args.name.is_none() && own_name != name {
                return Err(format!(
                    "{} holds CueInstance {own_name}, not {name}; if you mean it, add --name {own_name}",
                    file.display()
                )
                .into());
            }
            let namespace = match instance["metadata"]["namespace"].as_str() {
                Some(own) if global.namespace.is_none() && live.is_none() => own,
                _ => namespace,
            };
            (NamespacedName::new(namespace, name), parse_spec(instance, file)?)
        } else {
            let name = name.or(build_args.name.as_deref()).unwrap_or("local");
            let spec =
                live.map_or(Spec { prune: true, ..Spec::default() }, |live| live.spec.clone());
            (NamespacedName::new(namespace, name), spec)
        };
        let optional_tags = flags::apply(&mut spec, build_args)?;

        let applied_revision = live.and_then(|live| live.status.last_applied_revision.clone());
        Ok(Self {
            name,
            spec,
            is_from_flags: build_args.file.is_none() && live.is_none(),
            revision: build_args.revision.clone().or(applied_revision).unwrap_or("local".into()),
            origin_revision: live.and_then(|live| live.status.last_applied_origin_revision.clone()),
            module_version: None,
            kubernetes_version: None,
            optional_tags,
            data,
        })
    }

    /// Finds an object of the instance's namespace in the user's files. The last one given wins.
    pub fn find(&self, kind: &str, name: &str) -> Option<&Value> {
        let is_in_namespace = |object: &Value| {
            let namespace = object["metadata"]["namespace"].as_str();
            kind == "Namespace"
                || namespace.is_none_or(|namespace| namespace == self.name.namespace)
        };
        self.data.iter().rfind(|object| {
            object["kind"] == kind && object["metadata"]["name"] == name && is_in_namespace(object)
        })
    }

    /// Gathers the build's inputs. `kube` supplies the ConfigMaps and Secrets that the files lack.
    pub async fn inputs(
        &mut self,
        build_args: &BuildArgs,
        kube: Option<&Kube>,
        reader: FileReader<'_>,
        secrets: &mut Redactor,
    ) -> Result<Inputs> {
        let references = self.references(kube).await?;
        credentials::forget_missing(&mut self.spec, &references);
        let versions = Versions {
            revision: &self.revision,
            origin_revision: self.origin_revision.as_deref(),
            module: self.module_version.as_deref(),
            kubernetes: self.kubernetes_version.as_deref(),
        };
        let gathered = Inputs::gather(&self.spec, &self.name, versions, &references, secrets);
        let mut inputs = match gathered {
            Err(error) if kube.is_none() => return Err(advice_without_cluster(&error).into()),
            other => other?,
        };
        credentials::add_own(&mut inputs);
        for tag in &mut inputs.tags {
            tag.is_optional |= self.optional_tags.contains(&tag.name);
        }
        for file in &build_args.values_from_terraform {
            inputs.values.push(Values::Plain(terraform::outputs(file, secrets)?));
        }
        for file in &build_args.values {
            let values = reader.values(file, build_args, &self.spec, &inputs, secrets).await?;
            inputs.values.push(values);
        }
        Ok(inputs)
    }

    async fn references(&self, kube: Option<&Kube>) -> Result<References> {
        let mut references = References::new();
        for (kind, name) in self.spec.references() {
            let id = kind.id(&self.name.namespace, name);
            let object = match (self.find(&id.kind.kind, name), kube) {
                (Some(object), _) if object["sops"].is_object() => {
                    return Err(
                        format!("{id} is encrypted; give its decrypted form with --data").into()
                    );
                }
                (None, Some(kube)) => kube
                    .reader()
                    .look_up(&id, "v1")
                    .await
                    .map_err(|error| error.about(&id, "read"))?,
                (found, _) => found.cloned(),
            };
            if let Some(object) = object.filter(|object| !is_release(object)) {
                references.insert((kind, name.to_owned()), render::data_of(kind, &object));
            }
        }
        Ok(references)
    }
}

/// Picks the CueInstance that `--name` names. Without that flag it picks the only one, or among
/// several the one that the command's own `argument` names.
fn pick<'a>(
    objects: &'a [Value],
    file: &Path,
    name_flag: Option<&str>,
    argument: Option<&str>,
) -> Result<&'a Value> {
    let instances: Vec<_> = objects.iter().filter(|object| is_ours(object, KIND)).collect();
    let wanted = if instances.len() > 1 { name_flag.or(argument) } else { name_flag };
    let matching: Vec<_> = (instances.iter().copied())
        .filter(|instance| wanted.is_none_or(|name| instance["metadata"]["name"] == name))
        .collect();
    let file = file.display();
    match matching[..] {
        [only] => Ok(only),
        _ if instances.is_empty() => Err(format!("{file} holds no CueInstance").into()),
        _ => {
            let names = short_list(instances.into_iter().map(name_of));
            Err(format!("{file} holds these CueInstances: {names}; pick one with --name").into())
        }
    }
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}
