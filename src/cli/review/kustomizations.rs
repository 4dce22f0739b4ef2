//! Flux Kustomizations apply most instances, and patch them on the way. So a review builds each as
//! the CueInstance that `migrate` would make of it.

use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
};

use serde_json::Value;

use super::{Layout, Outcome, catalog::Catalog, clusters::ClusterName};
use crate::{
    api::Spec,
    cli::{
        input::{OURS, named_by},
        migration::convert::to_instance,
    },
    object::ObjectId,
    render,
    source::Tree,
};

/// `flux bootstrap` gives this name and namespace to the GitRepository that it follows.
const BOOTSTRAP: &str = "flux-system";

pub fn spec_of(kustomization: &Value) -> Option<Spec> {
    let spec = serde_json::from_value(to_instance(kustomization, |_| false).object["spec"].take());
    Some(Spec { allow_empty: true, ..spec.ok()? })
}

/// Whether the source is known to be another repository than the one that Flux is bootstrapped from.
pub fn is_elsewhere(
    source: &ObjectId,
    cluster: &ClusterName,
    layout: &Layout,
    catalog: &Catalog,
) -> bool {
    let url = |id: &ObjectId| catalog.find(id, cluster, None)?.object["spec"]["url"].as_str();
    let own = ObjectId { namespace: BOOTSTRAP.into(), name: BOOTSTRAP.into(), ..source.clone() };
    // One repository has an HTTPS and an SSH address.
    let name =
        |url: &str| url.trim_end_matches(".git").rsplit(['/', ':']).take(2).collect::<String>();
    !layout.has_flag_for(source)
        && url(source).zip(url(&own)).is_some_and(|(its, own)| name(its) != name(own))
}

/// Returns the outcome of a Kustomization that cannot be built. Most have nothing to do with us.
pub fn give_up(spec: &Spec, tree: &Tree, why: &str) -> Outcome {
    let path = spec.kustomize.as_ref().and_then(|it| it.path.as_deref()).unwrap_or_default();
    let parts = Path::new(path).components().filter(|part| matches!(part, Component::Normal(_)));
    let mut pending = vec![parts.collect::<PathBuf>()];
    let mut seen = BTreeSet::new();
    while let Some(folder) = pending.pop() {
        let files = tree.files(&folder).iter().filter(|file| seen.insert(*file));
        for file in files.filter(|it| it.extension().is_some_and(|it| it == "yaml" || it == "yml"))
        {
            let bytes = std::fs::read(tree.path().join(file)).unwrap_or_default();
            if OURS.iter().any(|word| render::mentions(&bytes, word)) {
                return Outcome::NotChecked(format!(
                    "what it does to instances is not known: {why}"
                ));
            }
            pending.extend(named_by(tree, file, ["resources", "components"]));
        }
    }
    Outcome::Skipped
}
