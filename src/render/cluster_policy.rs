//! CuePolicies: which objects each one judges, and its verdicts. Each is evaluated in its own
//! module, which the tenant's files never join.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use serde_json::json;

use super::{Error, Inputs, References, Renderer, Request, Violation, policy, program::Program};
use crate::{
    api::{Labels, Manifest, Mode, Name, ObjectId, PolicySpec, Redactor, Spec},
    tree::Tree,
};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub struct Policy {
    pub name: String,
    pub spec: PolicySpec,
    /// The error says why it cannot be loaded.
    pub schema: Result<Arc<Schema>, String>,
}

pub struct Schema {
    /// Equal keys give equal verdicts.
    pub key: blake3::Hash,
    spec: Spec,
    inputs: Inputs,
    program: Program,
    secrets: Redactor,
}

/// The namespaces that a build touches, each with the labels that the build itself gives it.
pub struct Footprint {
    home: String,
    namespaces: BTreeMap<String, Option<Labels>>,
}

/// A policy that judges some of a build.
#[derive(Clone)]
pub struct Selected {
    pub policy: Arc<Policy>,
    /// `None` for every object.
    namespaces: Option<BTreeSet<String>>,
}

/// Each schema's verdicts, by the hash of the object.
#[derive(Default)]
pub struct Verdicts(HashMap<blake3::Hash, HashMap<blake3::Hash, Vec<Violation>>>);

#[derive(Clone)]
pub struct Breach {
    /// `None` for the instance's own `validate`.
    pub policy: Option<String>,
    pub mode: Mode,
    /// The error is a policy that gave no verdict, in a mode that lets the build pass.
    pub violation: Result<Violation, String>,
}

impl std::fmt::Display for Breach {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.policy.iter().try_for_each(|name| write!(f, "CuePolicy {name}: "))?;
        match &self.violation {
            Ok(violation) => violation.fmt(f),
            Err(problem) => f.write_str(problem),
        }
    }
}

impl Breach {
    /// The object that is not to be applied, though others are.
    pub fn dropped(&self) -> Option<&ObjectId> {
        self.violation
            .as_ref()
            .ok()
            .filter(|_| self.mode == Mode::Drop)
            .map(|violation| &violation.id)
    }
}

impl Selected {
    pub fn everywhere(policy: &Arc<Policy>) -> Self {
        Self { policy: Arc::clone(policy), namespaces: None }
    }
}

impl PartialEq for Selected {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.policy, &other.policy) && self.namespaces == other.namespaces
    }
}

/// A Namespace counts as being in itself.
fn namespace_of(id: &ObjectId) -> &str {
    if id.kind.is_namespace() { &id.name } else { &id.namespace }
}

impl Footprint {
    pub fn new<'a>(home: &str, manifests: impl Iterator<Item = &'a Manifest>) -> Self {
        let mut namespaces = BTreeMap::from([(home.to_owned(), None)]);
        for manifest in manifests.filter(|manifest| !namespace_of(manifest.id()).is_empty()) {
            let declared = namespaces.entry(namespace_of(manifest.id()).to_owned()).or_default();
            if manifest.id().kind.is_namespace() {
                let labels =
                    manifest.value()["metadata"]["labels"].as_object().into_iter().flatten();
                *declared = Some(
                    labels
                        .map(|(key, value)| {
                            (key.clone(), value.as_str().unwrap_or_default().to_owned())
                        })
                        .collect(),
                );
            }
        }
        Self { home: home.to_owned(), namespaces }
    }

    pub fn home(&self) -> &str {
        &self.home
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &String> {
        self.namespaces.keys()
    }

    /// A namespace is selected by the labels that it has, and also by those that it is about to
    /// get. Otherwise the objects of a new namespace would be applied before its policy held.
    pub fn select(
        &self,
        policies: &[Arc<Policy>],
        live: impl Fn(&str) -> Option<Labels>,
    ) -> Vec<Selected> {
        let select = |policy: &Arc<Policy>| {
            let is_selected = |(name, declared): &(&String, &Option<Labels>)| {
                let named = |mut labels: Labels| {
                    labels.insert(NAME_LABEL.to_owned(), (*name).clone());
                    labels
                };
                let now = live(name);
                let soon = (*declared).clone().map(|declared| {
                    now.clone().unwrap_or_default().into_iter().chain(declared).collect()
                });
                let states = [now.or(soon.is_none().then(Labels::new)), soon, (*declared).clone()];
                states.into_iter().flatten().any(|labels| policy.spec.selects(&named(labels)))
            };
            let namespaces: BTreeSet<_> =
                self.namespaces.iter().filter(is_selected).map(|(name, _)| name.clone()).collect();
            (!namespaces.is_empty()).then(|| Selected {
                policy: Arc::clone(policy),
                namespaces: Some(namespaces).filter(|some| !some.contains(&self.home)),
            })
        };
        policies.iter().filter_map(select).collect()
    }
}

