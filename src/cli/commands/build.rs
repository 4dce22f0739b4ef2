//! `flux-cue build`.

use serde_json::json;

use crate::{
    cli::{
        Answer, Result,
        args::{Build, BuildFormat, Global},
        kube::Kube,
        output::terraform,
        pipeline::Pipeline,
        term,
    },
    runtime::Scratch,
};

pub async fn run(global: &Global, args: &Build, scratch: &Scratch) -> Result {
    let kube = if args.build_args.from_cluster { Some(Kube::connect(global).await?) } else { None };
    let (mut pipeline, mut request) =
        Pipeline::standalone(global, &args.build_args, kube.as_ref(), scratch)?;
    let owner = request.name.clone();
    let outcome = pipeline.run(&mut request, &args.directory, &owner).await?;
    if !pipeline.passes(&outcome) {
        return Ok(Answer::No);
    }
    let stages = outcome.plan.stages();
    let objects = stages.iter().flatten().map(|(_, object)| object);
    term::data(&match args.output {
        BuildFormat::Yaml => objects.map(term::yaml).collect::<Result<Vec<_>>>()?.join("---\n"),
        BuildFormat::Json => format!(
            "{:#}\n",
            json!({"apiVersion": "v1", "kind": "List", "items": objects.collect::<Vec<_>>()})
        ),
        BuildFormat::Terraform => format!(
            "{:#}\n",
            terraform::module(&stages, Some(&pipeline.secrets).filter(|_| !args.allow_secrets))?
        ),
    })?;
    Ok(Answer::Yes)
}
