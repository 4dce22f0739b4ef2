//! Workloads other than the plain fleet.

use std::{path::Path, process::Command};

use kit::{condition, pack, run};
use serde_json::json;

use super::{
    meters::{median, timed},
    report::row,
    rig::{Rig, Rounds, memory},
    workload::{Layout, deployments, module, unused_schemas, write},
};

pub fn with_policy(program: &Path, count: usize) {
    let rig = Rig::start();
    let controller = rig.controller(program, &[]);
    let schema = "#Policy: {metadata: {labels!: version!: =~\"^v\", ...}, ...}";
    rig.flux.publish(&rig.api, "GitRepository/platform", "1", &pack(&module(schema)));
    let spec = json!({"sourceRef": {"kind": "GitRepository", "name": "platform", "namespace": "default"}, "schema": "#Policy", "mode": "Fail"});
    rig.api.try_apply(&json!({"apiVersion": "cue.contrib.flux.io/v1alpha1", "kind": "CuePolicy", "metadata": {"name": "all"}, "spec": spec})).unwrap();
    rig.apps(Layout::Folders, count, |_| json!({}));
    let Rounds { seconds, .. } =
        rig.rounds(&controller, count, |version| Layout::Folders.files(count, version));
    assert_eq!(condition(&rig.api.object("CueInstance/app-0"), "Validated")["status"], "True");
    row("With one CuePolicy on all", format!("{seconds:.1} s, {:.0} MiB", memory(&controller)));
}

pub fn chain(program: &Path) {
    let rig = Rig::start();
    let controller = rig.controller(program, &[]);
    rig.apps(Layout::Tags, 10, |index| json!({"dependsOn": index.checked_sub(1).map(|previous| json!([{"name": format!("app-{previous}")}]))}));
    row(
        "A `dependsOn` chain of ten",
        format!(
            "{:.2} s",
            rig.rounds(&controller, 10, |version| Layout::Tags.files(10, version)).seconds
        ),
    );
}

pub fn large(program: &Path, count: usize) {
    let rig = Rig::start();
    let controller = rig.controller(program, &[]);
    rig.create("CueInstance", "large", json!({"expressions": ["out"]}));
    let Rounds { seconds, .. } = rig.rounds(&controller, 1, |version| deployments(count, version));
    row(
        &format!("{count} Deployments in one instance, new revision"),
        format!("{seconds:.1} s, {:.0} MiB", memory(&controller)),
    );
}

/// Values make the build run in a private copy, which must not get the files that nothing imports.
pub fn unused_files(program: &Path) {
    const FILES: usize = 50_000;
    let rig = Rig::start();
    let controller = rig.controller(program, &[]);
    rig.create("CueInstance", "app", json!({"expressions": ["out"], "values": {"a": 1}}));
    let files =
        |version| deployments(1, version).into_iter().chain(unused_schemas(FILES)).collect();
    rig.rounds(&controller, 1, files);
    let [sum, count] = ["sum", "count"].map(|part| {
        controller
            .metric(&format!("cue_controller_stage_duration_seconds_{part}{{stage=\"build\"}}"))
    });
    row(
        &format!("A build beside {FILES} unused files in `cue.mod/gen`"),
        format!("{:.0} ms", sum / count * 1e3),
    );
}

pub fn build(program: &Path) {
    let rig = Rig::start();
    let controller = rig.controller(program, &[]);
    // The closed gate keeps the API server from competing for the cores.
    rig.create("CueInstance", "large", json!({"expressions": ["out"], "validate": {"schema": "#Policy", "type": "all"}, "gates": [{"name": "never", "expr": "false"}]}));
    let spent = || {
        ["build", "policy"].map(|stage| {
            controller
                .metric(&format!("cue_controller_stage_duration_seconds_sum{{stage=\"{stage}\"}}"))
        })
    };
    let round = |version| {
        let files = deployments(1000, version);
        let before = spent();
        let revision = rig.publish(&files);
        rig.api
            .await_object("CueInstance/large", |it| it["status"]["lastBuiltRevision"] == revision);
        let after = spent();
        let directory = write(&files);
        let plain = timed(|| {
            drop(run(Command::new("cue").args(["export", "-e", "out"]).current_dir(&directory), ""))
        });
        [plain, after[0] - before[0], after[0] - before[0] + after[1] - before[1]]
    };
    let rounds: Vec<_> = (0..9).map(round).collect();
    let [plain, ours, validated] =
        [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[column])) * 1e3);
    row(
        "Build of 1000 Deployments",
        format!(
            "{ours:.0} ms, {:.2} times `cue export` ({plain:.0} ms); with policy {validated:.0} ms, {:.2} times",
            ours / plain,
            validated / plain
        ),
    );
}
