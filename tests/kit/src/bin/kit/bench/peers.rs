//! What other programs need for the fleet's workload.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use kit::{Daemon, run};
use serde_json::{Value, json};

use super::{
    meters::{median, peak_mebibytes, timed},
    report::row,
    rig::{CONCURRENT, ROUNDS, Rig},
    workload::{RESOURCES, app, objects, write},
};

/// Times a bare client, which runs one `cue export` for each app and one apply for each object.
pub fn floor(count: usize) -> f64 {
    let rig = Rig::start();
    let api = rig.api.with_token(&rig.plane.controller_token);
    let round = |version| {
        let directory = write(&app(version));
        let next = AtomicUsize::new(0);
        let work = || {
            for index in std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .take_while(|index| *index < count)
            {
                let exported = run(
                    Command::new("cue")
                        .args(["export", "-e", "out", "-t", &format!("name=app-{index}")])
                        .current_dir(&directory),
                    "",
                );
                for object in serde_json::from_str::<Vec<Value>>(&exported).unwrap() {
                    api.try_apply(&object).unwrap();
                }
            }
        };
        timed(|| std::thread::scope(|scope| (0..CONCURRENT).for_each(|_| drop(scope.spawn(work)))))
    };
    round(0);
    let seconds = median((1..=ROUNDS).map(round));
    row(&format!("The floor, {count} apps"), format!("{seconds:.1} s"));
    seconds
}

/// Times kustomize-controller on the same objects as YAML.
pub fn kustomize_controller(program: &Path, count: usize) -> f64 {
    let rig = Rig::start();
    let kubeconfig = rig.plane.directory.join("peer");
    fs::write(&kubeconfig, rig.plane.kubeconfig(&rig.plane.controller_token).to_string()).unwrap();
    let mut command = Command::new(program);
    command
        .args([&format!("--concurrent={CONCURRENT}"), "--metrics-addr=0", "--health-addr=0"])
        .env("KUBECONFIG", kubeconfig);
    let daemon = Daemon::start(&command, &rig.plane.directory.join("peer.log"));
    for index in 0..count {
        rig.create(
            "Kustomization",
            &format!("app-{index}"),
            json!({"nameSuffix": format!("-{index}")}),
        );
    }
    let files = |version| {
        let manifests = objects("app", version)
            .map(|object| serde_saphyr::to_string(&object).unwrap())
            .join("---\n");
        vec![("app.yaml", manifests), ("kustomization.yaml", "resources: [app.yaml]".to_owned())]
    };
    // There is only one timed round, since each takes minutes.
    rig.revise("Kustomization", count, &files(0));
    let mut seconds = 0.0;
    let requests = rig.requests(|| seconds = rig.revise("Kustomization", count, &files(1))).len()
        as f64
        / (count * RESOURCES.len()) as f64;
    row(
        "kustomize-controller",
        format!(
            "{seconds:.1} s, {:.0} MiB, {requests:.2} requests per object",
            peak_mebibytes(&daemon.pid())
        ),
    );
    seconds
}
