//! `make demo` and `make up`.

use std::{path::Path, process::Command};

use kit::{Controller, Flux, Plane, ROOT, condition, pack, read_tree, run};
use sha2::{Digest, Sha256};

type Files = Vec<(String, Vec<u8>)>;

struct Stage {
    controller: Controller,
    flux: Flux,
    plane: Plane,
}

impl Stage {
    fn start(binaries: &Path) -> Self {
        step(
            "Starting etcd and kube-apiserver, with Flux's CRDs and ours, and then the controller",
        );
        let plane = Plane::start().with_crds().with_manager();
        let controller = Controller::start(
            &mut Command::new(binaries.join("cue-controller")),
            &plane.kubeconfig(&plane.controller_token),
        );
        Self { controller, flux: Flux::start(), plane }
    }

    /// Publishes the files, and returns their revision.
    fn publish(&self, files: &Files) -> String {
        let archive = pack(files);
        let revision = format!("main@sha1:{}", &hex::encode(Sha256::digest(&archive))[..40]);
        self.flux.publish(
            &self.plane.api("default"),
            "GitRepository/examples",
            &revision,
            &archive,
        );
        revision
    }

    fn kubectl(&self, arguments: &str) {
        println!(
            "$ kubectl {arguments}\n{}",
            run(self.plane.kubectl().current_dir(ROOT).args(arguments.split(' ')), "")
        );
    }

    fn show(&self, revision: &str) {
        self.plane.api("default").await_object("CueInstance/hello", |it| {
            condition(it, "Ready")["status"] == "True"
                && it["status"]["lastAppliedRevision"] == revision
        });
        self.kubectl("get cueinstances");
        self.kubectl("get deployments,services,ingresses -l cue.contrib.flux.io/name=hello");
    }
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

    step("Update: a commit sets replicas to 5. There is no kubelet, so no pod will run");
    let (_, source) = files.iter_mut().find(|(name, _)| name == "examples/app/app.cue").unwrap();
    *source = String::from_utf8_lossy(source).replace("replicas: 2", "replicas: 5").into();
    stage.show(&stage.publish(&files));

    step("Prune: a commit removes ingress.cue");
    files.retain(|(name, _)| name != "examples/app/ingress.cue");
    stage.show(&stage.publish(&files));
    let api = stage.plane.api("default");
    kit::until("the last event", || {
        api.list("Event").iter().any(|event| event["message"] == "Ingress/default/hello deleted")
    });
    stage.kubectl("get events --field-selector involvedObject.kind=CueInstance -o custom-columns=REASON:.reason,MESSAGE:.message");
    step("Done; cleaning up. `make up` keeps such a cluster running");
}

pub fn stay_up(binaries: &Path) {
    let stage = Stage::start(binaries);
    let mut files = examples();
    stage.publish(&files);
    let root = std::fs::canonicalize(ROOT).unwrap();
    println!("In another shell:\n");
    println!(
        "  export KUBECONFIG='{}' PATH='{}/.tools/run/bin':'{}':\"$PATH\"",
        stage.plane.kubeconfig_file().display(),
        root.display(),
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
