//! CuePolicies for `vet` and `diff`, from a folder or from the cluster.

use std::{collections::HashMap, path::Path, sync::Arc};

use kube::api::ListParams;
use serde_json::json;

use super::{BuildRequest, documents, is_ours, parse_spec};
use crate::{
    api::{CuePolicy, POLICY_KIND, PolicySpec},
    cli::{
        Result,
        kube::{Kube, text},
        term,
    },
    failure::Failure,
    object::{Labels, ObjectId},
    policy::{MatchedPolicy, Policy, TargetNamespaces},
    render::{self, References, Renderer},
    runtime::Scratch,
    source::{self, Artifact, Artifacts},
    text::{Size, describe},
};

#[derive(Default)]
pub struct Policies(Option<Vec<Arc<Policy>>>);

impl Policies {
    pub fn are_given(&self) -> bool {
        self.0.is_some()
    }

    /// The source of each is the folder, or the nearest parent of it that has the policy's `root`.
    pub async fn from_folder(folder: &Path, renderer: &Renderer) -> Result<Self> {
        let unreadable = |error| format!("cannot read {}: {error}", folder.display());
        let (tree, mut policies) =
            (source::local::read(folder, "").map_err(unreadable)?, Vec::new());
        let files = tree.files(Path::new("")).iter().filter(|file| {
            file.extension().is_some_and(|e| {
                ["yaml", "yml", "json"].iter().any(|known| e.eq_ignore_ascii_case(known))
            })
        });
        for file in files.map(|file| tree.path().join(file)) {
            // Other files there may be templates, or anything else.
            if !render::mentions(&std::fs::read(&file)?, POLICY_KIND) {
                continue;
            }
            for object in documents(&file)?.iter().filter(|object| is_ours(object, POLICY_KIND)) {
                let mut spec: PolicySpec = parse_spec(object)?;
                spec.registry.as_mut().map(|registry| registry.secret_ref.take());
                let top = tree
                    .path()
                    .ancestors()
                    .find(|top| top.join(spec.root.trim_start_matches('/')).is_dir())
                    .unwrap_or(tree.path());
                let source = source::local::read(top, "").map_err(unreadable)?;
                let schema = renderer
                    .load_schema(&spec, source.into(), &top.to_string_lossy(), &References::new())
                    .await;
                policies.push(Arc::new(Policy {
                    name: text(&object["metadata"]["name"]).into(),
                    spec,
                    schema: schema.map_err(|error| describe(&error)),
                }));
            }
        }
        policies.sort_by(|a, b| a.name.cmp(&b.name));
        if policies.is_empty() {
            Err(format!("{} holds no CuePolicy", folder.display()).into())
        } else {
            Ok(Self(Some(policies)))
        }
    }

    pub async fn from_cluster(kube: &Kube, renderer: &Renderer, scratch: &Scratch) -> Result<Self> {
        let listed = match kube.api::<CuePolicy>(None).list(&ListParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
            Err(kube::Error::Api(status)) => {
                return Err(format!(
                    "{}; use --policies DIR, or for diff --no-cluster-policies",
                    status.message
                )
                .into());
            }
            other => other?.items,
        };
        let limits = source::Limits {
            packed: Size(1 << 30),
            unpacked: Size(4 << 30),
            files: 1 << 20,
            cache: Size(4 << 30),
        };
        let http = reqwest::Client::builder().build().map_err(|error| describe(&error))?;
        let (artifacts, mut policies) =
            (Artifacts::new(http, scratch.path().into(), limits), Vec::new());
        for object in listed.iter().map(|object| json!(object)) {
            let spec: PolicySpec = serde_json::from_value(object["spec"].clone())
                .map_err(|error| error.to_string())?;
            let schema =
                load(kube, renderer, &artifacts, &spec).await.map_err(|failure| failure.message);
            policies.push(Arc::new(Policy {
                name: text(&object["metadata"]["name"]).into(),
                spec,
                schema,
            }));
        }
        Ok(Self(Some(policies)))
    }

    pub async fn select(
        &self,
        footprint: &TargetNamespaces,
        request: &BuildRequest,
        kube: Option<&Kube>,
    ) -> Result<Vec<MatchedPolicy>> {
        let (policies, mut labels) =
            (self.0.as_deref().unwrap_or_default(), HashMap::<&str, Labels>::new());
        if policies.iter().all(|policy| policy.spec.namespace_selector.is_none()) {
            return Ok(footprint.select(policies, |_| None));
        }
        for name in footprint.namespaces() {
            let object = match (request.find("Namespace", name), kube) {
                (None, Some(kube)) => {
                    kube.reader().look_up(&ObjectId::new("", "Namespace", "", name), "v1").await?
                }
                (found, _) => found.cloned(),
            };
            labels.extend(object.map(|mut object| {
                (
                    &**name,
                    serde_json::from_value(object["metadata"]["labels"].take()).unwrap_or_default(),
                )
            }));
        }
        if kube.is_none() && !labels.contains_key(footprint.home()) {
            term::warn(&format!(
                "the labels of namespace {} are not known, so every policy is taken to select it; give the Namespace with --data",
                footprint.home()
            ));
            return Ok(policies.iter().map(MatchedPolicy::everywhere).collect());
        }
        Ok(footprint.select(policies, |name| labels.get(name).cloned()))
    }
}

async fn load(
    kube: &Kube,
    renderer: &Renderer,
    artifacts: &Artifacts,
    spec: &PolicySpec,
) -> std::result::Result<Arc<render::Schema>, Failure> {
    let id = spec.source_ref.id("");
    let mut source = kube
        .reader()
        .look_up(&id, "v1")
        .await?
        .ok_or_else(|| source::Error::Missing(id.clone()))?;
    let artifact: Artifact = serde_json::from_value(source["status"]["artifact"].take())
        .map_err(|_| source::Error::NoArtifact(id))?;
    let tree = artifacts.fetch(&artifact, kube.timeout).await.map_err(Failure::from).map_err(|failure| {
        let cure = "from outside the cluster, port-forward source-controller and set SOURCE_CONTROLLER_LOCALHOST, or use --policies DIR";
        Failure { message: format!("{}; {cure}", failure.message), ..failure }
    })?;
    let mut references = References::new();
    for (kind, name) in spec.as_instance().references() {
        let secret = kube.reader().look_up(&kind.id(spec.namespace(), name), "v1").await?;
        references
            .extend(secret.map(|secret| ((kind, name.to_owned()), render::data_of(kind, &secret))));
    }
    Ok(renderer.load_schema(spec, tree, &artifact.digest, &references).await?)
}
