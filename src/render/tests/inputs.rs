//! Tags, tag variables and values.

use super::*;

#[test]
fn tags_stay_text_on_the_command_line_and_off_it() {
    let long = "x".repeat(200_000);
    for secret in [false, true] {
        for text in ["yes", "0123", "1e3", "-e", "a=b,\"c\"\n\\(d)", "\u{feff}\0", "", &long] {
            let inputs = Inputs {
                tags: vec![setting("t", Some(text), secret), setting("n", Some("1Ki"), secret)],
                ..Inputs::default()
            };
            let source = "d: t: *\"default\" | string @tag(t)\nd: n: int @tag(n,type=int)";
            assert_eq!(data(source, &inputs).unwrap(), json!({"t": text, "n": 1024}));
        }
    }
}

fn one_tag(name: &str, value: &str, secret: bool) -> Inputs {
    Inputs { tags: vec![setting(name, Some(value), secret)], ..Inputs::default() }
}

#[test]
fn a_typed_tag_is_never_evaluated() {
    for secret in [false, true] {
        assert!(data("d: n: int @tag(n,type=int)", &one_tag("n", "1+2", secret)).is_err());
    }
}

#[test]
fn a_tag_that_no_field_uses_is_refused() {
    for secret in [false, true] {
        let message = data("d: {}", &one_tag("nope", "1", secret)).unwrap_err();
        assert!(message.contains("no tag for \"nope\""), "{message}");
    }
}

#[test]
fn variables_have_any_name_and_give_way_to_tags() {
    let source = r#"d: {
        a: string @tag(k,var=zone)
        b: string @tag(k, var="region")
        c: string @tag(env,short=dev|prod,var=zone)
        e: *"default" | string @tag(e,var=unset)
        f: string @tag(f,var=os)
        g: string @tag(g,var=cwd)
    }"#;
    let variables = vec![
        setting("zone", Some("z"), false),
        setting("region", Some("r"), true),
        setting("unset", None, false),
    ];
    let inputs = Inputs { tags: vec![setting("dev", None, false)], variables, ..Inputs::default() };
    let expected = json!({"a": "z", "b": "r", "c": "dev", "e": "default", "f": std::env::consts::OS, "g": "/"});
    assert_eq!(data(source, &inputs).unwrap(), expected);
}

#[test]
fn an_unknown_variable_points_to_tag_vars() {
    assert!(
        data("d: a: string @tag(a,var=nope)", &Inputs::default())
            .unwrap_err()
            .contains("spec.tagVars")
    );
}

#[test]
fn values_need_not_be_declared() {
    let inputs = with_values(json!({"n": 4, "s": "\\(x)"}));
    assert_eq!(
        data("d: {n: values.n / 2, s: values.s}", &inputs).unwrap(),
        json!({"n": 2, "s": "\\(x)"})
    );
}

#[test]
fn a_value_that_breaks_its_constraint_is_traced_to_the_instance() {
    let inputs = with_values(json!({"n": 4, "s": "\\(x)"}));
    let message = data("values: n: <3\nd: {}", &inputs).unwrap_err();
    assert!(
        message.contains("values.n: invalid value 4")
            && message.contains("(the instance's values)"),
        "{message}"
    );
}

#[test]
fn a_tag_without_a_value_is_empty_unless_a_file_has_a_use_for_a_bare_one() {
    let inputs = Inputs { tags: vec![setting("t", None, false)], ..Inputs::default() };
    let field = "d: t: *\"default\" | string @tag(t)";
    assert_eq!(data(field, &inputs).unwrap(), json!({"t": ""}));
    let short = format!("{field}\nd: s: string @tag(s,short=t)");
    assert_eq!(data(&short, &inputs).unwrap(), json!({"t": "default", "s": "t"}));

    let files =
        [MODULE, ("a.cue", &format!("{OUT}{field}")), ("b.cue", "@if(t)\npackage app\nd: b: 1")];
    let (build, _) = render(&files, &json!({"expressions": ["out"]}), &inputs).unwrap();
    assert_eq!(build.objects[0].manifest.value()["data"], json!({"t": "default", "b": 1}));
}

#[test]
fn a_spelling_that_only_cue_0_16_reads_keeps_its_value() {
    for (type_name, text, expected) in [
        ("int", "0644", json!(420)),
        ("int", "-010", json!(-8)),
        ("int", "0__7", json!(7)),
        ("int", "0x1__0", json!(16)),
        ("int", "3\n", json!(3)),
        ("number", "0755", json!(493)),
        ("number", "1__0.5 ", json!(10.5)),
        ("bool", "true\n", json!(true)),
    ] {
        let source = format!("d: n: _ @tag(n,type={type_name})\nd: s: string @tag(n)");
        for secret in [false, true] {
            let inputs = one_tag("n", text, secret);
            assert_eq!(data(&source, &inputs).unwrap(), json!({"n": expected, "s": text}));
        }
    }
}
