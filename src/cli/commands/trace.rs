//! `flux-cue trace`.

use serde_json::Value;

use super::inspect::ready;
use crate::{
    api::ConditionKind,
    cli::{
        Answer, Result,
        args::Global,
        inventory::PREFIX,
        kube::{Kube, text},
        term::{self, cell},
    },
    object::{GroupKind, NamespacedName, ObjectId, split_api_version},
};

/// More than any real chain of owners, and the end of one that is a cycle.
const MOST_OWNERS: usize = 10;

pub async fn run(global: &Global, object: &str) -> Result {
    let (kind, name) =
        object.split_once('/').ok_or("name the object as KIND/NAME, such as deploy/web")?;
    let kube = Kube::connect(global).await?;
    let (mut id, cluster) = (
        ObjectId {
            kind: resolve(&kube, kind).await?,
            namespace: kube.namespace.clone(),
            name: name.into(),
        },
        kube.reader(),
    );
    let mut rows = Vec::new();
    for step in 0..MOST_OWNERS {
        let live = cluster.look_up(&id, "").await?.ok_or_else(|| format!("{id} not found"))?;
        text(&live["metadata"]["namespace"]).clone_into(&mut id.namespace);
        rows.push(format!(
            "{}:\t{}",
            if step == 0 { "Object" } else { "Owned by" },
            cell(&id.to_string())
        ));
        // Operators copy labels to their children, so an object's own owner is asked first.
        let owners = live["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let parent = owners.into_iter().find(|owner| owner["controller"] == true);
        let labelled = NamespacedName::owner_of(&live);
        let instance = match &labelled {
            Some(name) => kube.store.read(name).await?,
            None => None,
        };
        match (parent, labelled, instance) {
            (_, _, Some(instance)) if instance.entry(&id).is_some() => {
                let (status, source) = (&instance.status, instance.source());
                let live = cluster.look_up(&source, "v1").await.ok().flatten().unwrap_or_default();
                let own = status
                    .condition(ConditionKind::Ready)
                    .map(|ready| format!("{}: {}", ready.status, ready.message));
                let path = [&instance.spec.root, &instance.spec.path]
                    .map(|part| part.trim_start_matches("./").trim_matches('/'))
                    .join("/");
                rows.extend(lines([
                    ("CueInstance", &instance.name.to_string()),
                    ("Path", &format!("./{}", path.trim_matches('/'))),
                    ("Revision", status.last_applied_revision.as_deref().unwrap_or_default()),
                    (
                        "Origin revision",
                        status.last_applied_origin_revision.as_deref().unwrap_or_default(),
                    ),
                    ("Ready", &own.unwrap_or_default()),
                    ("Source", &source.to_string()),
                    ("URL", text(&live["spec"]["url"])),
                    ("Source revision", text(&live["status"]["artifact"]["revision"])),
                    ("Source ready", text(&ready(&live)["status"])),
                ]));
                return term::table(&rows).map(|()| Answer::Yes);
            }
            (Some(parent), ..) => id = parent_id(parent, &id.namespace),
            (None, Some(NamespacedName { namespace, name }), _) if name.starts_with(PREFIX) => {
                rows.push(format!(
                    "Applied with:\tflux-cue apply {} -n {}",
                    cell(&name[PREFIX.len()..]),
                    cell(&namespace)
                ));
                return term::table(&rows).map(|()| Answer::Yes);
            }
            _ => break,
        }
    }
    term::table(&rows)?;
    term::fail("no CueInstance of this cluster lists it");
    Ok(Answer::No)
}

fn lines<const N: usize>(fields: [(&str, &str); N]) -> Vec<String> {
    fields
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("{name}:\t{}", cell(value)))
        .collect()
}

fn parent_id(reference: &Value, namespace: &str) -> ObjectId {
    ObjectId::new(
        split_api_version(text(&reference["apiVersion"])).0,
        text(&reference["kind"]),
        namespace,
        text(&reference["name"]),
    )
}

/// Takes a kind, a plural or a short name, with or without its group.
async fn resolve(kube: &Kube, given: &str) -> Result<GroupKind> {
    let (client, lower) = (kube.clusters.client(), given.to_lowercase());
    let (name, wanted) =
        lower.split_once('.').map_or((&*lower, None), |(name, group)| (name, Some(group)));
    let listed = serde_json::json!([
        client.list_core_api_versions_aggregated().await?.items,
        client.list_api_groups_aggregated().await?.items
    ]);
    let each = |list: &'_ Value| list.as_array().cloned().unwrap_or_default();
    for group in each(&listed).iter().flat_map(each) {
        let group_name = text(&group["metadata"]["name"]);
        for resource in
            each(&group["versions"]).iter().flat_map(|version| each(&version["resources"]))
        {
            let kind = text(&resource["responseKind"]["kind"]);
            let is_named = kind.to_lowercase() == name
                || resource["resource"] == name
                || each(&resource["shortNames"]).contains(&name.into());
            if is_named && wanted.is_none_or(|wanted| wanted == group_name) {
                return Ok(GroupKind::new(group_name, kind));
            }
        }
    }
    Err(format!("the cluster serves no kind {given:?}; `kubectl api-resources` lists them").into())
}
