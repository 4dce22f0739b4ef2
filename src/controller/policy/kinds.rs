//! Finds the entries of a policy's `kinds` that the cluster does not serve. They judge nothing, and
//! are most often misspelt.

use std::time::Duration;

use kube::core::Selector;

use crate::{
    api::PolicySpec,
    cluster::{Error, ObjectApi, SelectionWatch},
    controller::Context,
    object::GroupKind,
};

/// The answer is only a hint, and the status waits for it.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Unserved {
    pub kinds: Vec<String>,
    /// It watches the CRDs, for as long as some kind is missing.
    pub definitions: Option<SelectionWatch>,
}

/// A kind about which the cluster gives no answer is taken to be served.
pub async fn unserved(cx: &Context, spec: &PolicySpec) -> Unserved {
    let api = cx.clusters.own(TIMEOUT).with_timeout();
    if missing(&api, spec).await.is_empty() {
        return Unserved::default();
    }
    // The kinds are asked for again, or a CRD that came before the watch would pass unseen.
    let definitions = watch_definitions(&api).await.ok();
    Unserved { kinds: missing(&api, spec).await, definitions }
}

async fn missing(api: &ObjectApi, spec: &PolicySpec) -> Vec<String> {
    let mut missing = Vec::new();
    for listed in &spec.kinds {
        let (is_served, name) = match listed.api_group() {
            Some(group) => {
                let found = api.find(&GroupKind::new(group, &listed.kind), "").await;
                let name = format!("{}.{group}", listed.kind);
                (found.map(|it| it.is_some()), name.trim_end_matches('.').to_owned())
            }
            None => (api.serves_in_any_group(&listed.kind).await, listed.kind.clone()),
        };
        if is_served.is_ok_and(|is_served| !is_served) {
            missing.push(name);
        }
    }
    missing
}

async fn watch_definitions(api: &ObjectApi) -> Result<SelectionWatch, Error> {
    let kind = GroupKind::new("apiextensions.k8s.io", "CustomResourceDefinition");
    let kind = api.resolve(&kind, "v1").await?;
    Ok(api.watch_selection(&kind, None, Some(Selector::default())).await)
}
