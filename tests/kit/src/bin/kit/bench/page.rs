//! How soon `flux-cue ui` shows a large fleet in a browser.

use std::path::Path;

use kit::{Browser, RUNTIME, Ui};
use serde_json::json;

use super::{
    meters::{median, peak_mebibytes, timed},
    report::row,
    rig::Rig,
    workload::Layout,
};

const ROUNDS: usize = 5;

pub fn open(controller: &Path, cli: &Path, count: usize) {
    let rig = Rig::start();
    let _controller = rig.controller(controller, &[]);
    rig.apps(Layout::Folders, count, |_| json!({}));
    // Each instance then has all the releases that it keeps.
    for version in 1..=3 {
        rig.revise("CueInstance", count, &Layout::Folders.files(count, version));
    }
    let browser = Browser::start();
    let start = || Ui::start(cli, &rig.plane.kubeconfig(&rig.plane.admin_token), &[]);
    // The second frame begins when the first has been painted.
    let show = |ui: &Ui, path: &str, selector: &str, text: &str| {
        browser.open(&ui.at(path));
        browser.await_text(selector, &[text]);
        browser.run(
            "return new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))",
        );
    };
    let measure = |figure: &str, work: &mut dyn FnMut()| {
        let round = |_| {
            browser.open("about:blank");
            timed(&mut *work)
        };
        row(figure, format!("{:.2} s", median((0..ROUNDS).map(round))));
    };
    let all = count.to_string();
    let mut started = Vec::new();
    measure(
        &format!("From starting `flux-cue ui` until Firefox shows {count} instances"),
        &mut || {
            let ui = start();
            show(&ui, "", ".count", &all);
            started.push(ui);
        },
    );
    measure("Of that, the API server's list alone", &mut || {
        let url = format!("{}{}", rig.plane.url, rig.api.path("CueInstance/"));
        let request = rig.plane.http().get(url).bearer_auth(&rig.plane.admin_token);
        RUNTIME.block_on(async { request.send().await.unwrap().bytes().await.unwrap() });
    });
    let ui = started.pop().unwrap();
    drop(started);
    measure("Opening the fleet again", &mut || show(&ui, "", ".count", &all));
    measure("Its graph", &mut || show(&ui, "graph", ".count", &all));
    let mut index = 0;
    measure("An instance, with its objects' health", &mut || {
        show(&ui, &format!("instances/default/app-{}", index % count), "#objects", "Healthy");
        index += 1;
    });
    row("Peak memory of `flux-cue ui`", format!("{:.0} MiB", peak_mebibytes(&ui.pid())));
}
