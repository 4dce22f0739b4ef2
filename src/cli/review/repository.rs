//! Finds and builds every instance of a repository.
//!
//! A build may declare further instances, and ConfigMaps and Secrets that others read. So building
//! goes in rounds, until one brings nothing new.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    num::NonZero,
    path::Path,
    sync::Arc,
};

use indicatif::ProgressBar;

use super::{
    InstanceId, Layout, Outcome,
    catalog::{Catalog, Entry, Provenance},
    clusters::ClusterName,
    declaration::Declaration,
    expand::{self, Candidate},
    outcome::{Built, Job, Trees},
};
use crate::{
    api::KIND,
    cli::{
        Result,
        builder::Builder,
        input::{Unreadable, is_ours, pick},
    },
    object::{NamespacedName, ObjectId},
    openapi::{Definition, Schemas},
    redact::Redactor,
    runtime::concurrently,
};

const MOST_ROUNDS: usize = 32;
const MOST_INSTANCES: usize = 20_000;

pub struct Repository {
    pub layout: Layout,
    /// They are sorted by id.
    pub instances: Vec<Reviewed>,
    /// These are the objects in the files that instances were taken from.
    pub in_files: Vec<Arc<Declaration>>,
    pub unreadable: Vec<Unreadable>,
    pub(super) catalog: Catalog,
    pub(super) trees: Trees,
}

pub struct Reviewed {
    pub candidate: Candidate,
    pub outcome: Arc<Outcome>,
}

/// Returns how many builds run at once. One more than there are cores keeps them all busy.
pub fn parallelism() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get) + 1
}

impl Repository {
    pub async fn build(
        builder: &Builder<'_>,
        layout: Layout,
        progress: &ProgressBar,
    ) -> Result<Self> {
        let mut repository = Self::read(builder, layout).await?;
        let roots = repository.roots(builder)?;
        let of_files = repository.catalog.clone();
        let mut outcomes = HashMap::new();
        let mut previous = None;
        for _ in 0..MOST_ROUNDS {
            let candidates = expand::candidates(&roots, &repository.instances);
            if candidates.len() > MOST_INSTANCES {
                let cure = "review a part of them with -f";
                return Err(
                    format!("there are more than {MOST_INSTANCES} instances; {cure}").into()
                );
            }
            let state = repository.round(candidates, builder, &mut outcomes, progress).await?;
            if !repository.layout.is_all || previous.as_ref() == Some(&state) {
                return Ok(repository);
            }
            previous = Some(state);
            repository.catalog = repository.with_built_objects(of_files.clone());
        }
        Err("the builds never settle; look for an instance that reads a ConfigMap or Secret which \
             its own build changes"
            .into())
    }

    pub fn get(&self, id: &InstanceId) -> Option<&Reviewed> {
        let from = self.instances.partition_point(|it| it.candidate.id < *id);
        self.instances.get(from).filter(|it| it.candidate.id == *id)
    }

    /// Returns each instance that has been built, with the cluster that gets its objects.
    pub fn builds(&self) -> impl Iterator<Item = (&InstanceId, ClusterName, &Built)> {
        self.instances.iter().filter_map(|Reviewed { candidate, outcome }| {
            let built = outcome.built()?;
            Some((&candidate.id, candidate.id.target(&built.context.spec), built))
        })
    }

    pub fn count_objects(&self) -> usize {
        self.builds().map(|(_, _, built)| built.objects.len()).sum()
    }

    /// Returns the secrets of the instance's build, and of those that have written its spec.
    pub fn secrets_of(&self, id: &InstanceId) -> Redactor {
        let mut secrets = Redactor::default();
        let ancestors = self.get(id).into_iter().flat_map(|it| &it.candidate.ancestors);
        for built in ancestors.chain([id]).filter_map(|id| self.get(id)?.outcome.built()) {
            secrets.extend(&built.secrets);
        }
        secrets
    }

    /// Returns the kinds that each cluster serves. Its own CRDs count most, then `given`, and then
    /// those of other clusters.
    pub fn schemas(&self, given: &[Arc<Definition>]) -> BTreeMap<ClusterName, Schemas> {
        let mut common = Schemas::bundled();
        common.extend(self.builds().flat_map(|(_, _, built)| &built.definitions).chain(given));
        let homes = self.instances.iter().map(|it| it.candidate.id.cluster.clone());
        let mut all: BTreeMap<_, _> = homes.map(|cluster| (cluster, common.clone())).collect();
        for (_, target, built) in self.builds() {
            all.entry(target).or_insert_with(|| common.clone()).extend(&built.definitions);
        }
        all
    }

