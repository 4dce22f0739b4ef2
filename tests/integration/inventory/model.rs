//! Random revisions, kills and API faults against a model of what the cluster must hold.
//!
//! `MODEL_SEEDS=FROM..TO` chooses the seeds. Each kills the controller about twenty times.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;

use crate::support::*;

const INSTANCES: [&str; 3] = ["a", "b", "c"];
const ROUNDS: usize = 10;

/// What one revision declares.
#[derive(Clone, Debug, Default)]
struct Revision {
    /// Each object has an instance and a value. One whose name starts with `s` is a Secret.
    objects: BTreeMap<String, (usize, u32)>,
    /// The instance whose files do not build.
    broken: Option<usize>,
}

impl Revision {
    fn mutate(&mut self, random: &mut Rng, serial: &mut u32) {
        *serial += 1;
        let name = random.choice(self.objects.keys()).cloned();
        let instance = random.usize(..INSTANCES.len());
        match (random.u8(..7), name) {
            (0, Some(name)) => self.objects.get_mut(&name).unwrap().1 = *serial,
            (1, Some(name)) => self.objects.get_mut(&name).unwrap().0 = instance,
            (2, Some(name)) => drop(self.objects.insert(name, (instance, *serial))),
            (3 | 4, Some(name)) => drop(self.objects.remove(&name)),
            _ => drop(self.objects.insert(
                format!("{}{serial}", random.choice(["m", "s"]).unwrap()),
                (instance, *serial),
            )),
        }
    }

    fn publish(&self, w: &World) {
        let files = INSTANCES.iter().enumerate().map(|(index, instance)| {
            let own = self.objects.iter().filter(|(_, (owner, _))| *owner == index).map(
                |(name, (_, value))| {
                    let kind = if name.starts_with('s') { "Secret" } else { "ConfigMap" };
                    annotated(
                        &object(
                            "v1",
                            kind,
                            name,
                            &format!("metadata: {{labels: {{value: '{value}'}}}}"),
                        ),
                        "wave",
                        &(name.len() % 2).to_string(),
                    )
                },
            );
            let fault = if self.broken == Some(index) { "\nfault: 1 & 2" } else { "" };
            (
                format!("{instance}/app.cue"),
                format!("package app\nout: [{}]{fault}", own.collect::<Vec<_>>().join(", ")),
            )
        });
        w.publish_archive(&kit::pack(&files.collect::<Vec<_>>()));
    }
}

/// Returns each live object's owner, value and UID.
fn live(w: &World) -> BTreeMap<String, [String; 3]> {
    let describe = |object: Value| {
        let metadata = &object["metadata"];
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        (
            text(&metadata["name"]),
            [
                &metadata["labels"]["cue.contrib.flux.io/name"],
                &metadata["labels"]["value"],
                &metadata["uid"],
            ]
            .map(text),
        )
    };
    ["ConfigMap", "Secret"].iter().flat_map(|kind| w.api.list(kind)).map(describe).collect()
}

fn listed(w: &World) -> Vec<String> {
    INSTANCES
        .iter()
        .flat_map(|name| w.inventory(name))
        .map(|id| id.split('_').next().unwrap().to_owned())
        .collect()
}

/// Kills the controller after a random number of its requests, some of which fail.
fn disturb(w: &mut World, random: &mut Rng) {
    let mut left = random.u32(..25);
    let mut faults = random.fork();
    let (sender, receiver) = std::sync::mpsc::channel();
    w.proxy.spoil(move |_| {
        left = left.checked_sub(1).unwrap_or_else(|| sender.send(()).map_or(0, |()| 0));
        match faults.u8(..25) {
            0 => Some(Fault::Refuse(500)),
            1 => Some(Fault::LoseAnswer),
            _ => None,
        }
    });
    // An idle controller makes no more requests, so the wait is bounded and it is killed at rest.
    let _ = receiver.recv_timeout(Duration::from_millis(400));
    w.controller.kill();
    // A write that was under way may still land, so an object is looked for on both sides of it.
    let before = listed(w);
    let objects = live(w);
    let after = listed(w);
    assert!(
        objects.keys().all(|name| before.contains(name) || after.contains(name)),
        "orphans among {objects:?}, with {after:?} listed"
    );
    w.restart();
}

fn run(seed: u64) -> usize {
    let mut w = world();
    let mut random = Rng::with_seed(seed);
    let mut revision = Revision::default();
    let mut serial = 0;
    let mut kills = 0;
    revision.publish(&w);
    for name in INSTANCES {
        let dependencies = if name == "c" { json!([{"name": "a"}]) } else { json!([]) };
        w.instance(name, json!({"path": name, "expressions": ["out"], "allowEmpty": true, "dependsOn": dependencies, "retryInterval": "1s"}));
    }
    for round in 0..ROUNDS {
        let before = live(&w);
        for broken in [random.bool().then(|| random.usize(..INSTANCES.len())), None] {
            (0..random.usize(1..6)).for_each(|_| revision.mutate(&mut random, &mut serial));
            revision.broken = broken;
            revision.publish(&w);
            disturb(&mut w, &mut random);
            kills += 1;
        }
        w.proxy.heal();
        for name in &INSTANCES {
            w.settled(name);
        }
        let context = format!("seed {seed}, round {round}");
        let expected: Vec<_> = revision
            .objects
            .iter()
            .map(|(name, (owner, value))| format!("{name} {} {value}", INSTANCES[*owner]))
            .collect();
        let after = live(&w);
        assert_eq!(
            after
                .iter()
                .map(|(name, [owner, value, _])| format!("{name} {owner} {value}"))
                .collect::<Vec<_>>(),
            expected,
            "{context}"
        );
        assert_eq!(listed(&w).len(), expected.len(), "{context}");
        for (name, [.., uid]) in &after {
            assert!(
                before.get(name).is_none_or(|[.., old]| old == uid),
                "{context}: {name} was recreated"
            );
        }
    }
    kills
}

#[test]
fn the_cluster_follows_the_source_whatever_fails() {
    let seeds = std::env::var("MODEL_SEEDS").unwrap_or("0..2".into());
    let (from, to) = seeds.split_once("..").unwrap();
    let kills: usize = (from.parse().unwrap()..to.parse().unwrap()).map(run).sum();
    println!("{kills} kills");
}
