//! Tells from the way a child ended whether it ran into a limit.
//!
//! The kernel does not say that an allocation was refused, so this rests on what the runtimes of Go
//! and Rust print when they give up. All of those phrases are in this file.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

use rustix::process::Signal;

/// The exit code of a Go program whose runtime has given up. Rust aborts with a signal instead.
const GO_CRASH: i32 = 2;

const OUT_OF_MEMORY: [&str; 6] = [
    "out of memory",
    "cannot allocate memory",
    "pthread_create failed",
    "stack overflow",
    "goroutine stack exceeds",
    "memory allocation of",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    /// The child's runtime could not get the memory that it asked for.
    OutOfMemory,
    /// The child got `SIGKILL`. Our own memory limit never causes that, but the container's does.
    Killed,
    /// The child was asked to end, which we never do.
    Interrupted,
}

impl Crash {
    /// Returns `None` for any other end, which the caller reports in the program's own words.
    pub fn of(status: ExitStatus, stderr: &str) -> Option<Self> {
        if status.signal() == Some(Signal::KILL.as_raw()) {
            return Some(Self::Killed);
        }
        let requests = [Signal::TERM, Signal::INT, Signal::HUP];
        if requests.iter().any(|request| status.signal() == Some(request.as_raw())) {
            return Some(Self::Interrupted);
        }
        let has_crashed = status.code().is_none_or(|code| code == GO_CRASH);
        let is_out_of_memory = OUT_OF_MEMORY.iter().any(|phrase| stderr.contains(phrase))
            || is_fault_in_go_runtime(stderr);
        (has_crashed && is_out_of_memory).then_some(Self::OutOfMemory)
    }
}

/// Go's runtime does not check every allocation, and may fault on one that was refused. A fault in
/// the program's own code is a bug instead, and Go reports that as a panic.
fn is_fault_in_go_runtime(stderr: &str) -> bool {
    stderr.contains("SIGSEGV") && !stderr.lines().any(|line| line.starts_with("panic: "))
}

#[cfg(test)]
mod tests {
    use super::{Crash::*, *};

    const NIL_POINTER: &str = "panic: runtime error: invalid memory address or nil pointer \
        dereference\n[signal SIGSEGV: segmentation violation code=0x1 addr=0x0 pc=0x47f2a2]";

    #[test]
    fn a_crash_is_told_by_its_status_and_its_trace() {
        let exit = |code: i32| ExitStatus::from_raw(code << 8);
        let signal = |signal: Signal| ExitStatus::from_raw(signal.as_raw());
        for (status, stderr, expected) in [
            (exit(2), "fatal error: runtime: out of memory", Some(OutOfMemory)),
            (exit(2), "fatal error: runtime: cannot allocate memory", Some(OutOfMemory)),
            (exit(2), "fatal error: out of memory allocating heap arena map", Some(OutOfMemory)),
            (exit(2), "SIGSEGV: segmentation violation\nPC=0x5576be5595dd", Some(OutOfMemory)),
            (exit(2), "runtime: goroutine stack exceeds 1000000000-byte limit", Some(OutOfMemory)),
            (signal(Signal::ABORT), "memory allocation of 8 bytes failed", Some(OutOfMemory)),
            (signal(Signal::KILL), "", Some(Killed)),
            (signal(Signal::TERM), "", Some(Interrupted)),
            (exit(2), NIL_POINTER, None),
            (signal(Signal::SEGV), "", None),
            (exit(1), r#"x: conflicting values "out of memory" and 1"#, None),
            (exit(0), "", None),
        ] {
            assert_eq!(Crash::of(status, stderr), expected, "{status}: {stderr}");
        }
    }
}
