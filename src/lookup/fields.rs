//! Cuts an object down to some of its fields.

use jsonptr::{Pointer, PointerBuf};
use serde_json::{Map, Value};

/// Each field keeps its path, and one that the object lacks is left out. An item of a list keeps its
/// index, so those before it that are not asked for become null.
pub fn cut_down(object: &Value, fields: &[PointerBuf]) -> Value {
    let mut kept = Value::Object(Map::new());
    for field in fields.iter().filter(|field| field.resolve(object).is_ok()) {
        copy(object, field, &mut kept);
    }
    kept
}

fn copy(from: &Value, field: &Pointer, to: &mut Value) {
    let Some((step, rest)) = field.split_front() else { return to.clone_from(from) };
    let step = step.decoded();
    match (from, step.parse::<usize>()) {
        (Value::Array(items), Ok(index)) => {
            let mut kept = if let Value::Array(kept) = to.take() { kept } else { Vec::new() };
            kept.resize(kept.len().max(index + 1), Value::Null);
            copy(&items[index], rest, &mut kept[index]);
            *to = kept.into();
        }
        _ => copy(&from[&*step], rest, &mut to[&*step]),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn cut(object: &Value, fields: &[&str]) -> Value {
        cut_down(object, &fields.iter().map(|it| it.parse().unwrap()).collect::<Vec<_>>())
    }

    #[test]
    fn only_the_named_fields_stay_where_they_are() {
        let object = json!({
            "metadata": {"name": "a", "labels": {"x.io/y": "1", "0": "2"}},
            "ports": [{"port": 1}, {"port": 2, "name": "b"}],
        });
        for (fields, expected) in [
            (&["/metadata/name"][..], json!({"metadata": {"name": "a"}})),
            (&["/metadata/labels/x.io~1y"], json!({"metadata": {"labels": {"x.io/y": "1"}}})),
            (&["/metadata/labels/0"], json!({"metadata": {"labels": {"0": "2"}}})),
            (&["/ports/1/port"], json!({"ports": [null, {"port": 2}]})),
            (&["/ports", "/ports/0/port"], json!({"ports": object["ports"]})),
            (&["/status/ready", "/ports/2", "/ports/-", "/metadata/name/a"], json!({})),
        ] {
            assert_eq!(cut(&object, fields), expected, "{fields:?}");
        }
    }

    fn any_value() -> impl Strategy<Value = Value> {
        any::<Option<bool>>().prop_map(|it| json!(it)).prop_recursive(4, 30, 3, |inner| {
            prop_oneof![
                collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                collection::btree_map("[a01]", inner, 0..3).prop_map(|it| json!(it)),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn each_field_that_exists_is_kept_whole(
            value in any_value(),
            fields in collection::vec("/a(/(a|0|1|01|-)){0,3}", 1..4),
        ) {
            let object = json!({"a": value, "b": 1});
            let kept = cut(&object, &fields.iter().map(String::as_str).collect::<Vec<_>>());
            prop_assert!(kept.get("b").is_none());
            for field in fields.iter().filter(|field| object.pointer(field).is_some()) {
                prop_assert_eq!(kept.pointer(field), object.pointer(field));
            }
        }
    }
}
