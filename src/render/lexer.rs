//! Splits CUE text into tokens, as far as is needed to find attributes, imports and fields.
//!
//! It accepts any text, because `cue` itself reports what is malformed. Tokens come in order, and
//! each span can be used to slice the source.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// An identifier, a keyword or a number.
    Word,
    /// A string or bytes literal, with any interpolations in it.
    String,
    Attribute,
    /// Any other single character. An operator such as `||` is two tokens.
    Symbol,
}

#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub span: Range<usize>,
}

/// Returns the tokens, without white space and comments.
pub fn tokens(source: &str) -> impl Iterator<Item = Token<'_>> {
    let bytes = source.as_bytes();
    let mut at = if source.starts_with('\u{feff}') { 3 } else { 0 };
    std::iter::from_fn(move || {
        let start = skip_blank(bytes, at);
        let (kind, end) = match *bytes.get(start)? {
            b'@' => (TokenKind::Attribute, attribute_end(bytes, start)),
            _ if opening(bytes, start).is_some() => (TokenKind::String, nested_end(bytes, start)),
            byte if is_word(byte) => (TokenKind::Word, word_end(bytes, start)),
            _ => (TokenKind::Symbol, start + 1),
        };
        at = source.ceil_char_boundary(end);
        Some(Token { kind, text: &source[start..at], span: start..at })
    })
}

/// Returns the value of a string or bytes literal of one line, unless it has an interpolation.
pub fn unquote(literal: &str) -> Option<String> {
    if let Ok(text) = serde_json::from_str(literal) {
        return Some(text);
    }
    let (hashes, rest) = literal.split_at(literal.find(['"', '\''])?);
    let (mark, rest) = rest.split_at(1);
    let mut rest = rest.strip_suffix(hashes)?.strip_suffix(mark)?;
    if hashes.contains(|c| c != '#') || rest.contains('\n') {
        return None;
    }
    let escape = format!("\\{hashes}");
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once(&escape) {
        let (character, length) = escaped(after)?;
        text.push_str(before);
        text.push(character);
        rest = &after[length..];
    }
    Some(text + rest)
}

/// Returns the name that a label or an attribute's argument gives, with or without quotes.
pub fn without_quotes(text: &str) -> String {
    unquote(text).unwrap_or_else(|| text.to_owned())
}

/// Returns the character that the text after a backslash stands for, and how many bytes that takes.
fn escaped(text: &str) -> Option<(char, usize)> {
    let code = |digits: Range<usize>, radix| {
        let code = u32::from_str_radix(text.get(digits.clone())?, radix).ok()?;
        Some((char::from_u32(code)?, digits.end))
    };
    match text.chars().next()? {
        'u' => code(1..5, 16),
        'U' => code(1..9, 16),
        'x' => code(1..3, 16),
        '0'..='7' => code(0..3, 8),
        same @ ('/' | '\\' | '\'' | '"') => Some((same, 1)),
        letter => Some(("\x07\x08\x0c\n\r\t\x0b".chars().nth("abfnrtv".find(letter)?)?, 1)),
    }
}

/// Returns the span of each interpolation in a string literal, with its parentheses.
pub fn interpolations(literal: &str) -> Vec<Range<usize>> {
    let escape = format!("\\{}", "#".repeat(literal.len() - literal.trim_start_matches('#').len()));
    let mut spans = Vec::new();
    let mut at = 0;
    while let Some(offset) = literal.get(at..).and_then(|rest| rest.find(&escape)) {
        let start = at + offset + escape.len();
        at = literal.ceil_char_boundary(start + 1);
        if literal[start..].starts_with('(') {
            at = literal.ceil_char_boundary(nested_end(literal.as_bytes(), start));
            spans.push(start..at);
        }
    }
    spans
}

/// Writes a value as CUE. JSON is valid CUE, except that CUE refuses a raw byte order mark.
pub fn literal(value: &serde_json::Value) -> String {
    value.to_string().replace('\u{feff}', r"\ufeff")
}

/// Whether the text stays one value when it is put after a label.
pub fn is_one_expression(source: &str) -> bool {
    let mut depth = 0u32;
    for token in tokens(source) {
        match token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" | "," | ":" if depth == 0 => return false,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
    }
    tokens(source).next().is_some() && depth == 0 && !source.contains('\0')
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'#' | 0x80..)
}

fn word_end(bytes: &[u8], start: usize) -> usize {
    start + bytes[start..].iter().take_while(|&&byte| is_word(byte)).count()
}

fn skip_blank(bytes: &[u8], mut at: usize) -> usize {
    while let Some(rest) = bytes.get(at..) {
        match rest {
            [b'/', b'/', ..] => at += rest.iter().take_while(|&&byte| byte != b'\n').count(),
            [byte, ..] if byte.is_ascii_whitespace() => at += 1,
            _ => break,
        }
    }
    at
}

