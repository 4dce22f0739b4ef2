//! The `Api` of a kind that is known only at run time.

use kube::{
    Api, Client, Resource,
    core::{ApiResource, DynamicResourceScope},
};

/// Without a namespace, it covers the whole cluster.
pub fn dynamic_api<K>(client: &Client, namespace: Option<&str>, resource: &ApiResource) -> Api<K>
where
    K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
{
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    }
}
