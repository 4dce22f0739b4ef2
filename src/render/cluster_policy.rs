//! The schema of a CuePolicy. It is evaluated in its own module, which a tenant's files never join.

use std::{sync::Arc, time::Duration};

use serde_json::json;

use super::{Error, Inputs, References, Renderer, Request, Violation, policy, program::Program};
use crate::{
    api::{PolicySpec, Spec},
    object::{Manifest, NamespacedName},
    redact::Redactor,
    source::Tree,
};

pub struct Schema {
    /// Equal keys give equal verdicts.
    pub key: blake3::Hash,
    spec: Spec,
    inputs: Inputs,
    program: Program,
    secrets: Redactor,
}

impl Renderer {
    /// `digest` names the tree's content. The error is ready to be shown to tenants.
    pub async fn load_schema(
        &self,
        policy: &PolicySpec,
        tree: Arc<Tree>,
        digest: &str,
        references: &References,
    ) -> Result<Arc<Schema>, Error> {
        policy.check_selector().map_err(|error| Error::Invalid(error.to_string()))?;
        let (spec, mut secrets) = (policy.as_instance(), Redactor::default());
        let inputs = Inputs::gather(
            &spec,
            &NamespacedName::new(policy.namespace(), ""),
            "",
            None,
            references,
            &mut secrets,
        )?;
        let request = Request { tree, spec: &spec, inputs: &inputs, timeout: Duration::MAX };
        let loaded = async {
            let build = self.build(&request, &mut Redactor::default()).await?;
            self.validate(&request, &build).await?;
            build.program.ok_or_else(|| Error::Invalid("it has no CUE package".into()))
        };
        let program = loaded.await.map_err(|error| error.redacted(&secrets))?;
        let key = blake3::hash(
            json!([
                digest,
                policy.root,
                policy.path,
                policy.package,
                policy.schema,
                policy.registry
            ])
            .to_string()
            .as_bytes(),
        );
        Ok(Arc::new(Schema { key, spec, inputs, program, secrets }))
    }

    /// Returns the violations of the schema among the objects. The error may be shown to tenants.
    pub async fn check_schema(
        &self,
        schema: &Schema,
        manifests: &[&Manifest],
        timeout: Duration,
    ) -> Result<Vec<Violation>, Error> {
        let Some(validate) = &schema.spec.validate else { return Ok(Vec::new()) };
        let cue = self.cue(&schema.spec, &schema.inputs, timeout);
        let violations = policy::judge(&cue, &schema.program, &validate.schema, manifests).await;
        violations.map_err(|error| error.redacted(&schema.secrets))
    }
}
