//! What a CUE file declares about itself: its package, imports, tags and embedded files.

use std::ops::Range;

use super::lexer::{Kind, Token, tokens, unquote};

#[derive(Debug, Default)]
pub struct Scan {
    pub package: Option<String>,
    /// Where a package clause would go: after the file's own attributes.
    pub body: usize,
    /// Each import path, and where its literal stands.
    pub imports: Vec<(String, Range<usize>)>,
    pub tags: Vec<TagUse>,
    /// The `file=` and `glob=` of each `@embed`.
    pub embeds: Vec<Embed>,
    /// The expression of the file's `@if`.
    condition: Option<String>,
    ignored: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Embed {
    File(String),
    Glob(String),
}

#[derive(Debug)]
pub struct TagUse {
    pub key: String,
    pub kind: Option<String>,
    pub variable: Option<String>,
    pub shorthands: Vec<String>,
    pub attribute: Range<usize>,
    /// The value of the field that carries the attribute.
    pub value: Range<usize>,
}

impl Scan {
    pub fn of(source: &str) -> Self {
        let mut scan = Self::default();
        let all: Vec<_> = tokens(source).collect();
        scan.body = all
            .iter()
            .find(|token| token.kind != Kind::Attribute)
            .map_or(0, |token| token.span.start);
        let body = scan.read_head(&all);
        // For each open bracket, where the value of its latest field starts.
        let (mut starts, mut end) = (vec![0], 0);
        for token in body {
            if token.kind == Kind::Attribute {
                scan.read_attribute(token, starts.last().copied().unwrap_or(0)..end);
                continue;
            }
            end = token.span.end;
            match token.text {
                "(" | "[" | "{" => starts.push(end),
                ")" | "]" | "}" => drop(starts.pop()),
                ":" => starts.last_mut().into_iter().for_each(|start| *start = end),
                _ => {}
            }
        }
        scan
    }

    /// Whether `cue` loads the file when the given tags without values are set.
    pub fn is_loaded(&self, is_set: &dyn Fn(&str) -> bool) -> bool {
        !self.ignored && self.condition.as_ref().is_none_or(|condition| holds(condition, is_set))
    }

    fn read_head<'a, 'b>(&mut self, mut rest: &'a [Token<'b>]) -> &'a [Token<'b>] {
        loop {
            rest = match rest {
                [first, after @ ..] if first.kind == Kind::Attribute => {
                    match split_attribute(first.text) {
                        Some(("if", condition)) if self.package.is_none() => {
                            self.condition = Some(condition.into());
                        }
                        Some(("ignore", _)) if self.package.is_none() => self.ignored = true,
                        _ => {}
                    }
                    after
                }
                [first, after @ ..] if first.text == "," => after,
                [first, name, after @ ..] if first.text == "package" && name.kind == Kind::Word => {
                    self.package = (name.text != "_").then(|| name.text.to_owned());
                    after
                }
                [first, next, ..]
                    if first.text == "import"
                        && (next.text == "(" || next.kind != Kind::Symbol) =>
                {
                    let is_last = |token: &Token| {
                        if next.text == "(" { token.text == ")" } else { token.kind == Kind::Text }
                    };
                    let (clause, after) = rest
                        .split_at(rest.iter().position(is_last).map_or(rest.len(), |at| at + 1));
                    let paths = clause.iter().filter(|token| token.kind == Kind::Text);
                    self.imports.extend(
                        paths.filter_map(|path| Some((unquote(path.text)?, path.span.clone()))),
                    );
                    after
                }
                _ => return rest,
            };
        }
    }

    fn read_attribute(&mut self, token: &Token, value: Range<usize>) {
        let Some((name @ ("tag" | "embed"), body)) = split_attribute(token.text) else { return };
        let arguments = arguments(body);
        let find =
            |key: &str| arguments.iter().find(|(k, _)| k == key).map(|(_, value)| value.clone());
        if name == "embed" {
            self.embeds.extend(find("file").map(Embed::File).or(find("glob").map(Embed::Glob)));
        } else if let Some((key, _)) = arguments.first() {
            self.tags.push(TagUse {
                key: key.clone(),
                kind: find("type"),
                variable: find("var"),
                shorthands: find("short")
                    .iter()
                    .flat_map(|all| all.split('|'))
                    .map(str::to_owned)
                    .collect(),
                attribute: token.span.clone(),
                value,
            });
        }
    }
}

