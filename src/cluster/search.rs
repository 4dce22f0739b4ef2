//! Looks through all objects of a kind, a page of their metadata at a time.

use http::{HeaderValue, header::ACCEPT};
use kube::{
    Resource,
    api::ListParams,
    core::{DynamicObject, Request},
};
use serde_json::Value;

use super::{Error, ObjectApi, ServedKind};
use crate::object::ObjectId;

const PAGE: u32 = 500;
/// So many objects fit into one answer even if each has the largest annotations there can be.
const SMALL_PAGE: u32 = 20;
/// An aggregated API that cannot leave out the content sends whole objects.
const METADATA: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

impl ObjectApi {
    /// Returns the first object that passes the test, in one namespace or else in all.
    pub async fn search(
        &self,
        kind: &ServedKind,
        namespace: Option<&str>,
        test: fn(&Value) -> bool,
    ) -> Result<Option<ObjectId>, Error> {
        let collection = Request::new(DynamicObject::url_path(&kind.resource, namespace));
        let mut selection = ListParams::default().limit(PAGE);
        loop {
            let mut request = collection.list(&selection)?;
            request.headers_mut().insert(ACCEPT, HeaderValue::from_static(METADATA));
            let page = match self.send_for(kind, request).await {
                Err(Error::Transport(_)) if selection.limit == Some(PAGE) => {
                    selection.limit = Some(SMALL_PAGE);
                    continue;
                }
                page => page?,
            };
            if let Some(found) = page["items"].as_array().into_iter().flatten().find(|it| test(it))
            {
                let field = |name| found["metadata"][name].as_str().unwrap_or_default();
                let (group, kind) = (&kind.resource.group, &kind.resource.kind);
                return Ok(Some(ObjectId::new(group, kind, field("namespace"), field("name"))));
            }
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return Ok(None),
                Some(token) => selection.continue_token = Some(token.to_owned()),
            }
        }
    }
}
