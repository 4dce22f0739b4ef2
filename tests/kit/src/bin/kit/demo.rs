//! `make demo`, `make up` and `make screenshots`.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use kit::{
    Browser, Controller, Flux, Plane, ROOT, Ui, condition, eventually, read_tree, run,
    sample::{self, PAGES, Sample},
};

type Files = Vec<(String, Vec<u8>)>;

struct Stage {
    controller: Controller,
    flux: Flux,
    plane: Plane,
    cli: PathBuf,
}

impl Stage {
    fn start(binaries: &Path) -> Self {
        step(
            "Starting etcd and kube-apiserver, with Flux's CRDs and ours, and then the controller",
        );
        let plane = Plane::start().with_crds().with_manager();
        let flux = Flux::start();
        let controller = Controller::start(
            Command::new(binaries.join("cue-controller"))
                .arg(format!("--events-addr={}/", flux.url))
                .env("RUNTIME_NAMESPACE", "default"),
            &plane.kubeconfig(&plane.controller_token),
        );
        Self { controller, flux, plane, cli: binaries.join("flux-cue") }
    }

    /// Publishes the files, and returns their revision.
    fn publish(&self, files: &Files) -> String {
        self.flux.publish_files(&self.plane.api("default"), "GitRepository/examples", files)
    }

    fn serve_sample(&self) -> (Sample, Ui) {
        step("Deploying a small fleet, with something in each state");
        let sample = Sample::deploy(&self.plane, &self.flux);
        (sample, Ui::start(&self.cli, &self.plane.kubeconfig(&self.plane.admin_token), &[]))
    }

    fn kubectl(&self, arguments: &str) {
        println!(
            "$ kubectl {arguments}\n{}",
            run(self.plane.kubectl().current_dir(ROOT).args(arguments.split(' ')), "")
        );
    }

    fn flux_cue(&self, arguments: &str) {
        let mut cli = Command::new(&self.cli);
        cli.args(arguments.split(' ')).arg("--kubeconfig").arg(self.plane.kubeconfig_file());
        println!("$ flux-cue {arguments}");
        assert!(cli.status().unwrap().success(), "flux-cue {arguments} has failed");
        println!();
    }

    fn await_ready(&self, instance: &str, revision: &str) {
        self.plane.api("default").await_object(&format!("CueInstance/{instance}"), |it| {
            condition(it, "Ready")["status"] == "True"
                && it["status"]["lastAppliedRevision"] == revision
        });
    }

    fn show(&self, revision: &str) {
        self.await_ready("hello", revision);
        self.kubectl("get deployments,services,ingresses -l cue.contrib.flux.io/name=hello");
    }

    /// Waits for the event with this reason that Flux's notification-controller would pass on.
    fn show_alert(&self, reason: &str) {
        let alert = eventually(reason, || {
            self.flux.notifications().into_iter().find(|alert| alert["reason"] == reason)
        });
        let [severity, message] = ["severity", "message"].map(|key| alert[key].as_str().unwrap());
        println!("Flux gets an alert ({severity}, {reason}):\n{message}\n");
    }
}

fn edit(files: &mut Files, name: &str, from: &str, to: &str) {
    let (_, source) = files.iter_mut().find(|(path, _)| path == name).unwrap();
    *source = String::from_utf8_lossy(source).replace(from, to).into();
}

fn step(text: &str) {
    println!("== {text}\n");
}

fn examples() -> Files {
    read_tree(format!("{ROOT}/examples"))
        .into_iter()
        .map(|(name, content)| (format!("examples/{name}"), content))
        .collect()
}

