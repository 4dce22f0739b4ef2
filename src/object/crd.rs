//! Reads a CustomResourceDefinition.

use serde_json::Value;

use super::{GroupKind, ObjectId};

/// Returns the kind that the object defines, if it is a CRD.
pub fn defined_by(kind: &GroupKind, object: &Value) -> Option<GroupKind> {
    let spec = Some(&object["spec"]).filter(|_| kind.is_crd())?;
    Some(GroupKind::new(spec["group"].as_str()?, spec["names"]["kind"].as_str()?))
}

/// Returns the group of that kind, which is all that a CRD's name tells of it.
pub fn defined_group(id: &ObjectId) -> Option<&str> {
    let (_plural, group) = id.name.split_once('.').filter(|_| id.kind.is_crd())?;
    Some(group)
}
