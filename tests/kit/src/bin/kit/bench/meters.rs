//! Measures time, and what a process uses.

use std::{collections::HashSet, fs, path::Path, time::Instant};

/// Returns the seconds that the work took.
pub fn timed(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn peak_mebibytes(pid: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status
        .lines()
        .find_map(|line| {
            line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok()
        })
        .unwrap()
        / 1024.0
}

/// CPU time in seconds.
pub struct Cpu {
    pub own: f64,
    /// This counts only the children that the process has reaped.
    pub children: f64,
}

pub fn cpu_seconds(pid: &str) -> Cpu {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    // After the command's name come eleven other fields, then utime, stime, cutime and cstime.
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(4);
    let seconds: Vec<_> =
        fields.map(|ticks| ticks.parse::<f64>().unwrap() / TICKS_PER_SECOND).collect();
    Cpu { own: seconds[0] + seconds[1], children: seconds[2] + seconds[3] }
}

/// Counts the TCP connections of a process, without those on which it listens.
pub fn open_sockets(pid: u32) -> usize {
    const ESTABLISHED: &str = "01";
    let links = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let own: HashSet<_> = links.filter_map(|entry| fs::read_link(entry.path()).ok()).collect();
    let table = fs::read_to_string(format!("/proc/{pid}/net/tcp")).unwrap();
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| {
        row[3] == ESTABLISHED && own.contains(Path::new(&format!("socket:[{}]", row[9])))
    })
    .count()
}
