//! Random revisions, hand edits and faults against a model of what the cluster must hold.
//!
//! `MODEL_SEEDS=FROM..TO` chooses the seeds. Odd ones run two replicas. In two of each three, a
//! parent instance declares the others, and otherwise the test applies their specs.

mod edits;
mod oracle;
mod replicas;
mod repository;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use fastrand::Rng;

use self::{oracle::Oracle, replicas::Replicas, repository::Repository};
use crate::support::*;

const ROUNDS: usize = 6;

/// Counts the faults by kind.
#[derive(Clone, Default)]
struct Tally(Arc<Mutex<BTreeMap<&'static str, usize>>>);

impl Tally {
    fn count(&self, kind: &'static str) {
        *self.0.lock().unwrap().entry(kind).or_default() += 1;
    }
}

struct Model<'a> {
    w: World<'a>,
    random: Rng,
    replicas: Replicas,
    repository: Repository,
    oracle: Oracle,
    tally: Tally,
}

impl Model<'_> {
    /// Publishes a revision in which an instance may fail, and then one in which none does.
    fn round(&mut self) {
        let late = Gate::default();
        for may_fail in [true, false] {
            for _ in 0..self.random.usize(1..6) {
                self.repository.mutate(&mut self.random, self.oracle.removable());
            }
            self.repository.choose_failure(&mut self.random, may_fail);
            if self.repository.has_failure() {
                self.tally.count("failing instance");
            }
            let has_worked = self.spoil_requests(&late);
            self.repository.publish(&self.w);
            for _ in 0..self.random.usize(..3) {
                self.edit_by_hand();
            }
            // An idle controller makes no more requests, so the wait is bounded.
            let _ = has_worked.recv_timeout(Duration::from_secs(1));
            self.tally.count(self.replicas.fail_over(&mut self.w, &mut self.random));
            self.oracle.observe(&self.w);
        }
        if self.random.bool() {
            self.settle();
        }
        self.w.proxy.heal();
        late.open();
        self.replicas.thaw(&mut self.w);
        self.settle();
        // Nothing but a watch can bring these to light.
        for _ in 0..2 {
            self.edit_by_hand();
        }
        self.settle();
        self.oracle.accept(&self.w);
    }

    /// Spoils some requests from now on. The receiver hears when a random number have been made.
    fn spoil_requests(&mut self, late: &Gate) -> mpsc::Receiver<()> {
        let (sender, receiver) = mpsc::channel();
        let mut left = self.random.u32(..60);
        let (mut random, tally, late) = (self.random.fork(), self.tally.clone(), late.clone());
        self.w.proxy.spoil(move |request| {
            left = left.saturating_sub(1);
            if left == 0 {
                let _ = sender.send(());
            }
            let (kind, fault) = match (random.u8(..80), request.is_write()) {
                (0, _) => ("500", Fault::Refuse(500)),
                (1, _) => ("429", Fault::Throttle(0)),
                (2, _) => ("lost request", Fault::Refuse(503)),
                (3, _) => ("lost answer", Fault::LoseAnswer),
                (4, _) => ("lost answer", Fault::CutOff),
                (5..8, true) => ("409", Fault::Refuse(409)),
                (8..14, true) => ("late write", Fault::Late(late.clone())),
                _ => return None,
            };
            tally.count(kind);
            Some(fault)
        });
        receiver
    }

    fn edit_by_hand(&mut self) {
        let Some(object) = self.random.choice(self.repository.objects()) else { return };
        if let Some(edit) = edits::make(&self.w, &mut self.random, &object) {
            self.oracle.note(&object, edit);
            self.tally.count("hand edit");
        }
    }

    fn settle(&mut self) {
        let mut last = String::new();
        until("the cluster to match", || {
            self.replicas.restart_exited(&mut self.w);
            let Err(difference) = Oracle::compare(&self.w, &self.repository) else { return true };
            if difference != last {
                println!("  {difference}");
                last = difference;
            }
            false
        });
        self.oracle.observe(&self.w);
    }

    /// Loses a whole round, while the controller goes on running.
    fn round_that_is_lost(&mut self) {
        self.w.plane.save_snapshot();
        let saved = (self.repository.clone(), self.oracle.clone());
        self.round();
        self.w.plane.restore_snapshot();
        self.tally.count("etcd restore");
        (self.repository, self.oracle) = saved;
        self.edit_by_hand();
        self.settle();
    }
}

fn run(plane: &Plane, seed: u64, tally: &Tally) {
    let mut random = Rng::with_seed(seed);
    let mut w = World::start(plane, Launch::new(CONTROLLER));
    let replicas = Replicas::start(&mut w, seed % 2 == 1);
    let mut repository = Repository::new(&mut random, !seed.is_multiple_of(3));
    repository.publish(&w);
    let lost_round = random.usize(1..ROUNDS - 1);
    let (oracle, tally) = (Oracle::default(), tally.clone());
    let mut model = Model { w, random, replicas, repository, oracle, tally };
    model.settle();
    model.oracle.accept(&model.w);
    for round in 0..ROUNDS {
        println!("seed {seed}, round {round}");
        if round == lost_round { model.round_that_is_lost() } else { model.round() }
    }
}

#[test]
fn the_cluster_follows_the_source_whatever_fails() {
    let seeds = std::env::var("MODEL_SEEDS").unwrap_or("0..2".into());
    let (from, to) = seeds.split_once("..").unwrap();
    // A restore of etcd must not reach other tests.
    let plane = Plane::start().with_crds();
    let tally = Tally::default();
    for seed in from.parse().unwrap()..to.parse().unwrap() {
        run(&plane, seed, &tally);
    }
    let faults = tally.0.lock().unwrap();
    println!("{} faults: {faults:?}", faults.values().sum::<usize>());
}
