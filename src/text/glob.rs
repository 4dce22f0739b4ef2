//! Bridges Go's globs, which Flux and `cue` use, and those of `globset`.

/// Braces are ordinary characters in Go, and alternatives in `globset`.
pub fn escape_braces(pattern: &str) -> String {
    pattern.replace('{', "[{]").replace('}', "[}]")
}
