//! Leaves out the nulls that a custom resource's schema refuses.
//!
//! In YAML, a key with only comments under it is null. The server drops such a field from a create
//! or an update, and refuses it in a server-side apply. Its refusal names the fields, which saves
//! reading a CRD that a tenant may have no right to, and spares nulls where they are allowed.

use serde_json::Value;

use super::Error;

/// Returns the body without the nulls that the server has refused, if there are any.
pub fn without_refused(body: &Value, refusal: &Error) -> Option<Value> {
    let mut lighter = refusal.blames_fields().then(|| body.clone())?;
    remove(&mut lighter, "", refusal);
    (lighter != *body).then_some(lighter)
}

fn remove(value: &mut Value, path: &str, refusal: &Error) {
    match value {
        Value::Object(fields) => fields.retain(|key, field| {
            let path = format!("{path}.{key}");
            remove(field, &path, refusal);
            !(field.is_null() && refusal.refuses_null_at(&path))
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| remove(item, path, refusal)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::refusal;

    #[test]
    fn only_the_null_fields_that_the_server_names_are_removed() {
        let body = json!({"a.b": null, "free": null, "list": [{"x": null}, {"x": 1}, null]});
        let causes = ["a.b", "list[7].x", "list[2]"].map(|field| {
            let message =
                format!(r#"Invalid value: {field} in body must be of type object: "null""#);
            json!({"field": field, "message": message})
        });
        let error = refusal(&json!({"code": 422, "details": {"causes": causes}}));
        let lighter = without_refused(&body, &error).unwrap();
        assert_eq!(lighter, json!({"free": null, "list": [{}, {"x": 1}, null]}));
        assert_eq!(without_refused(&lighter, &error), None);
    }
}
