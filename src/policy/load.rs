//! Loads the schema of a CuePolicy from its Flux source, for the controller and the CLI alike.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    api::PolicySpec,
    failure::Failure,
    object::ObjectId,
    render::{References, Renderer, Schema, data_of},
    source::{Artifact, Revision, Tree},
};

/// Reads what a policy refers to. The controller also starts to watch each thing that it reads.
pub trait Resolve: Send {
    fn artifact(
        &mut self,
        source: &ObjectId,
    ) -> impl Future<Output = Result<Artifact, Failure>> + Send;

    /// Reads a ConfigMap or Secret, if it exists.
    fn object(
        &mut self,
        id: &ObjectId,
    ) -> impl Future<Output = Result<Option<Value>, Failure>> + Send;

    fn fetch(
        &mut self,
        artifact: &Artifact,
    ) -> impl Future<Output = Result<Arc<Tree>, Failure>> + Send;
}

pub struct Loaded {
    /// There is no revision if the source could not be read.
    pub revision: Option<Revision>,
    pub schema: Result<Arc<Schema>, Failure>,
}

/// `earlier` is returned again if nothing that it was loaded from has changed.
pub async fn load(
    renderer: &Renderer,
    spec: &PolicySpec,
    earlier: Option<&Arc<Schema>>,
    resolver: &mut impl Resolve,
) -> Loaded {
    let artifact = match resolver.artifact(&spec.source_ref.id("")).await {
        Ok(artifact) => artifact,
        Err(failure) => return Loaded { revision: None, schema: Err(failure) },
    };
    let schema = async {
        let mut references = References::new();
        for (kind, name) in spec.as_instance().references() {
            if let Some(object) = resolver.object(&kind.id(spec.namespace(), name)).await? {
                references.insert((kind, name.to_owned()), data_of(kind, &object));
            }
        }
        let tree = resolver.fetch(&artifact).await?;
        Ok(renderer.load_schema(spec, tree, &references, earlier).await?)
    };
    Loaded { schema: schema.await, revision: Some(Revision::from(&artifact)) }
}
