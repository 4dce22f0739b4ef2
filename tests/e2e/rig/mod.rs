//! A cluster of one node, with the controller installed from `deploy/`.

mod app;
mod images;
mod network;
mod node;

use std::{fs, sync::LazyLock};

pub use app::App;
pub use images::BUSYBOX;
use kit::{Flux, Plane, ROOT, condition, documents, run};
use node::Node;

pub struct Cluster {
    pub plane: Plane,
    pub flux: Flux,
    _node: Node,
}

impl Cluster {
    /// It is never stopped: it ends with the namespaces that it runs in.
    pub fn shared() -> &'static Self {
        static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start);
        &CLUSTER
    }

    fn start() -> Self {
        let is_isolated = std::env::var_os("E2E_ISOLATED").is_some();
        assert!(is_isolated, "a kubelet would change this machine; use `make e2e`");
        network::start();
        let plane = Plane::start().with_crds();
        let mut flux = Flux::start();
        network::expose(&plane, &mut flux);
        let node = Node::start(&plane);
        let cluster = Self { plane, flux, _node: node };
        cluster.install();
        cluster
    }

    /// The image gets the name that the Deployment has for it, so no manifest is changed.
    fn install(&self) {
        let file = |part| format!("{ROOT}/deploy/cue-controller.{part}.yaml");
        let deployment = documents(&fs::read_to_string(file("deployment")).unwrap()).remove(0);
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        images::import_controller(container["image"].as_str().unwrap());

        let _logs = LogsOnFailure;
        let api = self.plane.api("flux-system");
        api.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS, labels: {pod-security.kubernetes.io/enforce: restricted}}}");
        for part in ["crds", "rbac", "deployment"] {
            run(self.plane.kubectl().args(["apply", "--filename", &file(part)]), "");
        }
        api.await_object("Deployment/cue-controller", |it| {
            condition(it, "Available")["status"] == "True"
        });
    }
}

/// Prints the end of the node's logs and the controller's if a test fails, since they go with the node.
struct LogsOnFailure;

impl Drop for LogsOnFailure {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let script =
                "tail -n 8 /var/log/*.log; tail -v -n 30 /var/log/pods/flux-system_*/*/*.log";
            if let Ok(logs) = std::process::Command::new("sh").args(["-c", script]).output() {
                eprintln!("{}", String::from_utf8_lossy(&logs.stdout));
            }
        }
    }
}
