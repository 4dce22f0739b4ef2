//! Compares an object as we have read it with what its watch has seen since.
//!
//! Nothing here relies on resourceVersions to rise. They fall when etcd is restored, and an
//! aggregated API need not use numbers. Their order only spares a look while the watch lags.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;

use super::fingerprint::Fingerprint;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Version {
    /// A read or a list that lacks the object gives no version.
    #[default]
    Unknown,
    Number(u64),
    /// This hashes any other text.
    Opaque(u64),
}

impl Version {
    pub fn of(text: Option<&str>) -> Self {
        let opaque = || Self::Opaque(BuildHasherDefault::<DefaultHasher>::default().hash_one(text));
        text.and_then(|text| text.parse().ok()).map_or_else(opaque, Self::Number)
    }

    pub fn of_object(live: &Value) -> Self {
        Self::of(live["metadata"]["resourceVersion"].as_str())
    }
}

/// An object at one moment, and how far its watch had got.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observed {
    pub version: Version,
    /// An object that does not exist has no fingerprint.
    pub fingerprint: Option<Fingerprint>,
    /// This counts all that the watch has seen of the object. For a read or write, it is the count
    /// from before the request.
    pub events: u32,
    /// This counts, likewise, the lists among those events.
    pub lists: u32,
}

impl Observed {
    /// Whether the watch, which has got this far, has since seen the object otherwise than `read`.
    pub fn differs_from(&self, read: &Self) -> bool {
        let is_same = self.fingerprint == read.fingerprint
            && (self.fingerprint.is_none() || self.version == read.version);
        self.events != read.events && !is_same
    }

    /// Whether it differs, and not merely because the watch has yet to catch up with `read`.
    pub fn supersedes(&self, read: &Self) -> bool {
        let lags = match (self.version, read.version) {
            (Version::Number(seen), Version::Number(known)) => {
                seen < known && self.lists == read.lists
            }
            _ => false,
        };
        self.differs_from(read) && !lags
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::FieldManagers;

    #[test]
    fn a_lower_version_is_lag_only_until_a_list_has_shown_it() {
        let fingerprint = Some(Fingerprint::of(&json!({}), &FieldManagers::default()));
        let at = |version, events, lists| Observed {
            version: Version::of(Some(version)),
            fingerprint,
            events,
            lists,
        };
        let gone = |observed| Observed { fingerprint: None, ..observed };
        // The last two columns are whether it differs, and whether it supersedes.
        for (row, read, latest, expected) in [
            ("no event", at("5", 1, 1), at("3", 1, 1), (false, false)),
            ("our own write", at("5", 1, 1), at("5", 2, 1), (false, false)),
            ("an edit", at("5", 1, 1), at("6", 2, 1), (true, true)),
            ("an earlier edit", at("5", 1, 1), at("4", 2, 1), (true, false)),
            ("a new list", at("5", 1, 1), at("5", 2, 2), (false, false)),
            ("a restore", at("5", 1, 1), at("4", 2, 2), (true, true)),
            ("a deletion", at("5", 1, 1), gone(at("6", 2, 1)), (true, true)),
            ("an earlier deletion", at("5", 1, 1), gone(at("4", 2, 1)), (true, false)),
            ("still missing", gone(at("5", 1, 1)), gone(at("6", 2, 2)), (false, false)),
            ("no numbers", at("b", 1, 1), at("a", 2, 1), (true, true)),
            ("no numbers, our own write", at("b", 1, 1), at("b", 2, 1), (false, false)),
        ] {
            assert_eq!((latest.differs_from(&read), latest.supersedes(&read)), expected, "{row}");
        }
    }
}
