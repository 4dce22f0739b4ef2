//! `flux-cue vet --all` on a repository, against a plain `cue export` of each instance in turn.

use std::{path::Path, process::Command};

use kit::{monorepo, run};

use super::{
    meters::{median, timed},
    report::row,
    workload::write,
};

const INSTANCES: usize = 200;

pub fn vet(cli: &Path) {
    let directory = write(&monorepo::files(INSTANCES));
    let export = |index| {
        let package = format!("./apps/app-{index}:app");
        run(
            Command::new("cue").args(["export", &package, "-e", "out"]).current_dir(&directory),
            "",
        );
    };
    let vet = || {
        drop(run(Command::new(cli).args(["vet", "--all", "--strict"]).current_dir(&directory), ""))
    };
    let rounds: Vec<_> =
        (0..5).map(|_| [timed(|| (0..INSTANCES).for_each(export)), timed(vet)]).collect();
    let [plain, ours] = [0, 1].map(|column| median(rounds.iter().map(|round| round[column])));
    row(
        &format!("`flux-cue vet --all` of {INSTANCES} instances"),
        format!(
            "{ours:.1} s, {:.2} times their `cue export`s in turn ({plain:.1} s)",
            ours / plain
        ),
    );
}
