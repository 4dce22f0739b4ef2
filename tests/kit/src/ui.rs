//! A running `flux-cue ui`.

use std::{fs, path::Path, process::Command};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Daemon, eventually};

pub struct Ui {
    /// It holds the token, and ends in a slash.
    pub url: String,
    daemon: Daemon,
    _directory: TempDir,
}

impl Ui {
    pub fn start(cli: impl AsRef<Path>, kubeconfig: &Value, flags: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let [file, log] = ["kubeconfig", "log"].map(|name| directory.path().join(name));
        fs::write(&file, kubeconfig.to_string()).unwrap();
        let mut command = Command::new(cli.as_ref());
        command.arg("ui").args(flags).arg("--kubeconfig").arg(file).env("TMPDIR", directory.path());
        let daemon = Daemon::start(&command, &log);
        let url = eventually("the page's address", || {
            let log = fs::read_to_string(&log).unwrap();
            assert!(!log.contains('✗'), "{log}");
            log.lines()
                .find(|line| line.starts_with("http://") && line.ends_with('/'))
                .map(str::to_owned)
        });
        Self { url, daemon, _directory: directory }
    }

    pub fn pid(&self) -> String {
        self.daemon.pid()
    }

    pub fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }
}
