//! Follows the Kubernetes events of one instance.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Event;
use tokio::time::sleep;

use super::feed::{Feed, RETRY};
use crate::{
    cli::{Error, Result, events, kube::Kube},
    object::NamespacedName,
};

/// The newest comes first.
pub type Events = Result<Vec<Event>>;

pub async fn follow(kube: Arc<Kube>, name: NamespacedName, feed: Feed<Events>) {
    loop {
        match kube.reader().list::<Event>(&name.namespace, events::of(&name.name), Some).await {
            Ok(list) => {
                let parsed =
                    list.items.into_iter().filter_map(|it| serde_json::from_value(it).ok());
                let mut all: Vec<_> = parsed.collect();
                events::sort(&mut all);
                all.reverse();
                feed.publish(Ok(all));
                list.changed.await;
            }
            Err(error) => {
                feed.publish(Err(Error::from(error)));
                sleep(RETRY).await;
            }
        }
    }
}