    async fn read(builder: &Builder<'_>, layout: Layout) -> Result<Self> {
        let reader = builder.file_reader();
        let tree = if layout.is_all { std::slice::from_ref(&layout.directory) } else { &[] };
        let in_tree = reader.find(tree).await?;
        let named = reader.find(layout.files.as_deref().unwrap_or_default()).await?;
        let given = reader.find(&builder.args.data).await?.all()?;

        let [in_tree_objects, named_objects, given] = [in_tree.objects, named.objects, given]
            .map(|objects| objects.into_iter().map(Declaration::in_file).collect::<Vec<_>>());
        let mut catalog = Catalog::default();
        let found = in_tree_objects.iter().chain(&named_objects).map(|it| (it, Provenance::Found));
        for (declaration, provenance) in found.chain(given.iter().map(|it| (it, Provenance::Given)))
        {
            let cluster = cluster_of(&layout, declaration);
            catalog.add(Entry { declaration: Arc::clone(declaration), cluster, provenance });
        }
        let (in_files, unreadable) = match layout.files {
            Some(_) => (named_objects, named.unreadable),
            None => (in_tree_objects, in_tree.unreadable),
        };
        let trees = Trees::default();
        Ok(Self { layout, instances: Vec::new(), in_files, unreadable, catalog, trees })
    }

    /// Returns the instances that the review starts from.
    fn roots(&self, builder: &Builder<'_>) -> Result<Vec<Candidate>> {
        let Builder { global, args, kube, .. } = builder;
        let flag = global.namespace.as_deref();
        let default = flag.or(kube.map(|kube| &*kube.namespace)).unwrap_or("default");
        let candidate = |declaration: &Arc<Declaration>| {
            let ObjectId { namespace, name, .. } = &declaration.id;
            let is_kept = !namespace.is_empty() && (self.layout.is_all || flag.is_none());
            let name = NamespacedName::new(if is_kept { namespace } else { default }, name);
            let id = InstanceId { cluster: cluster_of(&self.layout, declaration), name };
            Candidate::new(id, Some(Arc::clone(declaration)))
        };
        Ok(match &self.layout.files {
            _ if self.layout.is_all => {
                self.in_files.iter().filter(|it| is_ours(&it.object, KIND)).map(candidate).collect()
            }
            Some(_) if self.unreadable.iter().any(|file| !file.is_template) => Vec::new(),
            Some(files) => {
                let objects = self.in_files.iter().map(|declaration| &declaration.object);
                vec![candidate(&self.in_files[pick(objects, files, args.name.as_deref(), None)?])]
            }
            None => {
                let name = NamespacedName::new(default, args.name.as_deref().unwrap_or("local"));
                vec![Candidate::new(InstanceId { cluster: ClusterName::default(), name }, None)]
            }
        })
    }

    /// Makes the candidates the repository's instances, and builds those that have no outcome yet.
    /// Returns the key of each one's job.
    async fn round(
        &mut self,
        candidates: Vec<Candidate>,
        builder: &Builder<'_>,
        outcomes: &mut HashMap<blake3::Hash, Arc<Outcome>>,
        progress: &ProgressBar,
    ) -> Result<BTreeSet<(InstanceId, Option<[u8; 32]>)>> {
        let Self { layout, catalog, trees, .. } = self;
        let layout = &*layout;
        let finish = |outcome: Outcome, declaration: Option<&Declaration>| {
            Arc::new(outcome.unless_unfilled(declaration.filter(|_| layout.is_all)))
        };
        let mut jobs = HashMap::new();
        let mut planned = Vec::new();
        for candidate in candidates {
            let declaration = candidate.declaration.clone();
            let plan = match Job::new(&candidate, builder, layout, catalog, trees).await? {
                Ok(job) => {
                    let key = job.key();
                    if !outcomes.contains_key(&key) {
                        jobs.insert(key, (job, declaration));
                    }
                    Ok(key)
                }
                Err(outcome) => Err(finish(outcome, declaration.as_deref())),
            };
            planned.push((candidate, plan));
        }
        progress.inc_length(jobs.len() as u64);
        let running = jobs.into_iter().map(async |(key, (job, declaration))| {
            let outcome = Box::pin(job.run(builder, layout)).await;
            progress.inc(1);
            (key, finish(outcome, declaration.as_deref()))
        });
        outcomes.extend(concurrently(parallelism(), running).await);

        let keys = planned
            .iter()
            .map(|(it, plan)| (it.id.clone(), plan.as_ref().ok().map(|key| *key.as_bytes())));
        let keys = keys.collect();
        let reviewed = planned.into_iter().map(|(candidate, plan)| {
            let outcome = plan.map_or_else(|outcome| outcome, |key| Arc::clone(&outcomes[&key]));
            Reviewed { candidate, outcome }
        });
        self.instances = reviewed.collect();
        Ok(keys)
    }

    fn with_built_objects(&self, mut catalog: Catalog) -> Catalog {
        for (_, cluster, built) in self.builds() {
            for declaration in built.objects.iter().cloned() {
                catalog.add(Entry {
                    declaration,
                    cluster: cluster.clone(),
                    provenance: Provenance::Built,
                });
            }
        }
        catalog
    }
}

/// Returns the identity that the cluster would give an object. A build knows only its own CRDs, and
/// takes the kinds of all others for namespaced.
pub fn placed(id: &ObjectId, schemas: &Schemas) -> ObjectId {
    match schemas.is_namespaced(&id.kind) {
        Some(false) => ObjectId { namespace: String::new(), ..id.clone() },
        _ => id.clone(),
    }
}

fn cluster_of(layout: &Layout, declaration: &Declaration) -> ClusterName {
    layout.cluster_of(declaration.origin.file_and_line().map_or(Path::new(""), |(file, _)| file))
}
