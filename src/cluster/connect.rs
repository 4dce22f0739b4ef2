//! One connection for each cluster and credential, shared by every identity that goes through it.

use std::{
    collections::HashMap,
    convert::identity,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use kube::{Client, Config};
use tokio::sync::OnceCell;

use super::{
    Cluster, Watches,
    discovery::Discovery,
    kubeconfig::{self, Trust},
    metered::metered,
};
use crate::{
    object::{NamespacedName, is_name},
    redact::Redactor,
    runtime::lock,
    text::describe,
};

pub struct Connection {
    pub client: Client,
    pub server: String,
    pub discovery: Discovery,
    pub watches: Watches,
    /// Of the `kube-system` namespace.
    pub uid: OnceCell<Option<String>>,
}

impl Connection {
    fn open(mut config: Config, wrap: fn(Client) -> Client) -> kube::Result<Arc<Self>> {
        // kube would retry for minutes, while the run holds its slot. Runs have their own backoff.
        config.default_retry = false;
        let url = &config.cluster_url;
        // Without the user and password that a URL can carry.
        let host = url
            .authority()
            .and_then(|authority| authority.as_str().rsplit('@').next())
            .unwrap_or_default();
        let server = format!(
            "{}://{host}{}",
            url.scheme_str().unwrap_or("https"),
            url.path().trim_end_matches('/')
        );
        let client = wrap(Client::try_from(config)?);
        let watches = Watches::new(client.clone());
        Ok(Arc::new(Self {
            client,
            server,
            discovery: Discovery::default(),
            watches,
            uid: OnceCell::new(),
        }))
    }
}

pub struct Clusters {
    own: Arc<Connection>,
    /// The same, unless our own configuration impersonates, which would override a tenant's account.
    for_accounts: Arc<Connection>,
    remote: Mutex<HashMap<blake3::Hash, Weak<Connection>>>,
    trust: Trust,
}

impl Clusters {
    pub fn new(mut config: Config, trust: Trust) -> kube::Result<Self> {
        let own = Connection::open(config.clone(), identity)?;
        let impersonates = kubeconfig::drop_impersonation(&mut config.auth_info);
        let for_accounts =
            if impersonates { Connection::open(config, identity)? } else { Arc::clone(&own) };
        Ok(Self { own, for_accounts, remote: Mutex::default(), trust })
    }

    pub fn client(&self) -> &Client {
        &self.own.client
    }

    /// Our own cluster, with our own rights.
    pub fn own(&self, timeout: Duration) -> Cluster {
        Cluster::new(Arc::clone(&self.own), None, timeout)
    }

    pub fn local(
        &self,
        account: Option<&NamespacedName>,
        timeout: Duration,
    ) -> Result<Cluster, String> {
        let connection = if account.is_some() { &self.for_accounts } else { &self.own };
        Ok(Cluster::new(Arc::clone(connection), user(account)?, timeout))
    }

    /// A connection lives as long as an instance remembers objects through it.
    pub async fn remote(
        &self,
        text: &[u8],
        account: Option<&NamespacedName>,
        timeout: Duration,
        secrets: &mut Redactor,
    ) -> Result<Cluster, String> {
        let key = blake3::hash(text);
        let file =
            kubeconfig::read(text, self.trust, secrets).map_err(|error| error.to_string())?;
        let known = lock(&self.remote).get(&key).and_then(Weak::upgrade);
        let connection = if let Some(connection) = known {
            connection
        } else {
            let config =
                Config::from_custom_kubeconfig(file, &kube::config::KubeConfigOptions::default())
                    .await;
            let config = config.map_err(|error| describe(&error))?;
            // An allowed `exec` runs here, and may take its time.
            let opened = tokio::time::timeout(
                timeout,
                tokio::task::spawn_blocking(|| Connection::open(config, metered)),
            )
            .await;
            let opened = opened
                .ok()
                .and_then(Result::ok)
                .ok_or("its credentials did not arrive within the timeout")?;
            let opened = opened.map_err(|error| describe(&error))?;
            let mut remote = lock(&self.remote);
            remote.retain(|_, connection| connection.strong_count() > 0);
            remote.entry(key).or_insert_with(|| Arc::downgrade(&opened)).upgrade().unwrap_or(opened)
        };
        Ok(Cluster::new(connection, user(account)?, timeout))
    }
}

fn user(account: Option<&NamespacedName>) -> Result<Option<String>, String> {
    match account {
        Some(NamespacedName { name, .. }) if !is_name(name) => {
            Err(format!("{name:?} is not the name of a ServiceAccount"))
        }
        _ => Ok(account.map(|account| {
            format!("system:serviceaccount:{}:{}", account.namespace, account.name)
        })),
    }
}
