//! Turns a command's flags and files into what a build takes.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use serde_json::{Value, json};

use super::advice::advice_without_cluster;
use crate::{
    api::{DataKind, Decryption, Gate, Instance, KIND, Provider, Spec, Tag},
    cli::{
        Result,
        args::{BuildArgs, Global},
        kube::{Kube, text},
    },
    object::{GROUP, NamespacedName},
    redact::Redactor,
    render::{self, Inputs, References},
};

/// A build, before it has looked at the tree.
pub struct BuildRequest {
    pub name: NamespacedName,
    pub spec: Spec,
    /// Whether flags alone describe it.
    pub is_from_flags: bool,
    pub revision: String,
    pub origin_revision: Option<String>,
    /// The objects that the user's files hold besides the instance.
    pub data: Vec<Value>,
}

pub fn read(file: &Path) -> Result<Vec<u8>> {
    // It is kept, since `apply` reads its files more than once.
    static STDIN: LazyLock<Option<Vec<u8>>> =
        LazyLock::new(|| std::io::read_to_string(std::io::stdin()).ok().map(Vec::from));
    if file == "-" {
        return Ok(STDIN.clone().ok_or("cannot read standard input as text")?);
    }
    Ok(std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?)
}

pub fn documents(file: &Path) -> Result<Vec<Value>> {
    let all = render::documents(&file.display().to_string(), &read(file)?)?.into_iter();
    Ok(all
        .flat_map(|mut value| {
            if value["kind"] == "List" {
                serde_json::from_value(value["items"].take()).unwrap_or_default()
            } else {
                vec![value]
            }
        })
        .collect())
}

pub fn is_ours(object: &Value, kind: &str) -> bool {
    object["kind"] == kind && text(&object["apiVersion"]).starts_with(GROUP)
}

/// Reads a spec as strictly as the API server would, since a misspelt field changes the build.
pub fn parse_spec<T: serde::de::DeserializeOwned + serde::Serialize>(object: &Value) -> Result<T> {
    fn unknown(given: &Value, known: &Value, path: &str) -> Option<String> {
        match (given, known) {
            (Value::Object(given), Value::Object(known)) => {
                given.iter().find_map(|(key, field)| {
                    known.get(key).map_or(Some(format!("{path}.{key} is not a field")), |known| {
                        unknown(field, known, &format!("{path}.{key}"))
                    })
                })
            }
            (Value::Array(given), Value::Array(known)) => given
                .iter()
                .zip(known)
                .find_map(|(given, known)| unknown(given, known, &format!("{path}[]"))),
            (Value::String(given), Value::String(known)) if given != known => {
                Some(format!("{path} cannot be {given:?}"))
            }
            _ => None,
        }
    }
    let about = |problem: String| {
        format!("{} {}: {problem}", text(&object["kind"]), text(&object["metadata"]["name"]))
    };
    let spec: T = serde_json::from_value(object["spec"].clone())
        .map_err(|error| about(format!("spec: {error}")))?;
    unknown(&object["spec"], &json!(spec), "spec")
        .map_or(Ok(spec), |problem| Err(about(problem).into()))
}