impl Renderer {
    /// `digest` names the tree's content. The error is ready to be shown to tenants.
    pub async fn load_schema(
        &self,
        policy: &PolicySpec,
        tree: Arc<Tree>,
        digest: &str,
        references: &References,
    ) -> Result<Arc<Schema>, Error> {
        policy.check_selector().map_err(Error::Invalid)?;
        let (spec, mut secrets) = (policy.as_instance(), Redactor::default());
        let inputs = Inputs::gather(
            &spec,
            &Name::new(policy.namespace(), ""),
            ("", None),
            references,
            &mut secrets,
        )?;
        let request = Request { tree, spec: &spec, inputs: &inputs, timeout: Duration::MAX };
        let loaded = async {
            let build = self.build(&request, &mut Redactor::default()).await?;
            self.judge(&request, &build).await?;
            build.program.ok_or_else(|| Error::Invalid("it has no CUE package".into()))
        };
        let program = loaded.await.map_err(|error| error.redacted(&secrets))?;
        let key = blake3::hash(
            json!([
                digest,
                policy.root,
                policy.path,
                policy.package,
                policy.schema,
                policy.registry
            ])
            .to_string()
            .as_bytes(),
        );
        Ok(Arc::new(Schema { key, spec, inputs, program, secrets }))
    }

    /// Runs `cue` only for objects that `verdicts` lacks, and leaves it with the current ones.
    /// The error is from a policy that blocks, and has given no verdict.
    pub async fn enforce(
        &self,
        selection: &[Selected],
        manifests: &[Manifest],
        verdicts: &mut Verdicts,
        timeout: Duration,
    ) -> Result<Vec<Breach>, String> {
        let (mut old, mut breaches) = (std::mem::take(verdicts), Vec::new());
        let hashes: Vec<_> = manifests
            .iter()
            .map(|manifest| blake3::hash(manifest.value().to_string().as_bytes()))
            .collect();
        for Selected { policy, namespaces } in selection {
            let is_subject = |(manifest, _): &(&Manifest, _)| {
                policy.spec.covers(&manifest.id().kind)
                    && namespaces
                        .as_ref()
                        .is_none_or(|some| some.contains(namespace_of(manifest.id())))
            };
            let subjects: Vec<_> =
                manifests.iter().zip(hashes.iter().copied()).filter(is_subject).collect();
            let found = match &policy.schema {
                _ if subjects.is_empty() => Ok(Vec::new()),
                Ok(schema) => {
                    let (old, new) = (
                        old.0.entry(schema.key).or_default(),
                        verdicts.0.entry(schema.key).or_default(),
                    );
                    new.extend(subjects.iter().filter_map(|(_, hash)| old.remove_entry(hash)));
                    let found = self.apply_schema(schema, &subjects, new, timeout).await;
                    found.map_err(|error| {
                        format!("gave no verdict: {}", error.redacted(&schema.secrets))
                    })
                }
                Err(problem) => Err(format!("cannot be loaded: {problem}")),
            };
            let breach = |violation| Breach {
                policy: Some(policy.name.clone()),
                mode: policy.spec.mode,
                violation,
            };
            match found {
                Ok(violations) => breaches.extend(violations.into_iter().map(Ok).map(breach)),
                Err(problem) if policy.spec.mode >= Mode::Drop => {
                    return Err(format!(
                        "nothing is applied, because CuePolicy {} {problem}",
                        policy.name
                    ));
                }
                Err(problem) => breaches.push(breach(Err(problem))),
            }
        }
        Ok(breaches)
    }

    async fn apply_schema(
        &self,
        schema: &Schema,
        subjects: &[(&Manifest, blake3::Hash)],
        known: &mut HashMap<blake3::Hash, Vec<Violation>>,
        timeout: Duration,
    ) -> Result<Vec<Violation>, Error> {
        let unknown: Vec<_> =
            subjects.iter().filter(|(_, hash)| !known.contains_key(hash)).collect();
        if let Some(validate) = schema.spec.validate.as_ref().filter(|_| !unknown.is_empty()) {
            let (cue, manifests) = (
                self.cue(&schema.spec, &schema.inputs, timeout),
                unknown.iter().map(|(manifest, _)| *manifest).collect::<Vec<_>>(),
            );
            let mut by_id = BTreeMap::<_, Vec<_>>::new();
            for violation in
                policy::judge(&cue, &schema.program, &validate.schema, &manifests).await?
            {
                by_id.entry(violation.id.clone()).or_default().push(violation);
            }
            known.extend(
                unknown.iter().map(|(manifest, hash)| {
                    (*hash, by_id.remove(manifest.id()).unwrap_or_default())
                }),
            );
        }
        Ok(subjects.iter().filter_map(|(_, hash)| known.get(hash)).flatten().cloned().collect())
    }
}
