//! Every version that the objects have had since some moment, so that no brief write goes unseen.

use std::thread;

use super::{
    oracle::is_storage,
    repository::{Contents, KINDS},
};
use crate::support::*;

pub struct History {
    /// All kinds are in one etcd, so they share their resourceVersions.
    since: String,
}

impl History {
    pub fn begin(w: &World) -> Self {
        let list = w.api.send("GET", &w.api.path("ConfigMap/"), "json", "").unwrap();
        Self { since: list["metadata"]["resourceVersion"].as_str().unwrap().into() }
    }

    /// Checks that each version came from a manifest of one of these.
    #[track_caller]
    pub fn assert_only(&self, w: &World, allowed: &[&Contents]) {
        assert_eq!(self.first_other(w, allowed), None, "this version must never be written");
    }

    /// Returns the name and value of a version that came from none of these.
    pub fn first_other(&self, w: &World, known: &[&Contents]) -> Option<(String, u32)> {
        self.versions(&w.api).into_iter().find(|(name, value)| {
            !known.iter().any(|contents| contents.get(name).is_some_and(|it| it.value == *value))
        })
    }

    fn versions(&self, api: &kit::Api) -> Vec<(String, u32)> {
        thread::scope(|scope| {
            let replays = KINDS.map(|kind| scope.spawn(move || self.replay(api, kind)));
            replays.into_iter().flat_map(|replay| replay.join().unwrap()).collect()
        })
    }

    /// A watch begins with all that has happened since its resourceVersion.
    fn replay(&self, api: &kit::Api, kind: &str) -> Vec<(String, u32)> {
        let collection = api.path(&format!("{kind}/"));
        let path =
            format!("{collection}?watch=true&timeoutSeconds=1&resourceVersion={}", self.since);
        let events: Vec<Value> = match api.send("GET", &path, "json", "").unwrap() {
            Value::String(text) => text.lines().map(|line| line.parse().unwrap()).collect(),
            event => vec![event],
        };
        let versions = events.iter().filter(|event| !is_storage(&event["object"])).map(|event| {
            assert_ne!(event["type"], "ERROR", "{event}");
            let metadata = &event["object"]["metadata"];
            let value = metadata["annotations"]["value"].as_str().unwrap().parse().unwrap();
            (format!("{kind}/{}", metadata["name"].as_str().unwrap()), value)
        });
        versions.collect()
    }
}
