//! Any string arrives in the cluster as it was declared.

use std::fmt::Write;

use base64::{Engine, prelude::*};
use fastrand::Rng;

use crate::support::*;

/// Each of these means something to JSON, YAML, CUE or Unicode.
const PIECES: [&str; 44] = [
    "\0",
    "\x07",
    "\t",
    "\n",
    "\r",
    "\r\n",
    "\x1b",
    "\x7f",
    "\u{80}",
    "\u{85}",
    "\u{9f}",
    "\u{a0}",
    "\u{2028}",
    "\u{2029}",
    "\u{feff}",
    "\u{fffd}",
    "\u{fffe}",
    "\u{ffff}",
    "\u{1f600}",
    "\u{10ffff}",
    "e\u{301}",
    " ",
    "  ",
    "\"",
    "'",
    "\\",
    "\\(",
    "\\u0041",
    "#",
    ": ",
    "- ",
    "---",
    "<<",
    "&a",
    "*a",
    "!!",
    "%",
    "<&>",
    "null",
    "yes",
    "0x1F",
    "1e3",
    "~",
    "${a}",
];

fn texts(seed: u64) -> Vec<String> {
    let mut random = Rng::with_seed(seed);
    let mixed = (0..200).map(|_| {
        let piece = |_| match random.u8(..4) {
            0 => random.char(..).to_string(),
            _ => PIECES[random.usize(..PIECES.len())].to_owned(),
        };
        (0..6).map(piece).collect()
    });
    PIECES.iter().map(ToString::to_string).chain([String::new()]).chain(mixed).collect()
}

/// Writes a string literal that CUE and YAML read alike, with an escape for all but plain ASCII.
fn literal(text: &str) -> String {
    let escaped = text.chars().fold(String::new(), |mut escaped, character| {
        if character.is_ascii_alphanumeric() {
            escaped.push(character);
        } else {
            write!(escaped, "\\U{:08x}", u32::from(character)).unwrap();
        }
        escaped
    });
    format!("\"{escaped}\"")
}

/// The CUE language composes a letter and its accent in a field's name, though not in a value.
fn key_of(number: usize, text: &str) -> String {
    format!("{number}{}", text.replace('\u{301}', ""))
}

#[test]
fn any_string_arrives_unchanged_from_cue_yaml_and_values() {
    let w = world();
    install_crd(&w, &widget_crd(&["v1"]));
    let texts = texts(1);
    let data: Value =
        texts.iter().enumerate().map(|(n, text)| (format!("k{n}"), json!(text))).collect();
    let fields = |pair: &dyn Fn(usize, &str) -> String| {
        let pairs: Vec<_> = texts.iter().enumerate().map(|(n, text)| pair(n, text)).collect();
        format!("{{{}}}", pairs.join(", "))
    };
    let as_values = fields(&|n, text| format!("k{n}: {}", literal(text)));
    let as_keys = fields(&|n, text| format!("{}: {n}", literal(&key_of(n, text))));
    let manifest = |kind: &str, name: &str, field: &str, content: &str| {
        let version = if kind == "Widget" { "$NS.example/v1" } else { "v1" };
        format!(
            r#"{{apiVersion: "{version}", kind: "{kind}", metadata: {{name: "{name}"}}, {field}: {content}}}"#
        )
    };
    let all = |name| {
        [
            ("ConfigMap", "data", &as_values),
            ("Secret", "stringData", &as_values),
            ("Widget", "spec", &as_keys),
        ]
        .map(|(kind, field, content)| manifest(kind, name, field, content))
    };
    let input = json!({"metadata": {"name": "input"}, "data": data}).to_string();
    w.api.send("POST", &w.api.path("ConfigMap/"), "json", &input).unwrap();
    let from_values = manifest("ConfigMap", "values", "data", "values");
    let cue = format!("package app\nvalues: _\nout: [{}, {from_values}]", all("cue").join(", "));
    w.publish(&[("app.cue", &cue), ("app.yaml", &all("yaml").join("\n---\n"))]);
    let input = json!([{"kind": "ConfigMap", "name": "input", "allKeys": true}]);
    w.instance(
        "app",
        json!({"expressions": ["out"], "manifests": ["app.yaml"], "valuesFrom": input}),
    );
    w.ready("app");

    assert_eq!(w.api.object("ConfigMap/values")["data"], data);
    for name in ["cue", "yaml"] {
        let [map, secret, widget] =
            ["ConfigMap", "Secret", "Widget"].map(|kind| w.api.object(&format!("{kind}/{name}")));
        for (n, text) in texts.iter().enumerate() {
            let key = format!("k{n}");
            assert_eq!(map["data"][&key], *text, "{name}");
            assert_eq!(secret["data"][&key], BASE64_STANDARD.encode(text), "{name}: {text:?}");
            assert_eq!(widget["spec"][key_of(n, text)], n, "{name}: {text:?}");
        }
    }
    w.reconcile("app");
    assert_eq!(w.events("app", "DriftCorrected"), [""; 0]);
}
