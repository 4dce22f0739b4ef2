//! `flux-cue tree`: lists the objects of an inventory, each with its health as it is now.

use serde_json::{Value, json};

use crate::{
    api::{Entry, EntryState, Inventory, KIND},
    cli::{
        Answer, Result,
        args::Global,
        inventory::ConfigMapInventory,
        kube::{Kube, text},
        term::{self, BAD, BOLD, GOOD, ODD, cell, paint},
    },
    cluster::ObjectApi,
    health::{Health, assess},
    object::{NamespacedName, ObjectId},
    redact::Redactor,
    runtime::concurrently,
};

const CONCURRENT_READS: usize = 8;

/// An inventory, and the cluster that holds its objects.
struct Tree {
    title: String,
    inventory: Inventory,
    cluster: ObjectApi,
}

pub async fn run(global: &Global, name: &str) -> Result {
    let kube = Kube::connect(global).await?;
    let Tree { title, inventory, cluster } = find(&kube, name).await?;
    let rows = inventory.entries.iter().enumerate().map(async |(index, (id, entry))| {
        let branch = if index + 1 == inventory.entries.len() { "└──" } else { "├──" };
        let health = match cluster.look_up(id, &entry.version).await {
            Ok(live) => health(id, entry, live.as_ref()),
            Err(error) => paint(ODD, &cell(&error.to_string())),
        };
        // The state is spelt as in the instance's status.
        let state = entry.state.map(|state| format!(" ({})", text(&json!(state))));
        format!("{branch} {}\t{health}{}", cell(&id.to_string()), state.unwrap_or_default())
    });
    let rows = concurrently(CONCURRENT_READS, rows).await;
    term::show(&paint(BOLD, &title))?;
    term::table(&rows)?;
    Ok(Answer::Yes)
}

/// Finds the CueInstance of this name, or else what `flux-cue apply` has applied under it.
async fn find(kube: &Kube, name: &str) -> Result<Tree> {
    if kube.store.read(&NamespacedName::new(&kube.namespace, name)).await?.is_none() {
        let applied = ConfigMapInventory::open(kube, name).await?;
        if applied.exists() {
            return Ok(Tree {
                title: format!("{name}, applied with flux-cue"),
                inventory: applied.inventory.clone(),
                cluster: kube.reader(),
            });
        }
    }
    let instance = kube.instance(name).await?;
    Ok(Tree {
        title: format!("{KIND}/{}", instance.name),
        inventory: instance.status.inventory.clone().unwrap_or_default(),
        cluster: kube.cluster_of(&instance, &mut Redactor::default()).await?.with_timeout(),
    })
}

fn health(id: &ObjectId, entry: &Entry, live: Option<&Value>) -> String {
    match live.map(|live| assess(&id.kind, live)) {
        Some(Health::Current) => paint(GOOD, "healthy"),
        Some(Health::InProgress(why)) => paint(ODD, &cell(&why)),
        Some(Health::Failed(why)) => paint(BAD, &cell(&why)),
        None if entry.state == Some(EntryState::Completed) => paint(GOOD, "cleaned up"),
        None => paint(BAD, "not found"),
    }
}
