//! A running controller.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::{RUNTIME, eventually};

/// The process is killed when this is dropped.
pub struct Controller {
    child: Child,
    directory: TempDir,
}

impl Controller {
    pub fn start(command: &mut Command, kubeconfig: &Value) -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
        fs::create_dir(directory.path().join("tmp")).unwrap();
        command
            .args(["--health-addr=127.0.0.1:0", "--metrics-addr=127.0.0.1:0"])
            .env("CUE_REGISTRY", "none");
        command
            .env("KUBECONFIG", directory.path().join("kubeconfig"))
            .env("TMPDIR", directory.path().join("tmp"));
        let child =
            command.stderr(File::create(directory.path().join("log")).unwrap()).spawn().unwrap();
        Self { child, directory }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Returns the controller's `TMPDIR`.
    pub fn scratch(&self) -> PathBuf {
        self.directory.path().join("tmp")
    }

    pub fn log_file(&self) -> PathBuf {
        self.directory.path().join("log")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log_file()).unwrap()
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) -> String {
        eventually(text, || {
            self.log()
                .split_inclusive('\n')
                .find(|line| line.contains(text) && line.ends_with('\n'))
                .map(str::to_owned)
        })
    }

    /// Fetches a path from the listener that `flag` configures, such as `--health-addr`.
    pub fn fetch(&self, flag: &str, path: &str) -> String {
        self.fetch_as(flag, path, "identity").0
    }

    /// Also says whether the answer was gzipped.
    pub fn fetch_as(&self, flag: &str, path: &str, encoding: &str) -> (String, bool) {
        let line: Value =
            serde_json::from_str(&self.await_log(&format!("\"flag\":\"{flag}\""))).unwrap();
        let request = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap()
            .get(format!("http://{}{path}", line["address"].as_str().unwrap()))
            .header("Accept-Encoding", encoding);
        let answer = RUNTIME.block_on(async { request.send().await?.error_for_status() }).unwrap();
        let is_gzipped = answer.headers().contains_key("Content-Encoding");
        let body = RUNTIME.block_on(answer.bytes()).unwrap();
        let text = if is_gzipped {
            std::io::read_to_string(flate2::read::GzDecoder::new(&body[..]))
        } else {
            std::io::read_to_string(&body[..])
        };
        (text.unwrap(), is_gzipped)
    }

    /// Scrapes as Prometheus does.
    pub fn metrics(&self) -> String {
        self.fetch_as("--metrics-addr", "/metrics", "gzip").0
    }

    /// Sums the series whose lines begin with `start`.
    pub fn metric(&self, start: &str) -> f64 {
        self.metrics()
            .lines()
            .filter(|line| line.starts_with(start))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    pub fn builds(&self) -> usize {
        self.metric(r#"cue_controller_cache_requests_total{cache="build",result="miss"}"#) as usize
    }

    /// Counts the runs of `cue`, `kustomize` and `sops`.
    pub fn processes(&self) -> usize {
        self.metric("cue_controller_processes_total") as usize
    }

    /// Returns the command lines of its child processes. A zombie's is empty.
    pub fn children(&self) -> Vec<String> {
        let is_child = |process: &Path| {
            fs::read_to_string(process.join("status"))
                .is_ok_and(|status| status.contains(&format!("\nPPid:\t{}\n", self.pid())))
        };
        let processes = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .map(|entry| entry.path())
            .filter(|process| is_child(process));
        processes
            .filter_map(|process| fs::read(process.join("cmdline")).ok())
            .map(|line| String::from_utf8_lossy(&line).replace('\0', " "))
            .collect()
    }

    /// Stops the process as a paused virtual machine is stopped, until [`Self::thaw`].
    pub fn freeze(&self) {
        kill_process(Pid::from_child(&self.child), Signal::STOP).unwrap();
    }

    pub fn thaw(&self) {
        kill_process(Pid::from_child(&self.child), Signal::CONT).unwrap();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Counts the reconciles of one instance, other than intervals that found nothing to do.
    pub fn reconciles(&self, name: &str) -> usize {
        let labels = format!(r#"kind="CueInstance",name="{name}""#);
        self.metric(&format!("gotk_reconcile_duration_seconds_count{{{labels}")) as usize
    }

    pub fn terminate(&mut self) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        self.await_exit()
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        eventually("the controller to exit", || self.child.try_wait().unwrap())
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "the controller's log ends:\n{}",
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
    }
}
