//! Keeps a quotation short.

/// Returns the words within the first `most` characters of the text, and marks a cut. No word is
/// cut, since the start of a secret would no longer be known as one, and so not be masked.
pub fn head(text: &str, most: usize) -> String {
    let Some((limit, next)) = text.char_indices().nth(most) else { return text.to_owned() };
    let end = text[..limit + next.len_utf8()].rfind(char::is_whitespace).unwrap_or(0);
    format!("{}...", &text[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_leaves_whole_words() {
        for (text, expected) in [
            ("no access", "no access"),
            ("no access today", "no access..."),
            ("bad hunter2hunter2", "bad..."),
            ("hünter2hünter2", "..."),
        ] {
            assert_eq!(head(text, 9), expected);
        }
    }
}
