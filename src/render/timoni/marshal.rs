//! Gets values from `cue` as text, which unlike a parsed value keeps the order of fields.

use indexmap::IndexMap;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::render::cue::Program;

/// Returns a program whose expressions may call `_zzJson` and `_zzYaml`.
pub fn with_functions(program: &Program) -> Program {
    let mut program = program.clone();
    let body = "import (zzJson \"encoding/json\", zzYaml \"encoding/yaml\")\n\
                _zzJson: zzJson.Marshal\n_zzYaml: zzYaml.Marshal";
    program.add_file("marshal", body);
    program
}

/// Returns the fields in the result of `_zzJson`, in the order in which Timoni goes through them. A
/// comprehension has another order.
pub fn field_names(text: &Value) -> Vec<String> {
    let fields =
        serde_json::from_str::<IndexMap<String, IgnoredAny>>(text.as_str().unwrap_or_default());
    fields.unwrap_or_default().into_keys().collect()
}
