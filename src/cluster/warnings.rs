//! Collects the `Warning` headers of the API server, such as those of Pod Security.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
};

use http::{HeaderMap, header::WARNING};

use crate::{object::ObjectId, runtime::lock};

/// A tenant's kubeconfig chooses the server, which must not fill our memory.
const MOST_FOR_AN_OBJECT: usize = 10;
const LONGEST: usize = 4096;

/// The warnings of one piece of work, by the object that they are about.
#[derive(Clone, Default)]
pub struct Warnings(Arc<Mutex<HashMap<ObjectId, BTreeSet<String>>>>);

/// A request that carries this as an extension has the warnings of its answer collected.
#[derive(Clone, Default)]
pub struct WarningSink(Arc<Mutex<Vec<String>>>);

impl Warnings {
    pub fn set(&self, id: &ObjectId, warnings: impl Iterator<Item = String>) {
        lock(&self.0).insert(id.clone(), warnings.collect());
    }

    pub fn has_any(&self, id: &ObjectId) -> bool {
        lock(&self.0).contains_key(id)
    }

    pub fn take(&self, id: &ObjectId) -> BTreeSet<String> {
        lock(&self.0).remove(id).unwrap_or_default()
    }
}

impl WarningSink {
    pub fn fill_from(&self, headers: &HeaderMap) {
        // A long one is left out and not cut, since a secret that is cut could not be masked.
        let headers = headers.get_all(WARNING).iter().filter(|header| header.len() <= LONGEST);
        let texts = headers.filter_map(|header| text(&String::from_utf8_lossy(header.as_bytes())));
        *lock(&self.0) = texts.take(MOST_FOR_AN_OBJECT).collect();
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0))
    }
}

/// Kubernetes writes a warning as `299 - "text"`, with a backslash before a quote or a backslash.
fn text(header: &str) -> Option<String> {
    let (_agent, quoted) = header.strip_prefix("299 ")?.split_once(' ')?;
    serde_json::Deserializer::from_str(quoted).into_iter().next()?.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_text_of_a_kubernetes_warning_is_taken() {
        for (header, expected) in [
            (
                r#"299 - "would violate \"baseline\": ü \\""#,
                Some(r#"would violate "baseline": ü \"#),
            ),
            (r#"299 proxy "old" "Sat, 25 Aug 2012 23:34:45 GMT""#, Some("old")),
            (r#"110 - "Response is stale""#, None),
            (r#"299 - "cut off"#, None),
            ("299", None),
        ] {
            assert_eq!(text(header).as_deref(), expected, "{header}");
        }
    }
}
