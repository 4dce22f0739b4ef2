//! Child processes that never outlive their parent.

use std::{
    fs::File,
    io::Write,
    path::Path,
    process::{Child, Command, Stdio},
};

/// A server that ends when this is dropped, or when the parent dies in any way.
pub struct Daemon(Child);

impl Daemon {
    pub fn start(command: &Command, log: &Path) -> Self {
        Self::guard(r#""$@" & read -r _; kill -9 $!; wait"#, command, log)
    }

    /// Starts nothing, and removes the directory at the end. The servers in it may be dying just then.
    pub fn remove_at_end(directory: &Path) -> Self {
        let script = r#"read -r _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;
        Self::guard(script, &Command::new(directory), Path::new("/dev/null"))
    }

    pub fn pid(&self) -> String {
        std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.0.id()))
            .unwrap()
            .trim()
            .into()
    }

    /// The shell's standard input closes with the parent.
    fn guard(script: &str, command: &Command, log: &Path) -> Self {
        use std::os::unix::process::CommandExt;
        let log = File::options().create(true).append(true).open(log).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", script, "sh"]).arg(command.get_program()).args(command.get_args());
        shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        // In a group of its own, Ctrl-C does not end the shell before it has cleaned up.
        Self(
            shell
                .process_group(0)
                .stdin(Stdio::piped())
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// Runs a command that must succeed, and returns its output.
#[track_caller]
pub fn run(command: &mut Command, input: &str) -> String {
    let spawned =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|error| {
        panic!(
            "cannot run {:?}: {error}; use the Makefile, which installs it",
            command.get_program()
        )
    });
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    assert!(
        output.status.success(),
        "{command:?} failed:\n{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}
