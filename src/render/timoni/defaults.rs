//! Lays values over earlier ones, such as those of a module's `values.cue`, as `timoni` does.

use crate::render::values::{Fields, Literal};

/// Structs merge. A list has the length of `values`, and each of its items merges with the default at
/// that index.
pub fn overlay(values: Literal, defaults: Literal) -> Literal {
    overlay_at(values, defaults, true)
}

fn overlay_at(values: Literal, defaults: Literal, is_top: bool) -> Literal {
    match (values, defaults) {
        (Literal::Struct(mut fields), Literal::Struct(mut defaults)) => {
            let names = order(&fields, &defaults, is_top).into_iter();
            let merged = names.filter_map(|name| {
                let value = match (fields.swap_remove(&name), defaults.swap_remove(&name)) {
                    (Some(value), Some(default)) => overlay_at(value, default, false),
                    (value, default) => value.or(default)?,
                };
                Some((name, value))
            });
            Literal::Struct(merged.collect())
        }
        (Literal::List(mut items), Literal::List(defaults)) => {
            for (item, default) in items.iter_mut().zip(defaults) {
                *item = overlay_at(std::mem::take(item), default, false);
            }
            Literal::List(items)
        }
        (values, _) => values,
    }
}

/// Returns the names of both, in the order that `timoni` gives them.
///
/// That order is a side effect of how CUE sorts fields that are filled in one by one, and these rules
/// come from observing it. It matters since modules hash their marshalled values.
fn order(fields: &Fields, defaults: &Fields, is_top: bool) -> Vec<String> {
    let mut given: Vec<_> = fields.keys().cloned().collect();
    let mut added: Vec<_> =
        defaults.keys().filter(|name| !fields.contains_key(*name)).cloned().collect();
    added.sort();
    if is_top || defaults.len() == 1 {
        if let Some(first) = given.iter().position(|name| defaults.contains_key(name)) {
            given[first..].sort();
        }
        return [given, added].concat();
    }
    let mut added = added.into_iter().peekable();
    let mut names = Vec::new();
    for name in given {
        names.extend(std::iter::from_fn(|| added.next_if(|next| *next < name)));
        names.push(name);
    }
    names.extend(added);
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_win_and_defaults_fill_what_they_leave_out() {
        let read = |text| Literal::of_export(&format!("v: {text}")).unwrap();
        for (values, defaults, expected) in [
            (
                "m: x: 5",
                "{z: 1.0, m: {y: 1, x: 2}, a: {y: 1, x: 2}}",
                "{m: {x: 5, y: 1}, a: {y: 1, x: 2}, z: 1.0}",
            ),
            ("[{a: 5}]", "[{a: 1, b: 2}, {c: 3}]", "[{a: 5, b: 2}]"),
            ("[]", "[1, 2]", "[]"),
            ("a: 1", "1", "a: 1"),
            // Timoni refuses these three.
            ("[7, 8]", "[1]", "[7, 8]"),
            ("null", "a: 1", "null"),
            ("'x'", "[1]", "'x'"),
        ] {
            assert_eq!(overlay(read(values), read(defaults)), read(expected));
        }
    }

    /// Each letter is a field. The expected orders are those of `timoni build`.
    #[test]
    fn fields_come_in_timonis_order() {
        let fields =
            |names: &str| names.chars().map(|it| (it.into(), Literal::default())).collect();
        for (values, defaults, is_top, expected) in [
            ("dfea", "", true, "dfea"),
            ("b", "cad", true, "bacd"),
            ("dcfb", "ceb", true, "dbcfe"),
            ("de", "a", false, "dea"),
            ("bcaf", "c", false, "bacf"),
            ("bcaf", "dc", false, "bcadf"),
            ("ea", "ebd", false, "bdea"),
        ] {
            assert_eq!(order(&fields(values), &fields(defaults), is_top).concat(), expected);
        }
    }
}