fn split_attribute(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix('@')?.strip_suffix(')')?.split_once('(')
}

fn arguments(body: &str) -> Vec<(String, String)> {
    let clean = |text: &str| unquote(text.trim()).unwrap_or_else(|| text.trim().to_owned());
    let commas = tokens(body).filter(|token| token.text == ",").map(|token| token.span.start);
    let mut start = 0;
    let split = commas.chain([body.len()]).map(|end| {
        let argument = &body[std::mem::replace(&mut start, end + 1)..end];
        let (key, value) = argument.split_once('=').unwrap_or((argument, ""));
        (clean(key), clean(value))
    });
    split.collect()
}

/// Evaluates names joined by `!`, `&&`, `||` and parentheses.
fn holds(condition: &str, is_set: &dyn Fn(&str) -> bool) -> bool {
    #[derive(Clone, Copy)]
    struct Group {
        any: bool,
        all: bool,
        negate: bool,
    }
    const NEW: Group = Group { any: false, all: true, negate: false };
    let (mut outer, mut group) = (Vec::new(), NEW);
    for token in tokens(condition) {
        let mut operand = None;
        match token.text {
            "!" => group.negate ^= true,
            "|" => group = Group { any: group.any || group.all, all: false, negate: false },
            "&" => {}
            "(" => outer.push(std::mem::replace(&mut group, NEW)),
            ")" => {
                operand = Some(group.any || group.all);
                group = outer.pop().unwrap_or(NEW);
            }
            name => operand = Some(is_set(name)),
        }
        // The second bar of `||` starts the next alternative.
        group.all |= token.text == "|" && condition[..token.span.start].ends_with('|');
        if let Some(value) = operand {
            group = Group { all: group.all && value != group.negate, negate: false, ..group };
        }
    }
    group.any || group.all
}

/// Replaces parts of a text. Edits that overlap an earlier one are left out.
pub fn edit(source: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut edited, mut done) = (String::new(), 0);
    for (range, text) in edits {
        if let Some(kept) = source.get(done..range.start) {
            edited.extend([kept, &text]);
            done = range.end;
        }
    }
    edited + source.get(done..).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_file_tells_its_package_imports_tags_and_embeds() {
        let source = r#"@extern(embed)
// package wrong
package app
import "a.b/c"
import (
    x "d.e/f:g"
)
a: b: *{c: 1} | string @other() @tag( z , var = "os", short=p|q)
d: _ @embed(file="a,b.yaml")
package: "a field"
"#;
        let scan = Scan::of(source);
        assert_eq!(scan.package.as_deref(), Some("app"));
        assert!(scan.imports.iter().map(|(path, _)| path).eq(["a.b/c", "d.e/f:g"]));
        assert_eq!(scan.embeds, [Embed::File("a,b.yaml".into())]);
        let tag = &scan.tags[0];
        assert_eq!(
            (&*tag.key, tag.variable.as_deref(), tag.shorthands.len()),
            ("z", Some("os"), 2)
        );
        assert_eq!(&source[tag.value.clone()], " *{c: 1} | string");
        assert_eq!(Scan::of("package: 1").package, None);
    }

    #[test]
    fn conditions_have_the_usual_precedence() {
        for (condition, expected) in [
            ("on", true),
            ("!on", false),
            ("off || on", true),
            ("off || off", false),
            ("on || off && off", true),
            ("(on || off) && off", false),
            ("!(off || off) && !off", true),
        ] {
            assert_eq!(holds(condition, &|name| name == "on"), expected, "{condition}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_can_be_scanned_and_edited(source in r#"(package |import |@tag\(|@if\(|[a:,"(){}=|!é\n])*"#) {
            let scan = Scan::of(&source);
            scan.is_loaded(&|_| true);
            let same = scan.tags.iter().map(|tag| (tag.attribute.clone(), source[tag.attribute.clone()].to_owned()));
            prop_assert_eq!(&edit(&source, same.collect()), &source);
        }
    }
}