fn attribute_end(bytes: &[u8], start: usize) -> usize {
    let end = word_end(bytes, start + 1);
    if bytes.get(end) == Some(&b'(') { nested_end(bytes, end) } else { end }
}

/// The delimiter of a string, such as `"` or `#"""`. The same marks and hashes close it.
#[derive(Clone, Copy)]
struct Quote<'a> {
    hashes: &'a [u8],
    marks: &'a [u8],
}

#[derive(Clone, Copy)]
enum Open<'a> {
    String(Quote<'a>),
    Parenthesis,
}

/// Returns the quote that starts at `at`, if a string starts there.
fn opening(bytes: &[u8], at: usize) -> Option<Quote<'_>> {
    let rest = bytes.get(at..)?;
    let (hashes, rest) = rest.split_at(leading_hashes(rest));
    let count = match rest {
        [b'"', b'"', b'"', b'\n' | b'\r', ..] | [b'\'', b'\'', b'\'', b'\n' | b'\r', ..] => 3,
        [b'"' | b'\'', ..] => 1,
        _ => return None,
    };
    Some(Quote { hashes, marks: &rest[..count] })
}

fn leading_hashes(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|&&byte| byte == b'#').count()
}

/// Returns the end of the string or parenthesis that starts at `at`.
///
/// The two nest in each other through interpolation. The depth has no limit, so this keeps a stack
/// and does not recurse.
fn nested_end(bytes: &[u8], mut at: usize) -> usize {
    let mut open = Vec::new();
    while at < bytes.len() {
        let rest = &bytes[at..];
        if let Some(Open::String(Quote { hashes, marks })) = open.last().copied() {
            // A string of several lines ends only at the start of a line.
            if rest.strip_prefix(marks).is_some_and(|after| after.starts_with(hashes))
                && (marks.len() == 1 || starts_line(&bytes[..at]))
            {
                at += marks.len() + hashes.len();
                open.pop();
            } else if let Some(after) =
                rest.strip_prefix(b"\\").and_then(|r| r.strip_prefix(hashes))
            {
                at += hashes.len() + 2;
                if after.starts_with(b"(") {
                    open.push(Open::Parenthesis);
                }
            } else {
                at += 1;
            }
        } else if let Some(quote) = opening(bytes, at) {
            at += quote.hashes.len() + quote.marks.len();
            open.push(Open::String(quote));
        } else if rest.starts_with(b"//") {
            at = skip_blank(bytes, at);
        } else {
            // A long run of hashes would otherwise be counted again at each of them.
            at += leading_hashes(rest).max(1);
            match rest[0] {
                b'(' => open.push(Open::Parenthesis),
                b')' => {
                    open.pop();
                }
                _ => {}
            }
        }
        if open.is_empty() {
            break;
        }
    }
    at.min(bytes.len())
}

/// Whether only indentation follows the last line break.
fn starts_line(before: &[u8]) -> bool {
    before.iter().rfind(|byte| !matches!(byte, b' ' | b'\t' | b'\r')) == Some(&b'\n')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn strings_and_comments_hide_what_they_hold() {
        let source = "a: \"x\\(f(\")\")) @no()\" // @no()\nb: #\"\\\"# & \"\"\"\n\"@no()\n\"\"\" @tag(k,v=\")\")";
        let attributes: Vec<_> =
            tokens(source).filter(|t| t.kind == TokenKind::Attribute).map(|t| t.text).collect();
        assert_eq!(attributes, ["@tag(k,v=\")\")"]);
    }

    #[test]
    fn a_literal_of_one_line_has_its_value_in_every_form() {
        for (literal, expected) in [
            (r"'a\'\x41\101\t'", Some("a'AA\t")),
            (r#""\U0001F600\a""#, Some("😀\x07")),
            (r##"#"\n"\#u00e9"#"##, Some("\\n\"é")),
            (r#""\(a)""#, None),
            ("\"\"\"\na\n\"\"\"", None),
            ("\"", None),
            ("a\"b\"a", None),
        ] {
            assert_eq!(unquote(literal).as_deref(), expected, "{literal}");
        }
    }

    #[test]
    fn an_expression_cannot_close_its_wrapper() {
        for good in ["out", "a.b[0]", "[for x in y {x}]", "\"a,b\".c // note"] {
            assert!(is_one_expression(good), "{good}");
        }
        for bad in ["", "a}, {b", "a, b", "a: b", "(a", "// a"] {
            assert!(!is_one_expression(bad), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_is_split_in_order(source in "[a#@\"'\\\\()/é\n :]{0,40}") {
            let mut end = 0;
            for token in tokens(&source) {
                prop_assert!(token.span.start >= end && !token.span.is_empty());
                end = token.span.end;
                unquote(token.text);
            }
        }

        #[test]
        fn a_literal_is_one_token(text in any::<String>()) {
            let quoted = literal(&text.clone().into());
            prop_assert_eq!(tokens(&quoted).count(), 1);
            prop_assert_eq!(unquote(&quoted), Some(text));
        }
    }
}