pub fn show(binaries: &Path) {
    let stage = Stage::start(binaries);
    let mut files = examples();
    step("Deploy: examples/ is the artifact of GitRepository default/examples");
    let revision = stage.publish(&files);
    stage.kubectl("apply -f examples/app/instance.yaml");
    stage.show(&revision);
    stage.kubectl("get cueinstances");

    step("Update: a commit sets replicas to 5. There is no kubelet, so no pod will run");
    edit(&mut files, "examples/app/app.cue", "replicas: 2", "replicas: 5");
    stage.show(&stage.publish(&files));

    step("Prune: a commit removes ingress.cue");
    files.retain(|(name, _)| name != "examples/app/ingress.cue");
    let revision = stage.publish(&files);
    stage.show(&revision);

    step("Drift: someone scales the Deployment by hand, and that is undone at once");
    stage.kubectl("scale deployment hello --replicas=1");
    stage.show_alert("DriftCorrected");
    stage.kubectl("get deployment hello");

    step("Rollback: the Ingress was needed after all, so go back one release until Git is mended");
    stage.flux_cue("history hello");
    stage.flux_cue("rollback hello");
    stage.kubectl("get ingresses");

    step("Policy: a second app is plain YAML, and its policy.cue allows only internal Services");
    stage.kubectl("apply -f examples/yaml-policy/instance.yaml");
    stage.await_ready("cache", &revision);
    step("Violation: a commit makes its Service a LoadBalancer, which never reaches the cluster");
    edit(
        &mut files,
        "examples/yaml-policy/manifests/cache.yaml",
        "spec:",
        "spec:\n  type: LoadBalancer",
    );
    stage.publish(&files);
    stage.show_alert("ValidationFailed");
    stage.kubectl("get service cache");
    step("Done; cleaning up. `make up` keeps such a cluster running");
}

/// Takes a picture of each page of the sample, in both themes and at both widths.
pub fn screenshots(binaries: &Path) {
    let stage = Stage::start(binaries);
    let (_sample, ui) = stage.serve_sample();
    let directory = binaries.with_file_name("screenshots");
    std::fs::create_dir_all(&directory).unwrap();
    let browser = Browser::start();
    let take = |name: &str| {
        for (screen, width) in [("wide", 1280), ("phone", 390)] {
            browser.set_size(width, 720);
            for theme in ["light", "dark"] {
                browser.set_dark(theme == "dark");
                browser.screenshot(&directory.join(format!("{name}-{screen}-{theme}.png")));
            }
        }
    };
    for (name, page) in PAGES {
        sample::show(&browser, &ui, page);
        take(name);
    }
    sample::show(&browser, &ui, "instances/shop/checkout|Roll back to release 2");
    browser.click_on("#confirm button");
    browser.await_text("#result", &["is done"]);
    take("result");
    let token = stage.plane.api("shop").token_of("default");
    let powerless = Ui::start(&stage.cli, &stage.plane.kubeconfig(&token), &[]);
    sample::show(&browser, &powerless, "");
    take("forbidden");
    sample::show(&browser, &ui, "");
    drop(ui);
    browser.await_text("#lost", &[]);
    take("lost");
    println!("The pictures are in {}", directory.display());
}

pub fn stay_up(binaries: &Path) {
    let stage = Stage::start(binaries);
    let mut files = examples();
    stage.publish(&files);
    let tools = std::fs::canonicalize(ROOT).unwrap().join(".tools").display().to_string();
    let (_sample, ui) = stage.serve_sample();
    println!("Its web page is at {}\n", ui.url);
    println!("In another shell:\n");
    println!(
        "  export KUBECONFIG='{}' PATH='{tools}/cue/bin':'{tools}/run/bin':'{}':\"$PATH\"",
        stage.plane.kubeconfig_file().display(),
        binaries.display()
    );
    println!("  kubectl apply -f examples/app/instance.yaml\n  kubectl get cueinstances --watch\n");
    println!("Each change under examples/ becomes a revision of GitRepository default/examples.");
    println!(
        "The controller logs to {}. Ctrl-C ends it all.",
        stage.controller.log_file().display()
    );
    let interrupted = kit::RUNTIME.spawn(tokio::signal::ctrl_c());
    while !interrupted.is_finished() {
        std::thread::sleep(std::time::Duration::from_millis(300));
        // An editor may remove a file while it is being read.
        if let Some(latest) =
            std::panic::catch_unwind(examples).ok().filter(|latest| *latest != files)
        {
            files = latest;
            println!("Published {}", stage.publish(&files));
        }
    }
}
