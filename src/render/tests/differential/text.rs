//! The spellings from which generated files are made.

use fastrand::Rng;

/// These declarations mean nothing to a loader, and each looks as if it did.
pub const DECOYS: [&str; 20] = [
    "// @tag(s) @embed(file=nope) \"",
    "// package wrong\n// import \"a.b/nope\"",
    r#"_xN: "x: string @tag(s,var=of_s) // \" @if(nope)""#,
    r#"_xN: 'x: @tag(s) \' "'"#,
    r##"_xN: #"\" @tag(s,var=nope) \(x) "#"##,
    r##"_xN: #"a"" b"# // x"##,
    r###"_xN: ##"a"# @tag(s) \#(x) \##("@tag(s)")"##"###,
    "_xN: \"\"\"\n\tx: string @tag(s,var=nope)\n\t\" \\\"\"\" '''\n\t\"\"\"",
    "_xN: '''\n\t\"\"\" @embed(file=nope)\n\t'''",
    "_xN: #\"\"\"\n\t\"\"\" @tag(s) \\\n\t\"\"\"#",
    r#"_xN: "\("\(len(")\"("))") @tag(s)""#,
    "_xN: \"\"\"\n\t\\(len([ // \") @tag(s)\n\t]))\n\t\"\"\"",
    r#"_xN: {package: "x", import: ["a.b/nope"]}"#,
    "_xN: 1 @other(a=\"@tag(s)\", b=(c, [d]), e=')')",
    "_xN: 1 @tags(s,var=nope)",
    "_xN: {a: 4 / 2, b: a >= 1 && a != 3} // '",
    "_xN: [for k, v in {a: 1} if v > 0 {\"\\(k)\": v}]",
    "_xN: {[string]: int, a?: 1}",
    "_xN: \"é😀\" // é",
    "@decl(a, b)",
];

/// Fields with a tag. `K` stands for the label, and `A` for the arguments.
pub const FIELDS: [&str; 15] = [
    "K: _ @tag(A)",
    "K: *null | _ @tag(A)",
    "\"K\": (_) @tag(A) // A note.",
    "K:\n\t_ @tag(A)",
    "K: // A note.\n\t*null |\n\t_ @tag(A)",
    "K: _ @before() @tag(A) @after(x=y)",
    "K: _@tag(A)",
    "K: a: \"b:c\": _ @tag(A)",
    "K: {a: 1, b: _ @tag(A), c: 2}",
    "K: {number: 1, int: 2, string: 3, bool: 4, a: _ @tag(A)}",
    "K: *{a: [1]} | _ @tag(A)",
    "K: {let x = {a: _ @tag(A)}, b: x.a}",
    "K: {#a: _ @tag(A), _b: #a, c: _b}",
    // The last attributes of these two stand by themselves, and tag no field.
    "K: {a: _ @tag(A), b: *1 | _\n\t@tag(A)\n}",
    "K: {a: _ @tag(A), b: *1 | _, @tag(A)}",
];

/// Each tag has a name, a type and values. The last value of a typed one is invalid.
pub const TAGS: [(&str, &str, &[&str]); 4] = [
    ("s", "string", &["plain", "", "1", "a=b, \"c\" \\(d) @tag(e)", "two\nlines", " é ", "-e"]),
    ("i", "int", &["0", "-3", "+3", "1_000", "0x1F", "0o17", "0b11", "1Ki", "1.5M", "1.5"]),
    ("n", "number", &["2", "1.5", ".5", "1.", "-1e3", "1E+2", "00.5", "2G", "1_0.2_5", "1 + 2"]),
    ("b", "bool", &["true", "false", "True", "FALSE", "t", "F", "1", "0", " true", "yes"]),
];

pub const CONDITIONS: [&str; 8] = [
    "on",
    "!on",
    "off",
    " ! off ",
    "on && !off",
    "off || on && extra",
    "!(off||extra)",
    "((on)) && (extra || !!off)",
];

pub fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

/// Returns the text as the value of an attribute's argument.
pub fn quoted(random: &mut Rng, text: &str) -> String {
    let (first, rest) = text.split_at(1);
    match random.u8(..6) {
        0 => format!("\"{text}\""),
        1 => format!("#\"{text}\"#"),
        2 => format!("'{text}'"),
        3 => format!("\"\\U{:08x}{rest}\"", first.as_bytes()[0]),
        _ => text.to_owned(),
    }
}

/// Returns the arguments of a `@tag` whose variable is named after its key.
pub fn tag_arguments(random: &mut Rng, name: &str, type_name: &str) -> String {
    let mut arguments = vec![("var", format!("of_{name}"))];
    if type_name != "string" || random.bool() {
        arguments.push(("type", type_name.to_owned()));
    }
    let mut arguments: Vec<_> = (arguments.into_iter())
        .map(|(key, value)| {
            format!("{key}{}{}", pick(random, &["=", " = "]), quoted(random, &value))
        })
        .collect();
    if random.u8(..4) == 0 {
        arguments.push(pick(random, &["x=(a,var=nope)", "x=\"a,type=int\"", "flag", ""]).into());
    }
    random.shuffle(&mut arguments);
    arguments.insert(0, quoted(random, name));
    arguments.join(pick(random, &[",", ", ", " ,\n\t"]))
}

/// Returns the bytes of a file as some editor saves it.
pub fn saved(random: &mut Rng, text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match random.u8(..12) {
        0 => text.replace('\n', "\r\n").into(),
        1 => marked.into(),
        2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => text.into(),
    }
}