impl BuildRequest {
    /// `name` is the command's own argument, and `live` the instance in the cluster.
    pub fn new(
        global: &Global,
        build_args: &BuildArgs,
        name: Option<&str>,
        namespace: &str,
        live: Option<&Instance>,
    ) -> Result<Self> {
        let mut data = Vec::new();
        for file in build_args.file.iter().chain(&build_args.data) {
            data.extend(documents(file)?);
        }
        let mut request = Self {
            is_from_flags: build_args.file.is_none() && live.is_none(),
            name: NamespacedName::new(
                global.namespace.as_deref().unwrap_or(namespace),
                name.or(build_args.name.as_deref()).unwrap_or("local"),
            ),
            spec: live.map_or(Spec { prune: true, ..Spec::default() }, |live| live.spec.clone()),
            revision: build_args
                .revision
                .clone()
                .or(live.and_then(|live| live.status.last_applied_revision.clone()))
                .unwrap_or("local".into()),
            origin_revision: live.and_then(|live| live.status.last_applied_origin_revision.clone()),
            data,
        };
        if let Some(file) = &build_args.file {
            let instance = pick(&request.data, file, build_args.name.as_deref(), name)?;
            let own = instance["metadata"]["namespace"]
                .as_str()
                .filter(|_| global.namespace.is_none() && live.is_none());
            request.name = NamespacedName::new(
                own.unwrap_or(&request.name.namespace),
                name.unwrap_or(text(&instance["metadata"]["name"])),
            );
            if live.is_some()
                && build_args.name.is_none()
                && instance["metadata"]["name"] != *request.name.name
            {
                let other = text(&instance["metadata"]["name"]);
                return Err(format!(
                    "{} holds CueInstance {other}, not {}; if you mean it, add --name {other}",
                    file.display(),
                    request.name.name
                )
                .into());
            }
            request.spec = parse_spec(instance)?;
        }
        overlay(&mut request.spec, build_args)?;
        Ok(request)
    }

    pub fn find(&self, kind: &str, name: &str) -> Option<&Value> {
        let is_here = |object: &Value| {
            kind == "Namespace"
                || object["metadata"]["namespace"]
                    .as_str()
                    .is_none_or(|namespace| namespace == self.name.namespace)
        };
        self.data.iter().rfind(|object| {
            object["kind"] == kind && object["metadata"]["name"] == name && is_here(object)
        })
    }

    /// `kube` supplies what the files lack.
    pub async fn inputs(
        &mut self,
        build_args: &BuildArgs,
        kube: Option<&Kube>,
        secrets: &mut Redactor,
    ) -> Result<Inputs> {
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
            references.extend(
                object.map(|object| ((kind, name.to_owned()), render::data_of(kind, &object))),
            );
        }
        // Whoever lacks the instance's keys and credentials has their own.
        let is_missing = |secret: &mut crate::api::LocalRef| {
            !references.contains_key(&(DataKind::Secret, secret.name.clone()))
        };
        self.spec.decryption.as_mut().map(|decryption| decryption.secret_ref.take_if(is_missing));
        self.spec.registry.as_mut().map(|registry| registry.secret_ref.take_if(is_missing));
        let inputs = Inputs::gather(
            &self.spec,
            &self.name,
            &self.revision,
            self.origin_revision.as_deref(),
            &references,
            secrets,
        );
        let mut inputs = match inputs {
            Err(error) if kube.is_none() => return Err(advice_without_cluster(&error).into()),
            other => other?,
        };
        add_own_credentials(&mut inputs);
        for file in &build_args.values_from_terraform {
            inputs.merge(super::terraform::outputs(file, secrets)?);
        }
        for file in &build_args.values {
            for values in documents(file)? {
                if !values.is_object() {
                    return Err(format!("{} must hold a map", file.display()).into());
                }
                inputs.merge(values);
            }
        }
        Ok(inputs)
    }
}

fn pick<'a>(
    objects: &'a [Value],
    file: &Path,
    chosen: Option<&str>,
    name: Option<&str>,
) -> Result<&'a Value> {
    let all: Vec<_> = objects.iter().filter(|object| is_ours(object, KIND)).collect();
    let wanted = chosen.or(name.filter(|_| all.len() > 1));
    let matching: Vec<_> = all
        .iter()
        .filter(|object| wanted.is_none_or(|name| object["metadata"]["name"] == name))
        .collect();
    let names = crate::text::list(all.iter().map(|object| text(&object["metadata"]["name"])));
    match matching[..] {
        [only] => Ok(only),
        _ if all.is_empty() => Err(format!("{} holds no CueInstance", file.display()).into()),
        _ => Err(format!(
            "{} holds these CueInstances: {names}; pick one with --name",
            file.display()
        )
        .into()),
    }
}

