//! Turns Kubernetes' dialect of OpenAPI into plain JSON Schema, which accepts what the server does.
//!
//! Only known keywords are carried over, so a schema from a repository can refer to no file or URL.

use std::{collections::BTreeSet, sync::LazyLock};

use jsonschema::{Draft, PatternOptions, PatternSyntax, Validator};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use regex::Regex;
use serde_json::{Map, Value, json};

use super::{built_in, definition::GoType};

pub const DEFINITIONS: &str = "#/definitions/";
pub const QUANTITY: &str = r"^\s*[+-]?[0-9]*\.?[0-9]*([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]+)?\s*$";
/// Go ignores line breaks anywhere in it.
pub const BASE64: &str = r"^[\r\n]*(([A-Za-z0-9+/][\r\n]*){4})*(([A-Za-z0-9+/][\r\n]*){2}([A-Za-z0-9+/=][\r\n]*)=[\r\n]*)?$";

/// These keywords mean the same in both.
const PLAIN: &str = "description type enum minimum maximum exclusiveMinimum exclusiveMaximum \
    minLength maxLength minItems maxItems minProperties maxProperties";

/// What the server demands of built-in types beyond their shape, by the end of each type's name.
static ENFORCED: LazyLock<Value> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("enforced.yaml")).unwrap_or_default());

pub fn compile(schema: &Value) -> Option<Validator> {
    // With formats on, each pattern would have to be valid in JavaScript too.
    let options = jsonschema::options()
        .with_draft(Draft::Draft4)
        .with_pattern_options(PatternOptions::regex().syntax(PatternSyntax::Engine))
        .should_validate_formats(false);
    options.build(schema).ok()
}

/// Converts the schema of a CRD.
pub fn structural(schema: &Value) -> Value {
    let meta = built_in::go_type::<ObjectMeta>();
    let mut converter = Converter { types: &meta.types, definitions: Map::new() };
    let mut root = converter.schema(schema, Dialect::Structural { is_open: false });
    let mut metadata = converter.refer_to(&meta.name);
    // The name is all that a CRD may restrict of the metadata.
    if let Some(name) = root["properties"]["metadata"]["properties"].get("name") {
        metadata = json!({"allOf": [metadata, {"properties": {"name": name}}]});
    }
    root["properties"]["metadata"] = metadata;
    root["definitions"] = converter.definitions.into();
    root
}

pub fn go_type(GoType { name, types }: &GoType) -> Value {
    let mut converter = Converter { types, definitions: Map::new() };
    let mut root = converter.named(name);
    root["definitions"] = converter.definitions.into();
    root
}

/// Returns the name of the type that the schema stands for, if it only refers to one.
pub fn reference(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str())?.rsplit('/').next()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    /// A schema that is open admits unknown fields, and so do all below it.
    Structural {
        is_open: bool,
    },
    Go,
}

struct Converter<'a> {
    types: &'a Map<String, Value>,
    definitions: Map<String, Value>,
}

