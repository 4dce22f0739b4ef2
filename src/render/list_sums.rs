//! Rewrites `a + b` on lists, which CUE allowed in 2022, to `list.Concat([a, b])`.
//!
//! Only evaluation tells a list from a number, so this follows the errors of a failed run.

use std::{collections::BTreeMap, ops::Range, path::PathBuf};

use super::{
    cue::Complaint,
    lexer::{Kind, Token, tokens},
    scan::edit,
    view::View,
};

const IMPORT: &str = ", import zzlist \"list\"";

/// Returns whether there was anything to rewrite.
pub fn repair(view: &mut View, complaints: &[Complaint]) -> bool {
    let mut places = BTreeMap::<PathBuf, Vec<(usize, usize)>>::new();
    let sums = complaints
        .iter()
        .filter(|complaint| complaint.text.contains("Addition of lists is superseded"));
    for (file, line, column) in
        sums.filter_map(|complaint| split_position(complaint.positions.first()?))
    {
        places.entry(file.into()).or_default().push((line, column));
    }
    let mut is_changed = false;
    for (file, mut places) in
        places.into_iter().filter(|(file, _)| view.has(file)).collect::<Vec<_>>()
    {
        places.sort_unstable();
        places.dedup();
        if let Some(text) = view.text(&file).ok().and_then(|text| rewrite(&text, &places)) {
            view.write(file, text);
            is_changed = true;
        }
    }
    is_changed
}

/// Splits `file:line:column`.
pub fn split_position(position: &str) -> Option<(&str, usize, usize)> {
    let (rest, column) = position.rsplit_once(':')?;
    let (file, line) = rest.rsplit_once(':')?;
    Some((file, line.parse().ok()?, column.parse().ok()?))
}

/// Each place is the line and column at which a sum starts. Lines keep their numbers.
fn rewrite(source: &str, places: &[(usize, usize)]) -> Option<String> {
    let all: Vec<_> = tokens(source).collect();
    let mut edits = Vec::new();
    for (line, column) in places {
        let offset =
            source.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum::<usize>()
                + column.saturating_sub(1);
        let start = all.iter().position(|token| token.span.start == offset);
        edits.extend(start.and_then(|start| sum(source, &all[start..])).into_iter().flatten());
    }
    edits.first()?;
    if !source.contains(IMPORT) {
        let name = all.windows(2).find(|pair| pair[0].text == "package")?[1].span.end;
        edits.push((name..name, IMPORT.to_owned()));
    }
    Some(edit(source, edits))
}

fn sum(source: &str, rest: &[Token]) -> Option<Vec<(Range<usize>, String)>> {
    let start = rest.first()?.span.start;
    let (mut edits, mut at) = (vec![(start..start, "zzlist.Concat([".to_owned())], 0);
    loop {
        at = operand(source, rest, at)?;
        let end = rest[at - 1].span.end;
        match following(source, rest, at) {
            Some("+") => edits.push((rest[at].span.clone(), ",".to_owned())),
            Some("*") => {}
            _ => {
                return (edits.len() > 1)
                    .then(|| [edits, vec![(end..end, "])".to_owned())]].concat());
            }
        }
        at += 1;
    }
}

/// Where the operand that starts at a token ends, with its selectors, indexes and calls.
fn operand(source: &str, rest: &[Token], at: usize) -> Option<usize> {
    let mut at = if rest.get(at)?.kind == Kind::Symbol { group(rest, at)? } else { at + 1 };
    loop {
        at = match following(source, rest, at) {
            Some(".") => rest.get(at + 1).map(|_| at + 2)?,
            Some("[" | "(") => group(rest, at)?,
            _ => return Some(at),
        };
    }
}

/// A token, unless a line break before it has ended the expression.
fn following<'a>(source: &str, rest: &[Token<'a>], at: usize) -> Option<&'a str> {
    rest.get(at)
        .filter(|next| !source[rest[at - 1].span.end..next.span.start].contains('\n'))
        .map(|next| next.text)
}

fn group(rest: &[Token], start: usize) -> Option<usize> {
    let mut depth = 0u32;
    for (at, token) in rest.iter().enumerate().skip(start) {
        match token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" if depth == 1 => return Some(at + 1),
            ")" | "]" | "}" => depth = depth.checked_sub(1)?,
            _ if depth == 0 => return None,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_sum_ends_where_cue_ends_it() {
        let rewritten =
            rewrite("package p\nx: a.b[0] + [1 + 2] +\n\tf(c) | []\n[y]: 1", &[(2, 4)]).unwrap();
        assert_eq!(
            rewritten,
            format!(
                "package p{IMPORT}\nx: zzlist.Concat([a.b[0] , [1 + 2] ,\n\tf(c)]) | []\n[y]: 1"
            )
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_keeps_its_lines(body in r"[a+*.\[\]()é \n]{0,20}", column in 0..8usize) {
            let source = format!("package p\n{body}");
            prop_assert!(rewrite(&source, &[(2, column)]).is_none_or(|new| new.lines().count() == source.lines().count()));
        }
    }
}
