//! The parts of a spec that a Flux Kustomization has too: kustomize, and variable substitution.
//!
//! The doc comments on fields become the CRD's descriptions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DataKind;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PostBuild {
    /// The values of variables. They win over those of `substituteFrom`.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 4096, "x-kubernetes-validations" = [{
        "rule": "self.all(name, name.matches('^[_A-Za-z][_A-Za-z0-9]*$'))",
        "message": "a variable's name has only letters, digits and _, and starts with no digit",
    }]))]
    pub substitute: BTreeMap<String, String>,
    /// ConfigMaps and Secrets whose keys are variables. A later one wins over an earlier one.
    #[serde(default)]
    pub substitute_from: Vec<SubstituteRef>,
    /// WithVariables, the default, substitutes nothing while there is no variable at all. Always
    /// fills in the defaults of expressions then too.
    pub substitute_strategy: Option<SubstituteStrategy>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SubstituteRef {
    /// The kind of the object.
    pub kind: DataKind,
    /// The name of the object, in the instance's namespace.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Passes over this entry when the object is missing.
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SubstituteStrategy {
    WithVariables,
    Always,
}
