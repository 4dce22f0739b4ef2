//! `flux-cue completion`: prints a shell's completion script, generated from the command line.

use clap::CommandFactory;

use crate::cli::{Answer, Result, args::Cli, term};

pub fn run(shell: clap_complete::Shell) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "flux-cue", &mut script);
    // For bash, the generator spells the dash in our name in two ways, which never match each other.
    term::data(&String::from_utf8_lossy(&script).replace("flux__subcmd__cue", "flux__cue"))?;
    Ok(Answer::Yes)
}
