//! A fresh control plane and source, and the means to time a revision on them.

use std::{
    collections::HashSet,
    fs,
    path::Path,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use kit::{Api, Controller, Flux, Plane, RUNTIME, condition, merge, pack};
use serde_json::{Value, json};

use super::{
    meters::{median, peak_mebibytes, timed},
    workload::Files,
};

/// Every party works on this many apps at a time.
pub const CONCURRENT: usize = 4;
/// Each timing is the median of this many revisions.
pub const ROUNDS: usize = 3;
/// These come first and fill the history, so that each timed revision also drops a release.
pub const UNTIMED: usize = 3;

pub struct Rig {
    pub api: Api,
    pub flux: Flux,
    pub plane: Plane,
    revisions: AtomicUsize,
}

impl Rig {
    pub fn start() -> Self {
        let plane = Plane::start().with_crds();
        Self {
            api: plane.api("default"),
            flux: Flux::start(),
            plane,
            revisions: AtomicUsize::new(0),
        }
    }

    pub fn controller(&self, program: &Path, flags: &[&str]) -> Controller {
        Controller::start(
            Command::new(program).arg(format!("--concurrent={CONCURRENT}")).args(flags),
            &self.plane.kubeconfig(&self.plane.controller_token),
        )
    }

    pub fn create(&self, kind: &str, name: &str, fields: Value) {
        let (api_version, interval) = if kind == "CueInstance" {
            ("cue.contrib.flux.io/v1alpha1", "10s")
        } else {
            ("kustomize.toolkit.fluxcd.io/v1", "1h")
        };
        let mut spec = json!({"interval": interval, "timeout": "10m", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "source"}});
        merge(&mut spec, &fields);
        self.api.try_apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})).unwrap();
    }

    /// Creates one instance for each app. `more` gives further fields of its spec.
    pub fn apps(&self, count: usize, more: impl Fn(usize) -> Value) {
        for index in 0..count {
            let mut fields = json!({"expressions": ["out"], "tags": [{"name": "name", "value": format!("app-{index}")}]});
            merge(&mut fields, &more(index));
            self.create("CueInstance", &format!("app-{index}"), fields);
        }
    }

    pub fn publish(&self, files: &[(&str, String)]) -> String {
        let revision = format!("main@sha1:{:040x}", self.revisions.fetch_add(1, Relaxed));
        self.flux.publish(&self.api, "GitRepository/source", &revision, &pack(files));
        revision
    }

    /// Publishes a revision, and returns the seconds until `count` objects of the kind are Ready with it.
    pub fn revise(&self, kind: &str, count: usize, files: &[(&str, String)]) -> f64 {
        let path = self.api.path(&format!("{kind}/"));
        let listed = self.api.send("GET", &format!("{path}?limit=1"), "json", "").unwrap();
        let watch_from = |version: &str| {
            let url = format!("{}{path}?watch=true&resourceVersion={version}", self.plane.url);
            let request = self.plane.http().get(url).bearer_auth(&self.plane.admin_token);
            RUNTIME.block_on(async { request.send().await }).unwrap()
        };
        let mut watch = watch_from(listed["metadata"]["resourceVersion"].as_str().unwrap());
        timed(|| {
            let revision = self.publish(files);
            let mut ready = HashSet::new();
            let mut buffer = Vec::new();
            while ready.len() < count {
                let part = RUNTIME.block_on(async {
                    tokio::time::timeout(Duration::from_secs(300), watch.chunk()).await
                });
                let Some(part) = part.expect("nothing is happening").unwrap() else {
                    // The server ends a watch that falls behind. A new one starts with every object.
                    watch = watch_from("");
                    buffer.clear();
                    continue;
                };
                buffer.extend(part);
                while let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
                    let object = serde_json::from_slice::<Value>(buffer.drain(..=end).as_slice())
                        .unwrap()["object"]
                        .take();
                    if object["status"]["lastAppliedRevision"] == revision
                        && condition(&object, "Ready")["status"] == "True"
                    {
                        ready.insert(object["metadata"]["name"].to_string());
                    }
                }
            }
        })
    }

    /// Returns the resource of each request that the controller made during the work, watches aside.
    pub fn requests(&self, work: impl FnOnce()) -> Vec<String> {
        let entries =
            audit(&[&self.plane], work).into_iter().filter(|entry| entry["verb"] != "watch");
        entries
            .map(|entry| entry["objectRef"]["resource"].as_str().unwrap_or_default().to_owned())
            .collect()
    }

    /// Measures revisions that change every object. Their versions count from 1.
    pub fn rounds(&self, count: usize, files: impl Fn(usize) -> Files) -> Rounds {
        let revise = |version| self.revise("CueInstance", count, &files(version));
        (1..=UNTIMED).for_each(|version| _ = revise(version));
        let timed_versions = UNTIMED + 1..=UNTIMED + ROUNDS;
        let mut seconds = 0.0;
        let requests = self.requests(|| seconds = median(timed_versions.map(revise)));
        Rounds { seconds, requests: requests.len() as f64 / ROUNDS as f64 }
    }
}

/// Returns what the audit logs gain during the work. A watch is in them as it starts and as it ends.
pub fn audit(planes: &[&Plane], work: impl FnOnce()) -> Vec<Value> {
    let logs: Vec<_> = planes.iter().map(|plane| plane.directory.join("audit.log")).collect();
    // Events trail the work a little.
    let pause = || std::thread::sleep(Duration::from_secs(2));
    pause();
    let starts: Vec<_> = logs.iter().map(|log| fs::metadata(log).unwrap().len() as usize).collect();
    work();
    pause();
    let gained = logs
        .iter()
        .zip(starts)
        .map(|(log, start)| fs::read_to_string(log).unwrap().split_off(start));
    gained.collect::<String>().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// What one revision costs.
pub struct Rounds {
    /// The median over the rounds.
    pub seconds: f64,
    /// The mean over the rounds.
    pub requests: f64,
}

pub fn memory(controller: &Controller) -> f64 {
    peak_mebibytes(&controller.pid().to_string())
}
