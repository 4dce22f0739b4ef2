//! Lays a command's build flags over a spec.
//!
//! A flag with one value replaces its field, and a repeatable flag adds to it. A field whose flag is
//! not given stays as it is.

use serde_json::json;

use super::skaffold;
use crate::{
    api::{Decryption, Gate, Provider, Spec, Tag, Validate},
    cli::{Result, args::BuildArgs, kube::check_name},
};

pub fn apply(spec: &mut Spec, args: &BuildArgs) -> Result<()> {
    for (field, flag) in [
        (&mut spec.root, &args.root),
        (&mut spec.path, &args.path),
        (&mut spec.package, &args.package),
    ] {
        if let Some(value) = flag {
            field.clone_from(value);
        }
    }
    spec.expressions.extend_from_slice(&args.expression);
    spec.inputs.extend_from_slice(&args.input);
    spec.exclude.extend_from_slice(&args.exclude);
    if !args.manifests.is_empty() {
        // `--manifests ''` adds no pattern, but still turns the default rule off.
        let patterns = args.manifests.iter().filter(|pattern| !pattern.is_empty());
        spec.manifests.get_or_insert_default().extend(patterns.cloned());
    }
    if args.kustomize.is_some() {
        spec.kustomize.get_or_insert_default().path.clone_from(&args.kustomize);
    }
    apply_tags(spec, args)?;
    for flag in &args.substitute {
        let (name, value) = flag.split_once('=').ok_or("--substitute takes NAME=VALUE")?;
        spec.post_build.get_or_insert_default().substitute.insert(name.into(), value.into());
    }
    spec.gates.extend(args.gate.iter().map(|expr| Gate { name: expr.clone(), expr: expr.clone() }));
    spec.validate = validation(spec.validate.as_ref(), args)?;
    if args.command.is_some() {
        spec.command.clone_from(&args.command);
    }
    if args.target_namespace.is_some() {
        spec.target_namespace.clone_from(&args.target_namespace);
    }
    if let Some(namespace) = &spec.target_namespace {
        check_name(namespace)?;
    }
    spec.allow_empty |= args.allow_empty;
    if args.decrypt && spec.decryption.is_none() {
        spec.decryption = Some(Decryption { provider: Provider::Sops, secret_ref: None });
    }
    Ok(())
}

/// `--tag` comes after Skaffold's images, so that it can override one.
fn apply_tags(spec: &mut Spec, args: &BuildArgs) -> Result<()> {
    if let Some(file) = &args.build_artifacts {
        for (name, image) in skaffold::image_tags(file)? {
            set_tag(&mut spec.tags, &name, &image);
        }
    }
    for (tags, flags) in [(&mut spec.tags, &args.tag), (&mut spec.tag_vars, &args.tag_var)] {
        for flag in flags {
            let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
            set_tag(tags, name, value);
        }
    }
    Ok(())
}

fn set_tag(tags: &mut Vec<Tag>, name: &str, value: &str) {
    tags.retain(|tag| tag.name != name);
    tags.push(Tag { name: name.into(), value: value.into(), value_from: None });
}

/// `--schema` replaces all of `spec.validate`. `--mode` and `--type` then change one field each.
fn validation(own: Option<&Validate>, args: &BuildArgs) -> Result<Option<Validate>> {
    let mut validate = match &args.schema {
        Some(schema) => json!({"schema": schema, "mode": "Fail", "type": "all"}),
        None => json!(own),
    };
    for (field, flag) in [("mode", &args.mode), ("type", &args.subjects)] {
        if let Some(value) = flag {
            validate[field] = value.as_str().into();
        }
    }
    Ok(serde_json::from_value(validate).map_err(|_| "--mode and --type need a schema")?)
}
