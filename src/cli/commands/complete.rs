//! Shell completion.

use clap::CommandFactory;

use crate::cli::{Answer, Result, args::Cli, term};

pub fn script(shell: clap_complete::Shell) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "flux-cue", &mut script);
    // For bash, the generator spells the dash in our name in two ways that never match.
    term::data(&String::from_utf8_lossy(&script).replace("flux__subcmd__cue", "flux__cue"))
        .map(|()| Answer::Yes)
}

/// Answers `flux`, which calls a plugin with `__complete` and the words so far.
pub fn for_flux() -> Result {
    let mut words: Vec<_> =
        std::env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned()).collect();
    let (start, mut top) = (words.pop().unwrap_or_default(), Cli::command());
    top.build();
    let command = words.iter().find_map(|word| top.find_subcommand(word)).unwrap_or(&top);
    let flag = words.last().and_then(|last| {
        command.get_arguments().find(|flag| {
            flag.get_long() == last.strip_prefix("--").or(Some(""))
                || flag.get_short().is_some_and(|short| *last == format!("-{short}"))
        })
    });
    let candidates: Vec<_> = match flag.filter(|flag| flag.get_action().takes_values()) {
        Some(flag) => {
            flag.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect()
        }
        None if start.starts_with('-') => command
            .get_arguments()
            .filter_map(|flag| Some(format!("--{}", flag.get_long()?)))
            .collect(),
        None => command.get_subcommands().map(|command| command.get_name().to_owned()).collect(),
    };
    // Cobra's directives: 4 for these alone, 0 to fall back to file names.
    let directive = if candidates.is_empty() { 0 } else { 4 };
    let lines: Vec<_> = candidates
        .into_iter()
        .filter(|candidate| candidate.starts_with(&start))
        .chain([format!(":{directive}\n")])
        .collect();
    term::data(&lines.join("\n")).map(|()| Answer::Yes)
}
