//! `flux-cue __complete`: answers `flux` when it completes the arguments of this plugin.
//!
//! The protocol is Cobra's: a line for each candidate, and then a line with a directive.

use clap::{Arg, CommandFactory};

use crate::cli::{Answer, Result, args::Cli, term};

/// The first argument of a request. The words that the user has typed follow it.
pub const ARGUMENT: &str = "__complete";

/// The directive that lets the shell offer file names.
const FILE_NAMES: &str = ":0";
/// The directive that makes the shell offer our candidates alone.
const NO_FILE_NAMES: &str = ":4";

pub fn run() -> Result {
    let mut words: Vec<_> =
        std::env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned()).collect();
    let unfinished = words.pop().unwrap_or_default();
    term::data(&format!("{}\n", response(&words, &unfinished).join("\n")))?;
    Ok(Answer::Yes)
}

fn response(words: &[String], unfinished: &str) -> Vec<String> {
    let mut lines = candidates(words, unfinished);
    let directive = if lines.is_empty() { FILE_NAMES } else { NO_FILE_NAMES };
    lines.retain(|candidate| candidate.starts_with(unfinished));
    lines.push(directive.to_owned());
    lines
}

/// Returns what may follow `words`: the values of a flag, the flags, or the commands.
fn candidates(words: &[String], unfinished: &str) -> Vec<String> {
    let mut top = Cli::command();
    // Building copies the global flags into each command.
    top.build();
    let command = words.iter().find_map(|word| top.find_subcommand(word)).unwrap_or(&top);
    if let Some(last) = words.last()
        && let Some(flag) = command.get_arguments().find(|flag| is_named(flag, last))
        && flag.get_action().takes_values()
    {
        flag.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect()
    } else if unfinished.starts_with('-') {
        command.get_arguments().filter_map(Arg::get_long).map(|long| format!("--{long}")).collect()
    } else {
        command.get_subcommands().map(|command| command.get_name().to_owned()).collect()
    }
}

fn is_named(flag: &Arg, word: &str) -> bool {
    flag.get_long().is_some_and(|long| word == format!("--{long}"))
        || flag.get_short().is_some_and(|short| word == format!("-{short}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_flags_and_values_are_completed() {
        let cases: [(&str, &str, &[&str]); 7] = [
            ("", "re", &["reconcile", "resume", ":4"]),
            ("", "nothing", &[":4"]),
            ("get", "--wat", &["--watch", ":4"]),
            ("get", "--kube", &["--kubeconfig", "--kubeconfig-audience", ":4"]),
            ("get -o", "y", &["yaml", ":4"]),
            ("build --output", "", &["yaml", "json", "terraform", ":4"]),
            ("build --file", "", &[":0"]),
        ];
        for (typed, unfinished, expected) in cases {
            let words: Vec<_> = typed.split_whitespace().map(String::from).collect();
            assert_eq!(response(&words, unfinished), expected, "{typed} {unfinished}");
        }
    }
}
