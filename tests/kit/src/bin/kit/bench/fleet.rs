//! Many instances of one source, each with one app.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use kit::Controller;
use serde_json::json;

use super::{
    meters::{cpu_seconds, timed},
    report::row,
    rig::{ROUNDS, Rig, UNTIMED, audit, memory},
    workload::{RESOURCES, app},
};

pub struct Fleet {
    controller: Controller,
    rig: Rig,
    program: PathBuf,
    flags: &'static [&'static str],
    count: usize,
}

/// What a revision that changes every object costs.
pub struct Cost {
    count: usize,
    pub seconds: f64,
    peak_mebibytes: f64,
    requests_per_object: f64,
    /// Milliseconds of CPU time for each instance and revision, in the controller itself.
    own_cpu: f64,
    /// The same, in its `cue` processes.
    cue_cpu: f64,
}

impl Cost {
    /// Prints its rows. `party` names the build that was measured.
    pub fn print(&self, party: &str) {
        let Self { count, seconds, peak_mebibytes, requests_per_object, own_cpu, cue_cpu } = self;
        row(
            &format!("{party}, {count} instances, new revision"),
            format!(
                "{seconds:.1} s, {peak_mebibytes:.0} MiB, {requests_per_object:.2} requests per object"
            ),
        );
        row(
            &format!("{party}, {count} instances, CPU for each instance and revision"),
            format!("{own_cpu:.1} ms in the controller, {cue_cpu:.1} ms in `cue`"),
        );
    }

    pub fn print_against(&self, baseline: &Self) {
        row(
            "Against the baseline",
            format!(
                "{:.2} times the time, {:.2} the memory, {:.2} the controller's CPU, {:.2} the requests",
                self.seconds / baseline.seconds,
                self.peak_mebibytes / baseline.peak_mebibytes,
                self.own_cpu / baseline.own_cpu,
                self.requests_per_object / baseline.requests_per_object
            ),
        );
    }
}

impl Fleet {
    pub fn start(program: &Path, flags: &'static [&'static str], count: usize) -> Self {
        let rig = Rig::start();
        let controller = rig.controller(program, flags);
        rig.apps(count, |_| json!({}));
        Self { controller, rig, program: program.into(), flags, count }
    }

    /// Deploys the apps and revises them. The other measurements start from what this leaves.
    pub fn revisions(&self) -> Cost {
        let rounds = self.rig.rounds(self.count, app);
        let cpu = cpu_seconds(&self.controller.pid().to_string());
        // The first deployment costs about as much as a revision, so it counts as one.
        let reconciles = ((UNTIMED + ROUNDS) * self.count) as f64;
        Cost {
            count: self.count,
            seconds: rounds.seconds,
            peak_mebibytes: memory(&self.controller),
            requests_per_object: rounds.requests / (self.count * RESOURCES.len()) as f64,
            own_cpu: cpu.own * 1e3 / reconciles,
            cue_cpu: cpu.children * 1e3 / reconciles,
        }
    }

    pub fn idle(&self) {
        let builds = self.controller.builds();
        let downloads = self.rig.flux.downloads();
        let idle = audit(&[&self.rig.plane], || std::thread::sleep(Duration::from_secs(30)));
        row(
            "Idle for three intervals",
            format!(
                "{} requests, {} renewed watches, {} downloads, {} builds",
                idle.iter().filter(|entry| entry["verb"] != "watch").count(),
                idle.iter().filter(|entry| entry["stage"] == "ResponseStarted").count(),
                self.rig.flux.downloads() - downloads,
                self.controller.builds() - builds
            ),
        );
    }

    pub fn unrelated_commit(&self) {
        let unrelated = [app(UNTIMED + ROUNDS), vec![("README.md", "text".into())]].concat();
        let requests =
            self.rig.requests(|| _ = self.rig.revise("CueInstance", self.count, &unrelated));
        row(
            "A commit that changes no object",
            format!(
                "{} requests for applied objects",
                requests.iter().filter(|resource| RESOURCES.contains(&resource.as_str())).count()
            ),
        );
    }

    pub fn drift(&self) {
        let undo = |index: usize| {
            let name = format!("{}/app-{index}", ["Service", "Deployment"][index % 2]);
            self.rig.api.patch(&name, json!({"metadata": {"labels": {"version": "edited"}}}));
            timed(
                || while self.rig.api.object(&name)["metadata"]["labels"]["version"] == "edited" {},
            )
        };
        let mut times: Vec<_> = (0..self.count.min(300)).map(undo).collect();
        times.sort_by(f64::total_cmp);
        row(
            "Drift undone",
            format!(
                "median {:.0} ms, p99 {:.0} ms",
                times[times.len() / 2] * 1e3,
                times[times.len() * 99 / 100] * 1e3
            ),
        );
    }

    pub fn restart(mut self) {
        self.controller.kill();
        let mut restart = 0.0;
        let requests = self.rig.requests(|| {
            self.controller = self.rig.controller(&self.program, self.flags);
            restart = timed(|| {
                while self
                    .controller
                    .metric(r#"cue_controller_stage_duration_seconds_count{stage="rollout"}"#)
                    < self.count as f64
                {
                    std::thread::sleep(Duration::from_millis(500));
                }
            });
        });
        row(
            "Restart, until every object is checked",
            format!("{restart:.1} s, {} requests", requests.len()),
        );
    }
}
