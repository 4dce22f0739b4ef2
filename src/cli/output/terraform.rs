//! Objects out to Terraform, and its outputs in.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::{
    cli::{Result, input::documents},
    object::ObjectId,
    redact::Redactor,
};

/// A `.tf.json` module in which each stage depends on the one before. With `secrets`, an object
/// that holds one is refused.
pub fn module(stages: &[Vec<(&ObjectId, Value)>], secrets: Option<&Redactor>) -> Result<Value> {
    let (mut resources, mut earlier) = (Map::new(), Vec::new());
    for stage in stages {
        for (id, object) in stage {
            let text = object.to_string();
            if secrets.is_some_and(|secrets| id.kind.is_secret() || secrets.redact(&text) != text) {
                return Err(format!("{id} holds a secret, which would end up in Terraform's plan and state; pass --allow-secrets to accept that").into());
            }
            let mut resource = json!({"manifest": literal(object)});
            if !earlier.is_empty() {
                resource["depends_on"] = json!(earlier);
            }
            resources.insert(name(id), resource);
        }
        earlier = stage.iter().map(|(id, _)| format!("kubernetes_manifest.{}", name(id))).collect();
    }
    let mut module = json!({"terraform": {"required_providers": {"kubernetes": {"source": "hashicorp/kubernetes"}}}});
    if !resources.is_empty() {
        module["resource"] = json!({"kubernetes_manifest": resources});
    }
    Ok(module)
}

/// Depends on the object's identity alone, since a new name would make Terraform recreate it.
fn name(id: &ObjectId) -> String {
    let parts = [&id.kind.kind.to_lowercase(), &id.namespace, &id.name];
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let name = parts
        .iter()
        .filter(|part| !part.is_empty())
        .map(|part| part.replace(|c| !is_plain(c), "_"))
        .collect::<Vec<_>>()
        .join("_");
    if id.kind.is_built_in() && id.name.chars().all(is_plain) {
        return name;
    }
    format!("{name}_{}", &blake3::hash(format!("{}/{id}", id.kind.group).as_bytes()).to_hex()[..8])
}

/// Terraform reads every string, keys too, as a template.
fn literal(value: &Value) -> Value {
    let escape = |text: &str| text.replace("${", "$${").replace("%{", "%%{");
    match value {
        Value::String(text) => escape(text).into(),
        Value::Array(items) => items.iter().map(literal).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (escape(key), literal(field))).collect()
        }
        other => other.clone(),
    }
}

/// Reads `terraform output -json`, `terraform show -json`, or a state file.
pub fn outputs(file: &Path, secrets: &mut Redactor) -> Result<Value> {
    let wrong = || {
        format!(
            "{} is neither the output of `terraform output -json` nor a plain state file",
            file.display()
        )
    };
    let all = documents(file)?.into_iter().next().ok_or_else(wrong)?;
    let is_state = all["terraform_version"].is_string();
    let listed =
        if is_state { all.get("outputs").unwrap_or(&all["values"]["outputs"]) } else { &all };
    let mut values = Map::new();
    for (name, output) in listed.as_object().ok_or_else(wrong)? {
        let value = output.get("value").ok_or_else(wrong)?;
        if output["sensitive"] == true {
            secrets.add_document(value);
        }
        values.insert(name.clone(), value.clone());
    }
    Ok(values.into())
}
