//! The inventory of `flux-cue apply`, kept in a ConfigMap.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{
    Api,
    api::{DeleteParams, ListParams, PostParams, Preconditions},
};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{
    Error, Result,
    kube::{Kube, check_name},
    term::{self, Progress},
};
use crate::{
    api::{Instance, Inventory, Reason, Spec, Status},
    apply::{News, Settings, Supervisor},
    cluster,
    failure::{Abort, Failure, Retry},
    object::NamespacedName,
    redact::Redactor,
    runtime::Trigger,
};

/// Starts the ConfigMap's name and the owner label, so that no CueInstance is mistaken for the owner.
pub const PREFIX: &str = "flux-cue.";
/// Its value is the version of the format.
const LABEL: &str = "cue.contrib.flux.io/inventory";
const FORMAT: &str = "v1";
const KEY: &str = "inventory.json";

pub fn settings() -> Settings {
    Settings { concurrency: 8, prune_wait: Duration::ZERO, early_kinds: Vec::new() }
}

pub struct ConfigMapInventory<'a> {
    kube: &'a Kube,
    pub owner: NamespacedName,
    stored: Option<ConfigMap>,
    pub inventory: Inventory,
    pub secrets: Redactor,
    pub progress: Progress,
    /// Ends a wait early, when there is something newer to apply.
    pub interruption: CancellationToken,
}

fn parse(map: &ConfigMap) -> Option<Inventory> {
    (map.metadata.labels.as_ref()?.get(LABEL)? == FORMAT)
        .then(|| serde_json::from_str(map.data.as_ref()?.get(KEY)?).ok())?
}

impl<'a> ConfigMapInventory<'a> {
    pub fn unstored(kube: &'a Kube, name: &str) -> Self {
        let owner = NamespacedName::new(&kube.namespace, &format!("{PREFIX}{name}"));
        Self {
            kube,
            owner,
            stored: None,
            inventory: Inventory::default(),
            secrets: Redactor::default(),
            progress: Progress::default(),
            interruption: CancellationToken::new(),
        }
    }

    pub async fn open(kube: &'a Kube, name: &str) -> Result<Self> {
        check_name(name)?;
        let mut record = Self::unstored(kube, name);
        if record.owner.name.len() > 63 {
            return Err(format!(
                "the name goes into a label, so it may have {} characters at most",
                63 - PREFIX.len()
            )
            .into());
        }
        record.stored = record.api().get_opt(&record.owner.name).await?;
        if let Some(map) = &record.stored {
            record.inventory = parse(map).ok_or_else(|| format!("ConfigMap {} is not an inventory that this flux-cue can read; upgrade, or use another name", record.owner))?;
        }
        Ok(record)
    }

    pub fn exists(&self) -> bool {
        self.stored.is_some()
    }

    /// The record as the applier sees an instance.
    pub fn instance(&self, spec: Spec) -> Arc<Instance> {
        let metadata = ObjectMeta {
            namespace: Some(self.owner.namespace.clone()),
            name: Some(self.owner.name.clone()),
            ..ObjectMeta::default()
        };
        Arc::new(Instance::new(metadata, spec, Status::default()))
    }

    /// Fills the directory with the CueInstances and the other records, so that their claims count.
    pub async fn survey(&self) -> Result<()> {
        let (kube, client) = (self.kube, self.kube.clusters.client());
        let api = |namespace: Option<&str>| {
            namespace.map_or_else(
                || Api::all(client.clone()),
                |namespace| Api::namespaced(client.clone(), namespace),
            )
        };
        let maps: Vec<ConfigMap> = kube.visible(api, &ListParams::default().labels(LABEL)).await?;
        let records = maps.into_iter().map(|map| {
            let status = Status { inventory: parse(&map), ..Status::default() };
            Arc::new(Instance::new(map.metadata, Spec::default(), status))
        });
        kube.store.replace(kube.all_instances().await?.into_iter().chain(records).collect());
        Ok(())
    }

    pub async fn remove(&self) -> Result<()> {
        let preconditions = self.stored.as_ref().map(|map| Preconditions {
            uid: map.metadata.uid.clone(),
            resource_version: map.metadata.resource_version.clone(),
        });
        match self
            .api()
            .delete(&self.owner.name, &DeleteParams { preconditions, ..DeleteParams::default() })
            .await
        {
            // It went with its Namespace.
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            other => Ok(other.map(drop)?),
        }
    }

    fn api(&self) -> Api<ConfigMap> {
        Api::namespaced(self.kube.clusters.client().clone(), &self.owner.namespace)
    }
}

fn stop(message: String) -> Abort {
    Failure::new(Reason::ReconciliationFailed, Retry::RetryInterval, message).into()
}

impl Supervisor for ConfigMapInventory<'_> {
    async fn store(&mut self, inventory: &Inventory) -> std::result::Result<(), Abort> {
        if *inventory == self.inventory {
            return Ok(());
        }
        let mut map = self.stored.clone().unwrap_or_default();
        map.metadata.name = Some(self.owner.name.clone());
        map.metadata.labels.get_or_insert_default().insert(LABEL.into(), FORMAT.into());
        map.data = Some(BTreeMap::from([(KEY.to_owned(), json!(inventory).to_string())]));
        let (api, options) = (
            self.api(),
            PostParams { field_manager: Some("flux-cue".into()), ..PostParams::default() },
        );
        let result = if self.exists() {
            api.replace(&self.owner.name, &options, &map).await
        } else {
            api.create(&options, &map).await
        };
        self.stored = Some(result.map_err(cluster::Error::from).map_err(|error| {
            let why = match error.code() {
                Some(409) => "another flux-cue is applying under this name; try again".to_owned(),
                Some(404) => format!("{error}; choose a namespace for it with -n"),
                _ => error.to_string(),
            };
            stop(format!("cannot store the inventory in ConfigMap {}: {why}", self.owner))
        })?);
        self.inventory.clone_from(inventory);
        Ok(())
    }

    async fn catch_up(&mut self) -> std::result::Result<(), Abort> {
        self.survey().await.map_err(|Error(message)| stop(message))
    }

    async fn work(&mut self) -> std::result::Result<(), Abort> {
        Ok(())
    }

    fn may_create(&mut self) -> std::result::Result<(), Abort> {
        Ok(())
    }

    async fn wait(
        &mut self,
        inventory: &Inventory,
        message: &str,
        mut until: Trigger,
    ) -> std::result::Result<(), Abort> {
        if tokio::time::timeout(Duration::from_millis(200), &mut until).await.is_ok() {
            return Ok(());
        }
        self.store(inventory).await?;
        self.progress.set(&self.secrets.redact(message));
        tokio::select! { () = until => Ok(()), () = self.interruption.cancelled() => Err(Abort::Superseded) }
    }

    fn tell(&mut self, news: News) {
        self.progress.clear();
        match news {
            News::Changed(change) => drop(term::show(&term::plain(&change.to_string()))),
            News::Corrected(line) => drop(term::show(&term::plain(&format!(
                "{} (restored)",
                self.secrets.redact(&line)
            )))),
            News::Warning(_, message) => term::warn(&self.secrets.redact(&message)),
        }
    }
}
