//! What other programs need for the fleet's workload.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use kit::{Daemon, documents, run};
use serde_json::Value;

use super::{
    meters::{median, peak_mebibytes, timed},
    report::row,
    rig::{CONCURRENT, Rig, timed_rounds},
    workload::{Layout, RESOURCES, write},
};

/// Times a bare client, which runs one `cue export` or kustomize for each app, and one apply for each
/// object.
pub fn floor(layout: Layout, count: usize) -> f64 {
    let rig = Rig::start();
    let api = rig.api.with_token(&rig.plane.controller_token);
    let round = |version| {
        let directory = write(&layout.files(count, version));
        let next = AtomicUsize::new(0);
        let work = || {
            for index in std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .take_while(|index| *index < count)
            {
                let printed = run(layout.export(index).current_dir(&directory), "");
                let objects: Vec<Value> = match layout {
                    Layout::Overlays => documents(&printed),
                    _ => serde_json::from_str(&printed).unwrap(),
                };
                for object in objects {
                    api.try_apply(&object).unwrap();
                }
            }
        };
        timed(|| std::thread::scope(|scope| (0..CONCURRENT).for_each(|_| drop(scope.spawn(work)))))
    };
    round(0);
    let seconds = median((1..=timed_rounds(count)).map(round));
    row(&format!("The floor, {}", layout.title(count)), format!("{seconds:.1} s"));
    seconds
}

/// Times kustomize-controller on the same objects as YAML.
pub fn kustomize_controller(program: &Path, layout: Layout, count: usize) -> f64 {
    let rig = Rig::start();
    let kubeconfig = rig.plane.directory.join("peer");
    fs::write(&kubeconfig, rig.plane.kubeconfig(&rig.plane.controller_token).to_string()).unwrap();
    let mut command = Command::new(program);
    command
        .args([&format!("--concurrent={CONCURRENT}"), "--metrics-addr=0", "--health-addr=0"])
        .env("KUBECONFIG", kubeconfig);
    let daemon = Daemon::start(&command, &rig.plane.directory.join("peer.log"));
    for index in 0..count {
        rig.create("Kustomization", &format!("app-{index}"), layout.spec_for_flux(index));
    }
    let files = |version| layout.files_for_flux(count, version);
    // There is only one timed round, since each takes minutes.
    rig.revise("Kustomization", count, &files(0));
    let mut seconds = 0.0;
    let requests = rig.requests(|| seconds = rig.revise("Kustomization", count, &files(1))).len()
        as f64
        / (count * RESOURCES.len()) as f64;
    row(
        &format!("kustomize-controller, {}", layout.title(count)),
        format!(
            "{seconds:.1} s, {:.0} MiB, {requests:.2} requests per object",
            peak_mebibytes(&daemon.pid())
        ),
    );
    seconds
}
