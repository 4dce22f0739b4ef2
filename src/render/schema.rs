//! The schema of a CuePolicy.
//!
//! It is evaluated in its own module, which a tenant's files never join. Its errors are shown to
//! tenants, so the policy's registry credentials are masked in them.

use std::{path::Path, sync::Arc, time::Duration};

use serde_json::json;

use super::{
    Error, Inputs, References, Renderer, Request, Versions, Violation, Whole, cue::Program,
    job::Job, validate_with_room,
};
use crate::{
    api::{PolicySpec, Spec, Validate},
    object::{Manifest, NamespacedName, ObjectId},
    redact::Redactor,
    runtime::blocking,
    source::{Footprint, Tree},
};

/// A CuePolicy's schema that has been loaded and found usable.
pub struct Schema {
    /// Schemas with the same key find the same violations, so results can be cached by it.
    pub key: blake3::Hash,
    footprint: Footprint,
    validate: Validate,
    spec: Arc<Spec>,
    inputs: Arc<Inputs>,
    program: Program,
    secrets: Redactor,
}

impl Schema {
    /// Whether a change to the file, which is named in full, could change the schema.
    pub fn reads(&self, file: &Path) -> bool {
        self.program.overlay.tree.untracked().reads(&self.footprint, file)
    }
}

impl Renderer {
    /// Loads a policy's schema from `tree`, unless `earlier` has the same files and credentials.
    pub async fn load_schema(
        &self,
        policy: &PolicySpec,
        tree: Arc<Tree>,
        references: &References,
        earlier: Option<&Arc<Schema>>,
    ) -> Result<Arc<Schema>, Error> {
        policy.check_selector()?;
        let spec = policy.as_instance();
        let name = NamespacedName::new(policy.namespace(), "");
        let mut secrets = Redactor::default();
        let inputs = Inputs::gather(&spec, &name, Versions::default(), references, &mut secrets)?;
        if let Some(earlier) = earlier
            && earlier.inputs.registry_credentials == inputs.registry_credentials
            && earlier.key == self.schema_key(policy, &tree, &earlier.footprint).await?
        {
            return Ok(Arc::clone(earlier));
        }
        let request =
            Request { tree, spec: &spec, inputs: &inputs, timeout: Duration::MAX, may_batch: None };
        let program = self.load(&request).await.map_err(|error| error.redacted(&secrets))?;
        let footprint = program.overlay.tree.footprint();
        Ok(Arc::new(Schema {
            key: self.schema_key(policy, &request.tree, &footprint).await?,
            footprint,
            validate: policy.validate(),
            spec: Arc::new(spec),
            inputs: Arc::new(inputs),
            program,
            secrets,
        }))
    }

    /// Returns the violations of the schema among the objects.
    pub async fn check_schema(
        &self,
        schema: &Schema,
        manifests: &[&Manifest],
        whole: Whole<'_>,
        timeout: Duration,
    ) -> Result<Vec<Violation>, Error> {
        let job =
            Job::start(&self.tools, Arc::clone(&schema.spec), Arc::clone(&schema.inputs), timeout);
        let violations =
            validate_with_room(&job, &schema.program, &schema.validate, manifests, whole).await;
        violations.map_err(|error| error.redacted(&schema.secrets))
    }

    async fn schema_key(
        &self,
        policy: &PolicySpec,
        tree: &Arc<Tree>,
        footprint: &Footprint,
    ) -> Result<blake3::Hash, Error> {
        let (tree, footprint) = (Arc::clone(tree), footprint.clone());
        let files = blocking(move || tree.digest(&footprint)).await?;
        let identity = json!([
            self.identity().to_string(),
            files.to_string(),
            policy.root,
            policy.path,
            policy.package,
            policy.schema,
            policy.scope,
            policy.registry
        ]);
        Ok(blake3::hash(identity.to_string().as_bytes()))
    }

    async fn load(&self, request: &Request<'_>) -> Result<Program, Error> {
        let build = self.build(request, &mut Redactor::default()).await?;
        // There are no objects yet, but this shows whether the schema exists and can be used.
        self.validate(request, &build, &ObjectId::new("", "", "", "")).await?;
        build.program.ok_or(Error::PolicyWithoutPackage)
    }
}
