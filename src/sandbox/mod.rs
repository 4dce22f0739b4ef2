//! Runs a child process on untrusted input: no environment, few files, and capped resources.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "other.rs")]
mod os;

use std::{
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
    process::{ExitCode, ExitStatus, Stdio},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
};

pub const JAIL: &str = "__jail";

/// More error text than any message can carry, with room for a policy's many violations.
const STDERR_LIMIT: u64 = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub time: Duration,
    /// Bytes of data memory.
    pub memory: u64,
    /// Bytes of standard output.
    pub output: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run {}", program.display())]
    Io { program: PathBuf, source: io::Error },
    #[error("out of time")]
    Time,
    #[error("out of memory")]
    Memory,
    #[error("too much output")]
    Output,
}

pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// What a child may reach beyond its program and the system's libraries.
#[derive(Default)]
struct Access {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    network: bool,
    /// The program that our own becomes, once it has shut itself in.
    jailed: Option<PathBuf>,
}

pub struct Sandbox {
    program: PathBuf,
    command: Command,
    access: Access,
}

/// Looks a program up on the `PATH`, which its cleared environment will not have.
pub fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let candidates = std::env::split_paths(&path).map(|directory| directory.join(program));
    candidates.filter(|file| file.is_file()).find_map(|file| std::path::absolute(file).ok())
}

/// Whether this kernel confines children to the files that they are given.
pub fn is_enforced() -> bool {
    std::thread::spawn(|| os::confine(Path::new("/dev/null"), &Access::default()))
        .join()
        .is_ok_and(|enforced| enforced.unwrap_or(false))
}

/// Whether this kernel can run [`Sandbox::jail`].
pub fn can_jail() -> bool {
    is_enforced()
        && std::thread::spawn(os::forbid_processes_and_sockets)
            .join()
            .is_ok_and(|result| result.is_ok())
}

/// The jail's side: our own program, started with [`JAIL`], a program and its arguments.
pub fn enter_jail() -> ExitCode {
    use std::os::unix::process::CommandExt;
    let mut arguments = std::env::args_os().skip(2);
    let mut command = std::process::Command::new(arguments.next().unwrap_or_default());
    let error = os::forbid_processes_and_sockets()
        .map_or_else(|error| error, |()| command.args(arguments).exec());
    eprintln!("cannot enter the sandbox: {error}");
    ExitCode::FAILURE
}

impl Sandbox {
    /// For a program that does what its input says: it can start no other, and open no socket.
    /// It does not start at all unless the kernel enforces that.
    pub fn jail(program: &Path) -> io::Result<Self> {
        let mut sandbox =
            Self::new(&std::env::current_exe()?).args([JAIL.as_ref(), program.as_os_str()]);
        sandbox.access.jailed = Some(program.to_owned());
        Ok(sandbox)
    }

    pub fn new(program: &Path) -> Self {
        let mut command = Command::new(program);
        // A timeout only drops the future; without this, the child would keep running.
        command.env_clear().kill_on_drop(true).current_dir("/");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { program: program.to_owned(), command, access: Access::default() }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn directory(mut self, directory: &Path) -> Self {
        self.command.current_dir(directory);
        self
    }

    pub fn read(mut self, path: &Path) -> Self {
        self.access.read.push(path.to_owned());
        self
    }

    pub fn write(mut self, path: &Path) -> Self {
        self.access.write.push(path.to_owned());
        self
    }

    /// Allows connections, and passes on the settings that they need.
    pub fn network(mut self) -> Self {
        self.access.network = true;
        for name in ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"] {
            let value = std::env::var_os(name).or_else(|| std::env::var_os(name.to_lowercase()));
            self.command.envs(value.map(|value| (name, value)));
        }
        for name in ["SSL_CERT_FILE", "SSL_CERT_DIR"] {
            if let Some(paths) = std::env::var_os(name) {
                self.access.read.extend(std::env::split_paths(&paths));
                self.command.env(name, paths);
            }
        }
        self
    }

