//! Asks whether the user may act on an instance, so that a page offers nothing that would be refused.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::{Api, Resource, api::PostParams};
use tokio::time::sleep;

use super::feed::Feed;
use crate::{
    api::CueInstance,
    cli::kube::Kube,
    object::{GROUP, NamespacedName},
};

/// Rights cannot be watched.
const PAUSE: Duration = Duration::from_secs(30);

pub async fn follow(kube: Arc<Kube>, name: NamespacedName, feed: Feed<bool>) {
    let attributes = ResourceAttributes {
        verb: Some("patch".into()),
        group: Some(GROUP.into()),
        resource: Some(CueInstance::plural(&()).into()),
        namespace: Some(name.namespace),
        name: Some(name.name),
        ..ResourceAttributes::default()
    };
    let spec =
        SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
    let review = SelfSubjectAccessReview { spec, ..Default::default() };
    let api = Api::all(kube.clusters.client().clone());
    loop {
        // Without an answer the actions stay, since the server decides on each anyway.
        let status =
            api.create(&PostParams::default(), &review).await.ok().and_then(|it| it.status);
        feed.publish(status.is_none_or(|status| status.allowed));
        sleep(PAUSE).await;
    }
}