fn overlay(spec: &mut Spec, build_args: &BuildArgs) -> Result<()> {
    for (field, given) in [
        (&mut spec.root, &build_args.root),
        (&mut spec.path, &build_args.path),
        (&mut spec.package, &build_args.package),
    ] {
        if let Some(given) = given {
            field.clone_from(given);
        }
    }
    spec.expressions.extend_from_slice(&build_args.expression);
    spec.inputs.extend_from_slice(&build_args.input);
    spec.exclude.extend_from_slice(&build_args.exclude);
    if !build_args.manifests.is_empty() {
        spec.manifests
            .get_or_insert_default()
            .extend(build_args.manifests.iter().filter(|glob| !glob.is_empty()).cloned());
    }
    let images = build_args.build_artifacts.as_deref().map(images).transpose()?.unwrap_or_default();
    for (tags, given) in [
        (&mut spec.tags, [&images[..], &build_args.tag].concat()),
        (&mut spec.tag_vars, build_args.tag_var.clone()),
    ] {
        for (name, value) in given.iter().map(|tag| tag.split_once('=').unwrap_or((tag, ""))) {
            tags.retain(|tag| tag.name != name);
            tags.push(Tag { name: name.into(), value: value.into(), value_from: None });
        }
    }
    spec.gates
        .extend(build_args.gate.iter().map(|expr| Gate { name: expr.clone(), expr: expr.clone() }));
    let mut validate = build_args.schema.as_ref().map_or(
        json!(spec.validate),
        |schema| json!({"schema": schema, "mode": "Fail", "type": "all"}),
    );
    for (field, given) in [("mode", &build_args.mode), ("type", &build_args.subjects)] {
        if let Some(given) = given {
            validate[field] = given.as_str().into();
        }
    }
    spec.validate =
        serde_json::from_value(validate).map_err(|_| "--mode and --type need a schema")?;
    spec.command = build_args.command.clone().or(spec.command.take());
    spec.target_namespace = build_args.target_namespace.clone().or(spec.target_namespace.take());
    spec.target_namespace.iter().try_for_each(|name| crate::cli::kube::check_name(name))?;
    spec.allow_empty |= build_args.allow_empty;
    spec.decryption = spec.decryption.take().or(build_args
        .decrypt
        .then_some(Decryption { provider: Provider::Sops, secret_ref: None }));
    Ok(())
}

/// `registry.example/team/web-api` gives the tag `web_api`.
fn images(file: &Path) -> Result<Vec<String>> {
    let tag = |build: &Value| {
        let name = build["imageName"]
            .as_str()?
            .rsplit('/')
            .next()?
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        Some((name, build["tag"].as_str()?.to_owned()))
    };
    let tags = documents(file)?
        .first()
        .and_then(|all| all["builds"].as_array()?.iter().map(tag).collect::<Option<Vec<_>>>());
    let tags = tags.ok_or_else(|| {
        format!("{} is not what `skaffold build --file-output` writes", file.display())
    })?;
    match tags
        .iter()
        .find(|(name, image)| tags.iter().any(|other| other.0 == *name && other.1 != *image))
    {
        Some((name, _)) => Err(format!(
            "{}: two images would both be the tag {name}; pass them with -t",
            file.display()
        )
        .into()),
        None => Ok(tags.into_iter().map(|(name, image)| format!("{name}={image}")).collect()),
    }
}

/// A directory named by an environment variable, or else below the home directory.
pub fn home(variable: &str, otherwise: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(otherwise)))
}

fn add_own_credentials(inputs: &mut Inputs) {
    let read = |directory: Option<PathBuf>, file: &str| std::fs::read(directory?.join(file)).ok();
    if let Some(keys) = &mut inputs.keys {
        keys.extend(
            read(home("XDG_CONFIG_HOME", ".config"), "sops/age/keys.txt")
                .map(|text| ("own.agekey".to_owned(), text)),
        );
    }
    let docker = || {
        read(home("DOCKER_CONFIG", ".docker"), "config.json").filter(|text| {
            serde_json::from_slice::<Value>(text).is_ok_and(|file| file["auths"].is_object())
        })
    };
    inputs.registry_credentials = inputs.registry_credentials.take().or_else(docker);
}
