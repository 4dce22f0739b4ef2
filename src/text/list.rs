//! Turns a list of any length into one short line of a message.

use std::fmt::Display;

/// Writes a number with its noun, as in `1 object` or `2 objects`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

const SHOWN: usize = 20;

/// Joins the first 20 items with commas and counts the rest, so that a message stays short.
pub fn short_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Does the same as [`short_list`] for items that, if they are many, are only some of all.
pub fn sample_list(items: &[impl Display]) -> String {
    match items.split_at_checked(SHOWN) {
        Some((shown, [_, ..])) => format!("{} and others", short_list(shown)),
        _ => short_list(items),
    }
}
