//! Lays a command's build flags over a spec.
//!
//! A flag with one value replaces its field, and a repeatable flag adds to it. A field whose flag is
//! not given stays as it is.

use serde_json::json;

use super::skaffold;
use crate::{
    api::{Decryption, Gate, Provider, Spec, Tag, Validate, ValuesRef},
    cli::{Result, args::BuildArgs, kube::check_name},
};

/// Returns the names of the tags that the build may pass over.
pub fn apply(spec: &mut Spec, args: &BuildArgs) -> Result<Vec<String>> {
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
    if args.timoni || args.timoni_name.is_some() || args.timoni_namespace.is_some() {
        let timoni = spec.timoni.get_or_insert_default();
        timoni.name = args.timoni_name.clone().or(timoni.name.take());
        timoni.namespace = args.timoni_namespace.clone().or(timoni.namespace.take());
    }
    let optional_tags = apply_tags(spec, args)?;
    spec.values_files.extend_from_slice(&args.values_file);
    for flag in &args.values_from {
        spec.values_from.push(values_ref(flag)?);
    }
    for flag in &args.substitute {
        let (name, value) = flag.split_once('=').ok_or("--substitute takes NAME=VALUE")?;
        spec.post_build.get_or_insert_default().substitute.insert(name.into(), value.into());
    }
    spec.gates.extend(args.gate.iter().map(|expr| Gate { name: expr.clone(), expr: expr.clone() }));
    spec.validate = validation(spec.validate.as_ref(), args)?;
    for (field, flag) in [
        (&mut spec.command, &args.command),
        (&mut spec.values_path, &args.values_path),
        (&mut spec.target_namespace, &args.target_namespace),
        (&mut spec.default_namespace, &args.default_namespace),
    ] {
        if flag.is_some() {
            field.clone_from(flag);
        }
    }
    for namespace in spec.target_namespace.iter().chain(&spec.default_namespace) {
        check_name(namespace)?;
    }
    spec.allow_empty |= args.allow_empty;
    if args.decrypt && spec.decryption.is_none() {
        spec.decryption = Some(Decryption { provider: Provider::Sops, secret_ref: None });
    }
    Ok(optional_tags)
}

/// `--tag` comes after Skaffold's images, so that it can override one. Returns the names of the
/// other images, since Skaffold builds for more than one module.
fn apply_tags(spec: &mut Spec, args: &BuildArgs) -> Result<Vec<String>> {
    let mut images = Vec::new();
    if let Some(file) = &args.build_artifacts {
        for (name, image) in skaffold::image_tags(file)? {
            set_tag(&mut spec.tags, &name, &image);
            images.push(name);
        }
    }
    for (tags, flags) in [(&mut spec.tags, &args.tag), (&mut spec.tag_vars, &args.tag_var)] {
        for flag in flags {
            let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
            set_tag(tags, name, value);
        }
    }
    images.retain(|name| args.tag.iter().all(|flag| flag.split('=').next() != Some(name)));
    Ok(images)
}

/// Parses a flag such as `Secret/outputs,allKeys,targetPath=cloud`.
fn values_ref(flag: &str) -> Result<ValuesRef> {
    let malformed = || {
        format!(
            "--values-from {flag:?}: write ConfigMap/NAME or Secret/NAME, and after commas any of \
             valuesKey=KEY, targetPath=PATH, allKeys, parse and optional"
        )
    };
    let mut parts = flag.split(',');
    let (kind, name) = parts.next().and_then(|it| it.split_once('/')).ok_or_else(malformed)?;
    let mut fields = json!({"kind": kind, "name": name});
    for part in parts {
        match part.split_once('=') {
            Some((field @ ("valuesKey" | "targetPath"), text)) => fields[field] = text.into(),
            None if matches!(part, "allKeys" | "parse" | "optional") => fields[part] = true.into(),
            _ => return Err(malformed().into()),
        }
    }
    Ok(serde_json::from_value(fields).map_err(|_| malformed())?)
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
