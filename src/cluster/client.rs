//! One identity in one cluster.

use std::{sync::Arc, time::Duration};

use super::{ObjectApi, connection::Connection};
use crate::object::{FieldManagers, NamespacedName};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    ReadWrite,
    ReadOnly,
}

/// A cluster, and who we are in it. It makes no request itself: those go through
/// [`Cluster::with_timeout`], so that none can be left without a deadline.
#[derive(Clone)]
pub struct Cluster {
    pub(super) connection: Arc<Connection>,
    pub(super) impersonate: Option<String>,
    pub(super) access: Access,
    timeout: Duration,
}

impl Cluster {
    pub(super) fn new(
        connection: Arc<Connection>,
        impersonate: Option<String>,
        timeout: Duration,
    ) -> Self {
        Self { connection, impersonate, access: Access::ReadWrite, timeout }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Starts one piece of work. All of its requests together must end within the timeout.
    pub fn with_timeout(&self) -> ObjectApi {
        ObjectApi::new(self.clone())
    }

    /// Returns the same cluster with every write refused, and without watches.
    pub fn read_only(&self) -> Self {
        Self { access: Access::ReadOnly, ..self.clone() }
    }

    /// Returns the same cluster with the connection's own rights. What is read through it must
    /// never be shown to a tenant.
    pub fn without_impersonation(&self) -> Self {
        Self { impersonate: None, ..self.clone() }
    }

    /// Returns the ServiceAccount that is impersonated, if any.
    pub fn account(&self) -> Option<NamespacedName> {
        let user = self.impersonate.as_ref()?.strip_prefix("system:serviceaccount:")?;
        user.split_once(':').map(|(namespace, name)| NamespacedName::new(namespace, name))
    }

    /// Whether both use the same credentials, and so the same watches.
    pub fn shares_connection(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.connection, &other.connection)
    }

    pub fn field_managers(&self) -> &FieldManagers {
        &self.connection.managers
    }
}
