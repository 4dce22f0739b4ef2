//! The schema of a CuePolicy.
//!
//! It is evaluated in its own module, which a tenant's files never join. Its errors are shown to
//! tenants, so the policy's registry credentials are masked in them.

use std::{sync::Arc, time::Duration};

use serde_json::json;

use super::{
    Error, Inputs, References, Renderer, Request, Versions, Violation, Whole, cue::Program,
    job::Job, validate_with_room,
};
use crate::{
    api::{PolicySpec, Spec, Validate},
    object::{Manifest, NamespacedName, ObjectId},
    redact::Redactor,
    source::Tree,
};

/// A CuePolicy's schema that has been loaded and found usable.
pub struct Schema {
    /// Schemas with the same key find the same violations, so results can be cached by it.
    pub key: blake3::Hash,
    validate: Validate,
    spec: Arc<Spec>,
    inputs: Arc<Inputs>,
    program: Program,
    secrets: Redactor,
}

impl Renderer {
    /// Loads a policy's schema from `tree`, whose content `digest` identifies.
    pub async fn load_schema(
        &self,
        policy: &PolicySpec,
        tree: Arc<Tree>,
        digest: &str,
        references: &References,
    ) -> Result<Arc<Schema>, Error> {
        policy.check_selector()?;
        let spec = policy.as_instance();
        let name = NamespacedName::new(policy.namespace(), "");
        let mut secrets = Redactor::default();
        let inputs = Inputs::gather(&spec, &name, Versions::default(), references, &mut secrets)?;
        let request = Request { tree, spec: &spec, inputs: &inputs, timeout: Duration::MAX };
        let program = self.load(&request).await.map_err(|error| error.redacted(&secrets))?;
        let identity = json!([
            digest,
            policy.root,
            policy.path,
            policy.package,
            policy.schema,
            policy.scope,
            policy.registry
        ]);
        Ok(Arc::new(Schema {
            key: blake3::hash(identity.to_string().as_bytes()),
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

    async fn load(&self, request: &Request<'_>) -> Result<Program, Error> {
        let build = self.build(request, &mut Redactor::default()).await?;
        // There are no objects yet, but this shows whether the schema exists and can be used.
        self.validate(request, &build, &ObjectId::new("", "", "", "")).await?;
        build.program.ok_or(Error::PolicyWithoutPackage)
    }
}
