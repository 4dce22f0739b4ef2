//! Kills and freezes the controller, and restarts it as a kubelet would.

use std::mem::{replace, swap};

use fastrand::Rng;
use kit::Controller;

use crate::support::*;

const ELECTION: [&str; 4] = [
    "--enable-leader-election",
    "--leader-election-lease-duration=3s",
    "--leader-election-renew-deadline=2500ms",
    "--leader-election-retry-period=300ms",
];

/// The controllers besides the world's own.
pub struct Replicas {
    second: Option<Controller>,
    frozen: Vec<Controller>,
}

fn leads(controller: &mut Controller) -> bool {
    controller.log().contains("acquired the lease") && !controller.has_exited()
}

impl Replicas {
    pub fn start(w: &mut World, has_second: bool) -> Self {
        let second = has_second.then(|| {
            w.restart_with(&ELECTION);
            w.replica(&ELECTION)
        });
        Self { second, frozen: Vec::new() }
    }

    /// Kills or freezes the leader, and says which. Returns when another leads.
    pub fn fail_over(&mut self, w: &mut World, random: &mut Rng) -> &'static str {
        if self.second.is_none() {
            w.restart();
            return "kill";
        }
        self.await_leader(w);
        let freezes = random.bool();
        if freezes {
            w.controller.freeze();
        } else {
            w.controller.kill();
        }
        let next = w.replica(&ELECTION);
        let deposed = replace(&mut w.controller, next);
        self.frozen.extend(freezes.then_some(deposed));
        self.await_leader(w);
        if freezes { "frozen leader" } else { "kill" }
    }

    /// Lets the deposed leaders finish what they were doing, until they notice.
    pub fn thaw(&mut self, w: &mut World) {
        for mut deposed in self.frozen.drain(..) {
            deposed.thaw();
            assert_eq!(deposed.await_exit().code(), Some(1));
        }
        self.restart_exited(w);
    }

    /// Only a leader that has lost its lease may exit.
    pub fn restart_exited(&mut self, w: &mut World) {
        let Some(second) = &mut self.second else {
            return assert!(!w.controller.has_exited());
        };
        for _ in 0..2 {
            swap(&mut w.controller, second);
            if w.controller.has_exited() {
                w.controller.await_log("was not renewed in time");
                w.restart_with(&ELECTION);
            }
        }
    }

    /// Makes the leader the world's own controller, whose log a failed test prints.
    fn await_leader(&mut self, w: &mut World) {
        until("a leader", || {
            self.restart_exited(w);
            if let Some(second) = &mut self.second
                && leads(second)
            {
                swap(&mut w.controller, second);
            }
            leads(&mut w.controller)
        });
    }
}
