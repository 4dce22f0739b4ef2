//! containerd and a kubelet, with the scheduler and the controllers that workloads need.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use kit::{Daemon, Plane, ROOT, condition, until};
use serde_json::json;

use super::{
    LogsOnFailure,
    images::{self, BUSYBOX},
    network::{BRIDGE, DNS, NODE, PODS},
};

pub const SOCKET: &str = "/run/containerd/containerd.sock";

pub struct Node {
    _daemons: [Daemon; 4],
}

/// Returns the `PATH` with the packages of `tools/node.txt` in front.
fn path() -> String {
    let unpacked = ["usr/bin", "usr/sbin", "bin"].map(|bin| format!("{ROOT}/.tools/node/{bin}:"));
    unpacked.concat() + &std::env::var("PATH").unwrap()
}

pub fn find(program: &str) -> PathBuf {
    let found = path().split(':').map(|bin| Path::new(bin).join(program)).find(|it| it.exists());
    assert!(found.is_some(), "{program} is missing; use the Makefile, which installs it");
    found.unwrap()
}

pub fn tool(program: &str) -> Command {
    let mut command = Command::new(find(program));
    command.env("PATH", path());
    command
}

impl Node {
    pub fn start(plane: &Plane) -> Self {
        let _logs = LogsOnFailure;
        let containerd = containerd();
        let daemons = [containerd, kubelet(plane), manager(plane), scheduler(plane)];
        plane.api("default").await_object("Node/node", |node| {
            condition(node, "Ready")["status"] == "True" && node["spec"]["taints"].is_null()
        });
        Self { _daemons: daemons }
    }
}

fn start(command: &Command) -> Daemon {
    let name = Path::new(command.get_program()).file_name().unwrap();
    Daemon::start(command, &Path::new("/var/log").join(name).with_extension("log"))
}

fn containerd() -> Daemon {
    let ipam =
        json!({"type": "host-local", "subnet": PODS, "routes": [{"dst": "0.0.0.0/0", "gw": NODE}]});
    let bridge = json!({"type": "bridge", "bridge": BRIDGE, "ipam": ipam});
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]});
    fs::create_dir("/run/cni.d").unwrap();
    fs::write("/run/cni.d/pods.conflist", network.to_string()).unwrap();
    let config = format!(
        r#"
        version = 2
        [plugins."io.containerd.internal.v1.opt"]
        path = "/var/lib/containerd/opt"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{BUSYBOX}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        [plugins."io.containerd.grpc.v1.cri".cni]
        bin_dir = "{ROOT}/.tools/node/usr/lib/cni"
        conf_dir = "/run/cni.d"
        "#
    );
    fs::write("/run/containerd.toml", config).unwrap();
    let daemon = start(tool("containerd").arg("--config=/run/containerd.toml"));
    until("containerd", || Path::new(SOCKET).exists());
    images::import_busybox();
    daemon
}

fn kubelet(plane: &Plane) -> Daemon {
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{SOCKET}"),
        "cgroupDriver": "cgroupfs", "cgroupsPerQOS": false, "enforceNodeAllocatable": [],
        "makeIPTablesUtilChains": false, "failSwapOn": false, "oomScoreAdj": 0,
        "clusterDNS": [DNS], "clusterDomain": "cluster.local", "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins", "enableServer": false,
        // The disk is a tmpfs, and an image that was collected could not be pulled again.
        "evictionHard": {"memory.available": "1Mi"}, "imageGCHighThresholdPercent": 100,
    });
    fs::write("/run/kubelet.json", config.to_string()).unwrap();
    let mut kubelet = tool("kubelet");
    kubelet.args(["--config=/run/kubelet.json", "--hostname-override=node"]);
    start(kubelet.arg(format!("--node-ip={NODE}")).arg("--kubeconfig").arg(plane.kubeconfig_file()))
}

fn manager(plane: &Plane) -> Daemon {
    let mut manager = component("kube-controller-manager", plane);
    manager.arg("--root-ca-file").arg(plane.directory.join("tls.crt"));
    start(manager.arg("--kube-api-qps=200"))
}

fn scheduler(plane: &Plane) -> Daemon {
    start(&component("kube-scheduler", plane))
}

fn component(program: &str, plane: &Plane) -> Command {
    let mut command = tool(program);
    command.arg("--kubeconfig").arg(plane.kubeconfig_file());
    command.args(["--leader-elect=false", "--secure-port=0"]);
    command
}
