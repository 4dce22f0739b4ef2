//! Judges each build by its own `spec.validate`, and by the CuePolicies of its cluster.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use serde_json::Value;

use super::finding::{Check, Finding, Level, Rule, steps};
use crate::{
    api::{Mode, POLICY_KIND, PolicySpec},
    cli::{
        Result,
        builder::Builder,
        input::{
            policies::{self, Policies},
            spec_of,
        },
        review::{
            Place, Repository, clusters::ClusterName, declaration::Declaration, outcome::Built,
            parallelism,
        },
    },
    object::{GROUP, ObjectId},
    policy::{Policy, PolicyViolation, SchemaState},
    render::{field_at, has_stand_in},
    runtime::concurrently,
};

pub async fn check(repository: &mut Repository, builder: &Builder<'_>) -> Result<Vec<Finding>> {
    let mut loader = Loader { builder, loaded: HashMap::new(), findings: Vec::new() };
    let by_cluster = loader.by_cluster(repository).await?;
    let repository = &*repository;
    let judged = repository.builds().map(async |(id, _, built)| {
        let policies = by_cluster[&id.cluster].clone();
        let mut builder = Builder { policies, ..builder.clone() };
        let namespace = |name: &str| {
            let near = built.context.instance.as_deref();
            Some(&repository.catalog.find(&ObjectId::namespace(name), &id.cluster, near)?.object)
        };
        let result = Box::pin(builder.validate(&built.compiled, namespace)).await?;
        let violations = result.violations.iter().filter(|it| !has_stand_in(&it.to_string()));
        let unjudged = result
            .failed_closed
            .iter()
            .map(|it| Finding::new(Check::Build, Level::Error, it.to_string()));
        let found = unjudged.chain(violations.map(|it| located(it, built)));
        let warnings =
            builder.warnings.iter().map(|it| Finding::new(Check::Policy, Level::Warning, it));
        Ok(found.map(|finding| finding.of(id)).chain(warnings).collect::<Vec<_>>())
    });
    let judged =
        concurrently(parallelism(), judged).await.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(judged.into_iter().flatten().chain(loader.findings).collect())
}

/// Returns the policies that judge some instance of the repository.
pub async fn policies_of(
    repository: &mut Repository,
    builder: &Builder<'_>,
) -> Result<Vec<Arc<Policy>>> {
    let mut loader = Loader { builder, loaded: HashMap::new(), findings: Vec::new() };
    Ok(loader.by_cluster(repository).await?.into_values().flat_map(|it| it.0).collect())
}

/// Loads each policy of the repository once, however many clusters have it.
struct Loader<'a> {
    builder: &'a Builder<'a>,
    loaded: HashMap<String, Option<Arc<Policy>>>,
    findings: Vec<Finding>,
}

impl Loader<'_> {
    async fn by_cluster(
        &mut self,
        repository: &mut Repository,
    ) -> Result<BTreeMap<ClusterName, Policies>> {
        let clusters: BTreeSet<_> =
            repository.instances().map(|it| it.candidate.id.cluster.clone()).collect();
        let mut by_cluster = BTreeMap::new();
        for cluster in clusters {
            let policies = self.of_cluster(repository, &cluster).await?;
            by_cluster.insert(cluster, policies);
        }
        Ok(by_cluster)
    }

    /// Returns the policies that flags name, and those of the repository that have other names.
    async fn of_cluster(
        &mut self,
        repository: &mut Repository,
        cluster: &ClusterName,
    ) -> Result<Policies> {
        let mut all = self.builder.policies.0.clone();
        let entries = repository.catalog.of_kind(POLICY_KIND).filter(|_| repository.layout.is_all);
        let mut names: BTreeSet<_> =
            entries.map(|entry| entry.declaration.id.name.clone()).collect();
        names.retain(|name| all.iter().all(|given| given.name != *name));
        for name in names {
            let id = ObjectId::new(GROUP, POLICY_KIND, "", &name);
            let Some(declaration) = repository.catalog.find(&id, cluster, None).cloned() else {
                continue;
            };
            let key = format!("{name} {}", declaration.object["spec"]);
            if !self.loaded.contains_key(&key) {
                let policy = self.load(repository, cluster, &declaration).await?;
                self.loaded.insert(key.clone(), policy);
            }
            all.extend(self.loaded[&key].clone());
        }
        Ok(Policies(all))
    }

    /// A policy that cannot be loaded is reported once, and not for each instance that it selects.
    async fn load(
        &mut self,
        repository: &mut Repository,
        cluster: &ClusterName,
        declaration: &Arc<Declaration>,
    ) -> Result<Option<Arc<Policy>>> {
        let mut report = |level, message: &str| {
            self.findings
                .push(Finding::new(Check::Build, level, message).about(declaration, &[""; 0]));
            Ok(None)
        };
        let Ok(spec) = spec_of::<PolicySpec>(&declaration.object) else {
            return report(Level::NotChecked, "its spec cannot be read, so it judges nothing");
        };
        let source = spec.source_ref.id(spec.namespace());
        let Repository { layout, catalog, trees, .. } = repository;
        let tree = match layout.folder_of(&source) {
            Ok(folder) => trees.get(folder, catalog.find(&source, cluster, None)).await?,
            Err(why) => return report(Level::NotChecked, &why),
        };
        let policy = policies::load(&declaration.id.name, spec, tree, &self.builder.renderer).await;
        match &policy.schema {
            SchemaState::Failed(why) => report(Level::Error, &format!("cannot be loaded: {why}")),
            _ => Ok(Some(Arc::new(policy))),
        }
    }
}

/// Also says where the object and the rule are in the repository.
fn located(found: &PolicyViolation, built: &Built) -> Finding {
    let Ok(violation) = &found.violation else { return of_violation(found, None) };
    let index = built.objects.binary_search_by_key(&&violation.id, |it| &it.id);
    let declaration = index.ok().map(|index| &built.objects[index]);
    let mut finding = of_violation(found, declaration.map(|it| &it.object));
    if let Some(declaration) = declaration {
        finding = finding.about(declaration, &steps(&violation.field));
    }
    // The rule of a CuePolicy lies in another source.
    let rule = violation.file_and_line().filter(|_| found.policy.is_none());
    Finding {
        field: violation.field.clone(),
        place: rule.and_then(|(file, line)| Place::of(&built.context.directory, file, line)),
        ..finding
    }
}

pub(super) fn of_violation(found: &PolicyViolation, object: Option<&Value>) -> Finding {
    // CI must not take a policy that could not be evaluated for a pass.
    let Ok(violation) = &found.violation else {
        return Finding::new(Check::Build, Level::Error, found.to_string());
    };
    let level = if found.mode == Mode::Ignore { Level::Note } else { Level::Error };
    let mut message = violation.reason.clone();
    // The redactor passes over short values, but this one is known to be secret.
    let path = steps(&violation.field);
    if violation.id.kind.is_secret()
        && path.first().is_some_and(|field| field == "data" || field == "stringData")
        && let Some(value) = object.and_then(|object| field_at(object, &path))
    {
        message = message.replace(&value.to_string(), "\"***\"");
    }
    Finding {
        object: Some(violation.id.clone()),
        field: violation.field.clone(),
        rule: Some(Rule {
            policy: found.policy.clone(),
            position: violation.position.clone(),
            mode: found.mode,
            exemption: found.exemption.clone(),
        }),
        ..Finding::new(Check::Policy, level, message)
    }
}
