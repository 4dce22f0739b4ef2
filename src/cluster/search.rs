//! Goes through the objects of a kind, a page at a time.

use std::ops::ControlFlow;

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
/// An aggregated API that cannot leave out the content sends whole objects.
const METADATA: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// How much of each object a listing brings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Metadata,
    Whole,
}

impl Content {
    /// So many objects fit into one answer even if each is as large as it can be.
    fn small_page(self) -> u32 {
        if self == Self::Metadata { 20 } else { 4 }
    }
}

impl ObjectApi {
    /// Returns the first object whose metadata passes the test, in one namespace or else in all.
    pub async fn search(
        &self,
        kind: &ServedKind,
        namespace: Option<&str>,
        test: fn(&Value) -> bool,
    ) -> Result<Option<ObjectId>, Error> {
        let visit = |object: Value| {
            if !test(&object) {
                return ControlFlow::Continue(());
            }
            let field = |name| object["metadata"][name].as_str().unwrap_or_default();
            let (group, kind) = (&kind.resource.group, &kind.resource.kind);
            ControlFlow::Break(ObjectId::new(group, kind, field("namespace"), field("name")))
        };
        self.for_each(kind, namespace, ListParams::default(), Content::Metadata, visit).await
    }

    /// Visits the selected objects until the visitor breaks off, and returns what it broke off with.
    pub async fn for_each<B>(
        &self,
        kind: &ServedKind,
        namespace: Option<&str>,
        selection: ListParams,
        content: Content,
        mut visit: impl FnMut(Value) -> ControlFlow<B>,
    ) -> Result<Option<B>, Error> {
        let collection = Request::new(DynamicObject::url_path(&kind.resource, namespace));
        let mut selection = selection.limit(PAGE);
        loop {
            let mut request = collection.list(&selection)?;
            if content == Content::Metadata {
                request.headers_mut().insert(ACCEPT, HeaderValue::from_static(METADATA));
            }
            let mut page = match self.send_for(kind, request).await {
                Err(Error::Transport(_)) if selection.limit == Some(PAGE) => {
                    selection.limit = Some(content.small_page());
                    continue;
                }
                page => page?,
            };
            // Go writes an empty list as null, but an answer without the field is no list at all.
            let items = match page.get_mut("items").map(Value::take) {
                Some(Value::Array(items)) => items,
                Some(Value::Null) => Vec::new(),
                _ => return Err(Error::Transport("its answer is not a list".into())),
            };
            for mut object in items.into_iter().filter(Value::is_object) {
                // The items of a list need not say what they are.
                object["apiVersion"] = kind.resource.api_version.as_str().into();
                object["kind"] = kind.resource.kind.as_str().into();
                if let ControlFlow::Break(result) = visit(object) {
                    return Ok(Some(result));
                }
            }
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return Ok(None),
                Some(token) => selection.continue_token = Some(token.to_owned()),
            }
        }
    }
}
