//! Any secret value is masked, however `cue` or the API server quotes it.

use std::fmt::Write;

use base64::{Engine, prelude::*};

use crate::support::*;

/// Each value has this between its other pieces. Every quoting but that of bytes leaves it as it is.
const TRACER: &str = "qz7";
const PIECES: [&str; 34] = [
    "\u{feff}",
    "\u{85}",
    "\u{a0}",
    "\u{ad}",
    "\u{200b}",
    "\u{2028}",
    "\u{fffd}",
    "\u{e0001}",
    "😀",
    "é",
    "\0",
    "\x07",
    "\x0b",
    "\x1b",
    "\x7f",
    "\t",
    "\r",
    "\n",
    "\r\n",
    " ",
    "\"",
    "\"\"\"",
    "'",
    "\\",
    "\\n",
    "\\u00e9",
    "\\(",
    "#",
    "<&>",
    "%s",
    ":",
    "`",
    "/",
    "{",
];

/// Returns values that between them have each piece, at an edge too. No line is too short to be masked.
fn values(seed: u64) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let value = |edge: &&str| {
        let mut value = (*edge).to_owned();
        for _ in 0..random.usize(1..4) {
            write!(value, "{TRACER}{:03}", random.u32(..1000)).unwrap();
            value.extend((0..random.usize(1..4)).map(|_| random.choice(PIECES).unwrap()));
        }
        format!("{value}{TRACER}end{edge}")
    };
    PIECES.iter().map(value).collect()
}

/// Returns all that a failed command says.
fn failure(c: &Checkout, line: &str) -> String {
    let output = c.command(line).output().unwrap();
    assert!(!output.status.success());
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

#[track_caller]
fn assert_masked(text: &str, at_least: usize) {
    let leaks: Vec<_> = text.lines().filter(|line| line.contains(TRACER)).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
    assert!(text.matches("***").count() >= at_least, "too little is quoted:\n{text}");
}

#[test]
fn any_value_is_masked_however_cue_quotes_it() {
    // Each of these fails, and quotes `v`.
    let mistakes = [
        r#"v & "other""#,
        r#"v & =~"^other""#,
        "v & strings.MaxRunes(1)",
        r"'\(v)' & 'other'",
        "close({}) & {(v): 1}",
        r#"error("bad: \(v)")"#,
        "strconv.Atoi(v)",
        "time.Parse(time.RFC3339, v)",
        r#"strconv.QuoteToASCII(v) & "other""#,
        r#"json.Marshal({a: json.Marshal({b: v})}) & "other""#,
        r#"yaml.Marshal({a: v}) & "other""#,
        r#"yaml.Marshal({a: json.Marshal(v)}) & "other""#,
    ];
    let values: Vec<_> = (0..3).flat_map(values).collect();
    let imports = r#"import ("encoding/json", "encoding/yaml", "strconv", "strings", "time")"#;
    let mut source = format!("package app\n{imports}\nout: []\n");
    for (index, mistake) in mistakes.iter().enumerate() {
        writeln!(source, "m{index}: {{for k, v in values {{(k): {mistake}}}}}").unwrap();
    }
    let data: serde_json::Map<_, _> = (values.iter().enumerate())
        .map(|(index, value)| (format!("k{index}"), BASE64_STANDARD.encode(value).into()))
        .collect();
    let spec = json!({"interval": "1h", "prune": true, "sourceRef": {"kind": "Bucket", "name": "a"},
        "expressions": ["out"], "manifests": [], "valuesFrom": [{"kind": "Secret", "name": "input", "allKeys": true}]});
    let instance = json!({"spec": spec}).to_string();
    let c = Checkout::new(&[
        ("a.cue", &source),
        ("input.yaml", &object("v1", "Secret", "input", &json!({"data": data}).to_string())),
        ("app.yaml", &object("cue.contrib.flux.io/v1alpha1", "CueInstance", "app", &instance)),
    ]);
    let said = failure(&c, "build -f app.yaml --data input.yaml");
    assert_masked(&said, values.len() * mistakes.len());
}

#[test]
fn any_value_is_masked_however_the_api_server_quotes_it() {
    let w = world();
    let values = values(3);
    let by_key = |spell: fn(&String) -> String| -> serde_json::Map<_, _> {
        let numbered = values.iter().enumerate();
        numbered.map(|(index, value)| (format!("k{index}"), spell(value).into())).collect()
    };
    let in_json = |value: &String| json!({"a": value}).to_string();
    let pod =
        json!({"containers": [{"name": "a", "image": "a"}], "dnsConfig": {"nameservers": values}});
    let refused = [
        json!({"kind": "ConfigMap", "metadata": {"labels": by_key(String::clone)}}),
        json!({"kind": "ConfigMap", "metadata": {"labels": by_key(in_json)}}),
        // The server prints a value of the wrong type in Go's syntax.
        json!({"kind": "ConfigMap", "data": {"k": values}}),
        json!({"kind": "ConfigMap", "metadata": {"finalizers": values}}),
        // Here it prints a whole list as JSON.
        json!({"kind": "PodTemplate", "template": {"spec": pod}}),
    ];
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"},
        "data": by_key(|value| BASE64_STANDARD.encode(value))});
    for mut manifest in refused {
        kit::merge(&mut manifest, &json!({"apiVersion": "v1", "metadata": {"name": "a"}}));
        let c = Checkout::of(&w, &[("a.yaml", &format!("{secret}\n{manifest}"))]);
        assert_masked(&failure(&c, "apply app --target-namespace $NS"), values.len());
    }
}

#[test]
fn a_value_with_a_byte_order_mark_stays_out_of_status_events_and_logs() {
    let w = world();
    let data = json!({"data": {"k": BASE64_STANDARD.encode(format!("{TRACER}\u{feff}{TRACER}"))}});
    w.api.apply(&object("v1", "Secret", "input", &data.to_string()));
    w.publish(&[("a.cue", "package app\nout: []\nvalues: k: =~\"^[a-z]+$\"")]);
    let from = json!([{"kind": "Secret", "name": "input", "allKeys": true}]);
    w.instance("app", json!({"expressions": ["out"], "valuesFrom": from}));
    assert_masked(&w.failed("app", "BuildFailed", "invalid value"), 1);
    assert_masked(&w.await_event("app", "BuildFailed", "invalid value"), 1);
    w.controller.await_log("invalid value");
    assert_masked(&w.controller.log(), 1);
}

#[test]
fn a_huge_secret_of_short_lines_is_masked_within_the_builds_memory() {
    let w = world();
    let mut lines = String::new();
    for number in 0..2 << 20 {
        writeln!(lines, "{number:07}").unwrap();
    }
    assert_eq!(lines.len(), 16 << 20);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": lines}});
    // This fails the build before the API server is sent more than it takes.
    let conflict = [config_map("1234567", "1"), config_map("1234567", "2")].join("\n");
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none()));
    let content = format!("{secret}\n{conflict}");
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    archive.append_data(&mut header, "a.yaml", content.as_bytes()).unwrap();
    w.publish_archive(&archive.into_inner().unwrap().finish().unwrap());
    w.instance("app", json!({}));
    w.failed("app", "BuildFailed", "*** is declared twice");

    let status = std::fs::read_to_string(format!("/proc/{}/status", w.controller.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let kibibytes: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    assert!(kibibytes < 512 << 10, "{peak}");
}