    pub async fn run(mut self, input: &[u8], limits: Limits) -> Result<Output, Error> {
        let program = self.program.clone();
        let failed = |source| Error::Io { program: program.clone(), source };
        // Go's collector then works harder near the cap, instead of running into it.
        self.command.env("GOMEMLIMIT", (limits.memory / 5 * 4).to_string());
        let mut child = self.spawn(limits).await.map_err(failed)?;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A child that exits without reading says why on its standard error.
                let _ = stdin.write_all(input).await;
            }
            Ok(())
        };
        let stdout = async {
            let bytes =
                read(stdout, limits.output.saturating_add(1), false).await.map_err(failed)?;
            if bytes.len() as u64 > limits.output { Err(Error::Output) } else { Ok(bytes) }
        };
        let stderr = async { read(stderr, STDERR_LIMIT, true).await.map_err(failed) };
        let exit = async { child.wait().await.map_err(failed) };
        let all = async { tokio::try_join!(feed, stdout, stderr, exit) };
        let result = tokio::time::timeout(limits.time, all).await.unwrap_or(Err(Error::Time));
        let ((), stdout, stderr, status) = match result {
            Ok(finished) => finished,
            Err(error) => {
                child.kill().await.map_err(failed)?;
                return Err(error);
            }
        };
        let stderr = String::from_utf8_lossy(&stderr).into_owned();
        if ran_out_of_memory(status, &stderr) {
            return Err(Error::Memory);
        }
        Ok(Output { status, stdout, stderr })
    }

    /// Landlock binds a thread and the processes that it starts, so each child gets a thread.
    async fn spawn(mut self, limits: Limits) -> io::Result<Child> {
        let runtime = tokio::runtime::Handle::current();
        let (sender, receiver) = tokio::sync::oneshot::channel();
        std::thread::Builder::new().stack_size(256 << 10).spawn(move || {
            let _runtime = runtime.enter();
            let child = os::confine(&self.program, &self.access).and_then(|is_enforced| {
                if is_enforced || self.access.jailed.is_none() {
                    self.command.spawn()
                } else {
                    Err(io::Error::other("the kernel does not enforce Landlock"))
                }
            });
            let _ = sender.send(child.and_then(|child| os::cap(&child, limits).map(|()| child)));
        })?;
        receiver.await.map_err(io::Error::other)?
    }
}

async fn read(
    pipe: Option<impl AsyncRead + Unpin>,
    limit: u64,
    drain: bool,
) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        (&mut pipe).take(limit).read_to_end(&mut bytes).await?;
        if drain {
            tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
        }
    }
    Ok(bytes)
}

/// Go exits with 2 and a trace, and Rust aborts. The container's own limit ends in SIGKILL.
fn ran_out_of_memory(status: ExitStatus, stderr: &str) -> bool {
    use std::os::unix::process::ExitStatusExt;
    const SIGNS: [&str; 7] = [
        "out of memory",
        "cannot allocate memory",
        "SIGSEGV",
        "pthread_create failed",
        "stack overflow",
        "goroutine stack exceeds",
        "memory allocation of",
    ];
    let crashed = status.code().is_none_or(|code| code == 2);
    status.signal() == Some(9) || (crashed && SIGNS.iter().any(|sign| stderr.contains(sign)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits =
        Limits { time: Duration::from_mins(1), memory: 1 << 30, output: 1 << 20 };

    fn program(name: &str) -> Sandbox {
        Sandbox::new(&find(name).unwrap())
    }

    #[tokio::test]
    async fn a_child_sees_none_of_our_environment() {
        let output = program("env").run(b"", LIMITS).await.unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), "GOMEMLIMIT=858993456\n");
    }

    #[tokio::test]
    async fn a_child_reads_only_what_it_is_given_where_the_kernel_can_enforce_that() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cat = || program("cat").args([file.path()]);
        assert!(cat().read(file.path()).run(b"", LIMITS).await.unwrap().status.success());
        assert_eq!(cat().run(b"", LIMITS).await.unwrap().status.success(), !is_enforced());
    }

    #[tokio::test]
    async fn endless_output_and_endless_waiting_are_cut_off() {
        assert!(matches!(program("yes").run(b"", LIMITS).await, Err(Error::Output)));
        let brief = Limits { time: Duration::from_millis(20), ..LIMITS };
        assert!(matches!(program("sleep").args(["600"]).run(b"", brief).await, Err(Error::Time)));
    }
}
