//! The inventory of `flux-cue apply`, which is kept in a ConfigMap. Every write carries the
//! resourceVersion that was read, so two applies under one name cannot undo each other.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, PostParams, Preconditions},
};
use serde_json::json;

use super::{
    Result,
    kube::{Kube, check_name},
    patch::FIELD_MANAGER,
};
use crate::{api::Inventory, cluster, instances::Instance, object::NamespacedName};

/// This starts the ConfigMap's name and the owner label, so that no CueInstance is mistaken for the
/// owner.
pub const PREFIX: &str = "flux-cue.";
/// The value of this label is the version of the format.
const LABEL: &str = "cue.contrib.flux.io/inventory";
const FORMAT: &str = "v1";
const KEY: &str = "inventory.json";
const LONGEST_LABEL: usize = 63;

pub struct ConfigMapInventory<'a> {
    kube: &'a Kube,
    pub owner: NamespacedName,
    stored: Option<ConfigMap>,
    pub inventory: Inventory,
}

impl<'a> ConfigMapInventory<'a> {
    pub async fn open(kube: &'a Kube, name: &str) -> Result<Self> {
        check_name(name)?;
        let owner = NamespacedName::new(&kube.namespace, &format!("{PREFIX}{name}"));
        if owner.name.len() > LONGEST_LABEL {
            let most = LONGEST_LABEL - PREFIX.len();
            let problem =
                format!("the name goes into a label, so it may have {most} characters at most");
            return Err(problem.into());
        }
        let stored = config_maps(kube, Some(&owner.namespace)).get_opt(&owner.name).await?;
        let Some(inventory) = stored.as_ref().map_or(Some(Inventory::default()), parse) else {
            let cure = "upgrade, or use another name";
            let problem = "is not an inventory that this flux-cue can read";
            return Err(format!("ConfigMap {owner} {problem}; {cure}").into());
        };
        Ok(Self { kube, owner, stored, inventory })
    }

    /// Returns nothing unless something has been applied under the name.
    pub async fn find(kube: &'a Kube, name: &str) -> Result<Option<Self>> {
        if PREFIX.len() + name.len() > LONGEST_LABEL {
            return Ok(None);
        }
        Ok(Some(Self::open(kube, name).await?).filter(Self::exists))
    }

    pub fn exists(&self) -> bool {
        self.stored.is_some()
    }

    pub async fn save(&mut self, inventory: &Inventory) -> Result<()> {
        if *inventory == self.inventory {
            return Ok(());
        }
        let mut map = self.stored.clone().unwrap_or_default();
        map.metadata.name = Some(self.owner.name.clone());
        map.labels_mut().insert(LABEL.into(), FORMAT.into());
        map.data = Some(BTreeMap::from([(KEY.to_owned(), json!(inventory).to_string())]));
        let options =
            PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
        let result = if self.exists() {
            self.api().replace(&self.owner.name, &options, &map).await
        } else {
            self.api().create(&options, &map).await
        };
        self.stored = Some(result.map_err(|error| self.cannot_save(&error.into()))?);
        self.inventory.clone_from(inventory);
        Ok(())
    }

    pub async fn remove(&self) -> Result<()> {
        let preconditions = self
            .stored
            .as_ref()
            .map(|map| Preconditions { uid: map.uid(), resource_version: map.resource_version() });
        let options = DeleteParams { preconditions, ..DeleteParams::default() };
        match self.api().delete(&self.owner.name, &options).await {
            // It went with its Namespace.
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            other => Ok(other.map(drop)?),
        }
    }

    fn cannot_save(&self, error: &cluster::Error) -> String {
        let why = if error.is_conflict() || error.is_already_exists() {
            "another flux-cue is applying under this name; try again".to_owned()
        } else if error.is_not_found() {
            format!("{error}; choose a namespace for it with -n")
        } else {
            error.to_string()
        };
        format!("cannot store the inventory in ConfigMap {}: {why}", self.owner)
    }

    fn api(&self) -> Api<ConfigMap> {
        config_maps(self.kube, Some(&self.owner.namespace))
    }
}

/// Fills the instance store with the CueInstances and the inventories of `flux-cue apply` that the
/// user may see, so that the claims of both count.
pub async fn load_peers(kube: &Kube) -> Result<()> {
    let labelled = ListParams::default().labels(LABEL);
    let maps = kube.visible(|namespace| config_maps(kube, namespace), &labelled).await?;
    let inventories = maps.iter().map(|map| {
        let name = NamespacedName::of(&map.metadata);
        let mut peer = Instance::with_inventory(name, parse(map).unwrap_or_default());
        // The store tells a newer copy from an older one by its UID and resourceVersion.
        peer.metadata = map.metadata.clone();
        Arc::new(peer)
    });
    kube.store.replace(kube.all_instances().await?.into_iter().chain(inventories).collect());
    Ok(())
}

fn config_maps(kube: &Kube, namespace: Option<&str>) -> Api<ConfigMap> {
    let client = kube.clusters.client().clone();
    match namespace {
        Some(namespace) => Api::namespaced(client, namespace),
        None => Api::all(client),
    }
}

fn parse(map: &ConfigMap) -> Option<Inventory> {
    if map.labels().get(LABEL)? != FORMAT {
        return None;
    }
    serde_json::from_str(map.data.as_ref()?.get(KEY)?).ok()
}
