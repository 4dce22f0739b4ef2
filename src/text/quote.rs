//! Keeps a quotation short.

/// Returns the first `most` characters of the text, and marks a cut.
pub fn head(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
