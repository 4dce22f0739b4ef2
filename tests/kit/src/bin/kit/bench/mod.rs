//! `make bench`. Each party gets a control plane of its own, one after the other.
//!
//! | Variable | Effect |
//! |---|---|
//! | `INSTANCES` | Sets the size of the fleet, which is otherwise 1,000. |
//! | `BASELINE` | Names another build of the controller, to measure on the same fleet. |
//! | `KUSTOMIZE_CONTROLLER` | Names that controller's binary, to measure on the same objects. |
//! | `ONLY=fleet` | Measures only the fleet's revisions, for this build and the baseline. |
//! | `ONLY=remote` | Measures only the remote targets. |
//! | `ONLY=review` | Measures only `flux-cue vet --all`. |

mod fleet;
mod meters;
mod peers;
mod remote;
mod report;
mod review;
mod rig;
mod shapes;
mod workload;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use self::{
    fleet::{Cost, Fleet},
    report::row,
};

const OURS: &str = "cue-controller";
const CLI: &str = "flux-cue";

struct Options {
    program: PathBuf,
    count: usize,
    baseline: Option<PathBuf>,
    kustomize_controller: Option<PathBuf>,
}

pub fn measure(binaries: &Path) {
    let count = variable("INSTANCES").map_or(Some(1000), |text| text.parse().ok());
    let options = Options {
        program: binaries.join(OURS),
        count: count.filter(|count| *count > 0).expect("INSTANCES must be a positive number"),
        baseline: program_in("BASELINE"),
        kustomize_controller: program_in("KUSTOMIZE_CONTROLLER"),
    };
    match variable("ONLY").as_deref() {
        None => everything(&options, &binaries.join("performance.svg")),
        Some("fleet") => only_fleet(&options),
        Some("remote") => {
            report::header();
            remote::targets(&options.program);
        }
        Some("review") => {
            report::header();
            review::vet(&binaries.join(CLI));
        }
        Some(other) => {
            panic!("ONLY={other} is not a part of the benchmark; use fleet, remote or review")
        }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Checks the path at once, since the program is first needed minutes later.
fn program_in(name: &str) -> Option<PathBuf> {
    let path = variable(name)?;
    Some(fs::canonicalize(&path).unwrap_or_else(|error| panic!("{name}={path}: {error}")))
}

fn only_fleet(options: &Options) {
    report::header();
    let ours = Fleet::start(&options.program, &[], options.count).revisions();
    ours.print(OURS);
    compare_with_baseline(options, &ours);
}

/// Returns the baseline's seconds, if there is a baseline.
fn compare_with_baseline(options: &Options, ours: &Cost) -> Option<f64> {
    let baseline = Fleet::start(options.baseline.as_ref()?, &[], options.count).revisions();
    baseline.print("The baseline");
    ours.print_against(&baseline);
    Some(baseline.seconds)
}

fn everything(options: &Options, chart: &Path) {
    let program = &options.program;
    let count = options.count;
    report::header();
    let floor = peers::floor(count);
    // Audits are spread over their interval, so a few would fall into any count of requests.
    let fleet = Fleet::start(program, &["--audit-interval=0"], count);
    let ours = fleet.revisions();
    ours.print(OURS);
    row("Against the floor", format!("{:.2} times", ours.seconds / floor));
    fleet.idle();
    fleet.unrelated_commit();
    fleet.drift();
    fleet.restart();

    let mut bars = vec![("floor", floor), (OURS, ours.seconds)];
    if let Some(seconds) = compare_with_baseline(options, &ours) {
        bars.push(("baseline", seconds));
    }
    let with_policy = shapes::with_policy(program, count);
    row("Against no policy", format!("{:.2} times", with_policy / ours.seconds));
    if let Some(peer) = &options.kustomize_controller {
        let seconds = peers::kustomize_controller(peer, count);
        row("Against kustomize-controller", format!("{:.2} times faster", seconds / ours.seconds));
        bars.push(("kustomize-controller", seconds));
    }

    small_fleet(program, count.div_ceil(10));
    shapes::large(program, count.div_ceil(2));
    shapes::large(program, count * 5);
    shapes::chain(program);
    shapes::build(program);
    remote::targets(program);
    review::vet(&program.with_file_name(CLI));

    let title = format!("From a new revision until {count} instances are Ready");
    fs::write(chart, report::chart(&title, &bars)).unwrap();
    eprintln!("The chart is {}", chart.display());
}

/// The floor and the CPU time at a second size tell the controller's growth from the API server's.
fn small_fleet(program: &Path, count: usize) {
    let floor = peers::floor(count);
    let ours = Fleet::start(program, &[], count).revisions();
    ours.print(OURS);
    row("Against the floor", format!("{:.2} times", ours.seconds / floor));
}
