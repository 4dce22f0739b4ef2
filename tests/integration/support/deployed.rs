//! Installs and runs the controller as the manifests in `deploy/` say.

use std::process::Command;

use kit::{Plane, ROOT, World, run};

use super::CONTROLLER;

pub fn install(plane: &Plane) -> String {
    ["crds", "rbac", "deployment"]
        .map(|part| {
            let mut kubectl = plane.kubectl();
            run(
                kubectl.current_dir(ROOT).args([
                    "apply",
                    "--warnings-as-errors",
                    "-f",
                    &format!("deploy/cue-controller.{part}.yaml"),
                ]),
                "",
            )
        })
        .concat()
}

/// Runs the controller with its Deployment's arguments and its ServiceAccount's token.
pub fn run_as_deployed(w: &mut World) {
    let container =
        w.api.within("flux-system").object("Deployment/cue-controller")["spec"]["template"]["spec"]
            ["containers"][0]
            .take();
    let arguments =
        container["args"].as_array().unwrap().iter().map(|argument| {
            argument.as_str().unwrap().replace("$(RUNTIME_NAMESPACE)", "flux-system")
        });
    let token =
        run(w.plane.kubectl().args(["create", "token", "cue-controller", "-n", "flux-system"]), "");
    let mut command = Command::new(CONTROLLER);
    command
        .args(arguments)
        .arg(format!("--events-addr={}/", w.flux.url))
        .env("RUNTIME_NAMESPACE", "flux-system");
    w.controller = kit::Controller::start(&mut command, &w.plane.kubeconfig(token.trim()));
}