impl Converter<'_> {
    fn refer_to(&mut self, name: &str) -> Value {
        if !self.definitions.contains_key(name) {
            // A type may refer to itself.
            self.definitions.insert(name.to_owned(), Value::Null);
            self.definitions[name] = self.named(name);
        }
        json!({"$ref": format!("{DEFINITIONS}{name}")})
    }

    fn named(&mut self, name: &str) -> Value {
        let short = name.strip_prefix("io.k8s.").unwrap_or_default();
        match short.rsplit('.').next().unwrap_or_default() {
            "Quantity" => return json!({"type": ["string", "number"], "pattern": QUANTITY}),
            "IntOrString" => return json!({"type": ["integer", "string"]}),
            // These decode themselves, and take more than their schemas say.
            "FieldsV1"
            | "JSON"
            | "JSONSchemaPropsOrArray"
            | "JSONSchemaPropsOrBool"
            | "JSONSchemaPropsOrStringArray"
            | "RawExtension" => return json!({}),
            _ => {}
        }
        let types = self.types;
        let mut schema = self.schema(types.get(name).unwrap_or(&Value::Null), Dialect::Go);
        if let Some(enforced) = ENFORCED.get(short.trim_start_matches("api.")) {
            json_patch::merge(&mut schema, enforced);
        }
        schema
    }

    fn schema(&mut self, schema: &Value, mut dialect: Dialect) -> Value {
        if let Some(name) = reference(schema).filter(|_| dialect == Dialect::Go) {
            return self.refer_to(name);
        }
        if let Dialect::Structural { is_open } = &mut dialect {
            *is_open |= schema["x-kubernetes-preserve-unknown-fields"] == true;
        }
        let plain = PLAIN.split_whitespace().filter(|keyword| !schema[keyword].is_null());
        let mut result: Value = plain.map(|keyword| (keyword, schema[keyword].clone())).collect();
        // JSON Schema wants each choice only once, and Kubernetes does not mind.
        if let Some(Value::Array(choices)) = result.get_mut("enum") {
            let mut seen = BTreeSet::new();
            choices.retain(|choice| seen.insert(choice.to_string()));
        }
        if let Some(pattern) = schema["pattern"].as_str().filter(|it| reads_as_in_go(it)) {
            result["pattern"] = pattern.into();
        }
        if schema["items"].is_object() {
            result["items"] = self.schema(&schema["items"], dialect);
        }
        self.add_fields(schema, dialect, &mut result);
        match dialect {
            Dialect::Structural { .. } => self.add_structural(schema, &mut result),
            Dialect::Go => add_go(schema, &mut result),
        }
        result
    }

    fn add_fields(&mut self, schema: &Value, dialect: Dialect, result: &mut Value) {
        let fields = schema["properties"].as_object().filter(|fields| !fields.is_empty());
        for (name, field) in fields.into_iter().flatten() {
            result["properties"][name] = self.schema(field, dialect);
        }
        let others = &schema["additionalProperties"];
        if others.is_object() {
            result["additionalProperties"] = self.schema(others, dialect);
        } else if fields.is_some()
            && *others != true
            && dialect != (Dialect::Structural { is_open: true })
        {
            result["additionalProperties"] = false.into();
        }
    }

    fn add_structural(&mut self, schema: &Value, result: &mut Value) {
        let required = schema["required"].as_array().into_iter().flatten();
        let mut required: Vec<_> = required.filter_map(Value::as_str).collect();
        required.retain(|name| schema["properties"][name]["default"].is_null());
        required.sort_unstable();
        required.dedup();
        if !required.is_empty() {
            result["required"] = required.into();
        }
        if schema["x-kubernetes-embedded-resource"] == true {
            for field in ["apiVersion", "kind", "metadata"] {
                result["properties"][field] = json!({});
            }
        }
        if schema["x-kubernetes-int-or-string"] == true {
            // Its `anyOf`, if it has one, says no more than this.
            result["type"] = json!(["integer", "string"]);
        } else if schema["nullable"] != true {
            // The server lets a null pass all of these, which JSON Schema cannot say briefly.
            let mut open = |it: &Value| self.schema(it, Dialect::Structural { is_open: true });
            for keyword in ["allOf", "anyOf", "oneOf"] {
                if let Some(branches) = schema[keyword].as_array().filter(|it| !it.is_empty()) {
                    result[keyword] = branches.iter().map(&mut open).collect();
                }
            }
            if schema["not"].is_object() {
                result["not"] = open(&schema["not"]);
            }
        }
        if schema["nullable"] == true {
            allow_null(result);
        }
    }
}

/// A Go type's `required` is left out, since the server lets many such fields be absent.
fn add_go(schema: &Value, result: &mut Value) {
    match schema["format"].as_str() {
        Some("byte") => result["pattern"] = BASE64.into(),
        Some("int32") => {
            result["minimum"] = i32::MIN.into();
            result["maximum"] = i32::MAX.into();
        }
        _ => {}
    }
    // Go cannot tell an empty string from none.
    if let Some(Value::Array(choices)) = result.get_mut("enum")
        && !choices.contains(&"".into())
    {
        choices.push("".into());
    }
}

fn allow_null(schema: &mut Value) {
    match schema.get_mut("type") {
        Some(Value::Array(types)) => types.push("null".into()),
        Some(one) => *one = json!([one, "null"]),
        None => {}
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum")
        && !choices.contains(&Value::Null)
    {
        choices.push(Value::Null);
    }
}

/// Whether our regular expressions read the pattern as Go's do. The others are not checked.
fn reads_as_in_go(pattern: &str) -> bool {
    let has_spaced_count = pattern
        .split('{')
        .skip(1)
        .any(|it| it.split('}').next().is_some_and(|it| it.contains(' ')));
    ["--", "&&", "~~", r"\<", r"\>"].iter().all(|operator| !pattern.contains(operator))
        && !has_spaced_count
        && Regex::new(pattern).is_ok()
}
