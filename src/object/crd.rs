//! Reads a CustomResourceDefinition.

use serde_json::Value;

use super::GroupKind;

/// Returns the kind that the object defines, if it is a CRD.
pub fn defined_by(kind: &GroupKind, object: &Value) -> Option<GroupKind> {
    let spec = Some(&object["spec"]).filter(|_| kind.is_crd())?;
    Some(GroupKind::new(spec["group"].as_str()?, spec["names"]["kind"].as_str()?))
}
