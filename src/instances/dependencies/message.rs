//! The message of an instance that waits for a dependency, which may quote the dependency's own.

use crate::text::head;

pub const NOT_READY: &str = " is not ready: ";
/// The most characters of a dependency's message that a dependant quotes.
pub const LONGEST_QUOTE: usize = 600;

/// Whether both messages give the same reason for the same entry of `dependsOn`. Which of a
/// selector's objects they name does not matter.
pub fn has_same_reason(one: &str, other: &str) -> bool {
    fn gist(message: &str) -> Option<(&str, &str)> {
        let (subject, why) = message.strip_prefix("dependency ")?.split_once(NOT_READY)?;
        let entry = subject.split_once(' ').map_or(subject, |(_id, selector)| selector);
        Some((entry, why.split(": ").next()?))
    }
    gist(one).is_some_and(|it| Some(it) == gist(other))
}

/// Of a chain of dependencies that quote each other, only the last is kept: that is the cause.
pub fn quote(message: &str) -> String {
    let mut message = message;
    while let Some(quoted) = quoted_dependant(message) {
        message = quoted;
    }
    head(message, LONGEST_QUOTE)
}

/// Returns the quote in a message, if that is of a dependency which itself waits for one.
fn quoted_dependant(message: &str) -> Option<&str> {
    let message = message.strip_prefix("Waiting: ").unwrap_or(message);
    let (_id, why) = message.strip_prefix("dependency ")?.split_once(NOT_READY)?;
    let quote =
        why.strip_prefix("DependencyNotReady: ").or_else(|| why.strip_prefix("Progressing: "))?;
    quote.trim_start_matches("Waiting: ").starts_with("dependency ").then_some(quote)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_keeps_the_cause_at_the_end_of_any_chain() {
        let cause = "dependency CueInstance/a/db is not ready: BuildFailed: no";
        let link = "dependency CueInstance/a/api is not ready: DependencyNotReady: ";
        let waits = "dependency CueInstance/a/web is not ready: Progressing: ";
        let lookalike = format!("{cause}, {link}x");
        for (message, expected) in [
            (cause.to_owned(), cause.to_owned()),
            (link.repeat(50) + cause, cause.to_owned()),
            (format!("{link}{waits}Waiting: {cause}"), format!("Waiting: {cause}")),
            (format!("{waits}Waiting: Job/a/j"), format!("{waits}Waiting: Job/a/j")),
            (lookalike.clone(), lookalike),
            ("é ".repeat(5000), format!("{}...", "é ".repeat(LONGEST_QUOTE / 2).trim_end())),
        ] {
            assert_eq!(quote(&message), expected);
        }
    }
}
