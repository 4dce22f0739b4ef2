//! Releases that are taken back.

use std::{
    io::{Write, read_to_string},
    net::TcpStream,
};

use kit::{condition, until};
use serde_json::{Value, json};

use super::{name, web};
use crate::rig::App;

/// Returns a Deployment whose pod is ready once the script listens on port 80.
fn running(script: &str) -> Value {
    let probe = json!({"tcpSocket": {"port": 80}, "periodSeconds": 1});
    web(&json!({"command": ["sh", "-c", script], "readinessProbe": probe}))
}

fn serving(page: &str) -> Value {
    running(&format!("echo {page} >/index.html; trap exit TERM; httpd -f -h / & wait"))
}

fn page_of(pod: &Value) -> String {
    let mut stream = TcpStream::connect((pod["status"]["podIP"].as_str().unwrap(), 80)).unwrap();
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    read_to_string(stream).unwrap().lines().last().unwrap().to_owned()
}

#[test]
#[ignore = "needs root; run `make e2e`"]
fn a_release_that_crashes_is_rolled_back_while_the_old_pod_serves() {
    let app = App::new("rollback");
    app.api.patch("CueInstance/app", json!({"spec": {"rollback": {"onFailure": true}}}));
    app.declare(&[serving("one")]);
    app.ready();
    let old = app.pods("web").remove(0);
    let template = || app.api.object("Deployment/web")["spec"]["template"].take();
    let healthy = template();

    // Only this release has a deadline, so that a busy node cannot fail the others.
    let mut crashing = running("exit 1");
    crashing["spec"]["progressDeadlineSeconds"] = json!(30);
    app.declare(&[crashing]);
    app.await_message("CrashLoopBackOff");
    until("the rollback", || {
        assert_eq!(page_of(&old), "one");
        condition(&app.api.object("CueInstance/app"), "Ready")["reason"] == "RolledBack"
    });
    let message = app.await_message("release 2 has failed, and was rolled back to release 1");
    assert!(message.contains("Deployment/rollback/web"), "{message}");
    assert_eq!(template(), healthy);
    until("the crashing pod to go", || app.pods("web").iter().map(name).eq([name(&old)]));
    assert_eq!(page_of(&old), "one");

    app.declare(&[serving("three")]);
    app.ready();
    assert_eq!(app.pods("web").iter().map(page_of).collect::<Vec<_>>(), ["three"]);
    let releases = app.api.object("CueInstance/app")["status"]["releases"].take();
    let outcomes: Vec<_> = releases.as_array().unwrap().iter().map(|it| &it["outcome"]).collect();
    assert_eq!(outcomes, ["Healthy", "Failed", "Healthy"]);
}
