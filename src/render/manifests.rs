//! Chooses the YAML and JSON files whose objects an instance applies.

use std::{collections::BTreeSet, path::PathBuf};

use super::{
    Error,
    view::{View, extension, file_name, glob},
};
use crate::api::Spec;

/// `embedded` is the files that CUE embeds, if a CUE package is in play.
pub fn choose(
    view: &View,
    spec: &Spec,
    embedded: Option<&BTreeSet<PathBuf>>,
) -> Result<BTreeSet<PathBuf>, Error> {
    match &spec.manifests {
        Some(patterns) => {
            let mut files = BTreeSet::new();
            for pattern in patterns {
                files.extend(matching(view, pattern, spec.allow_empty)?);
            }
            Ok(files)
        }
        None if !spec.inputs.is_empty() || spec.command.is_some() => Ok(BTreeSet::new()),
        None => {
            let parents = view.path.ancestors().take_while(|parent| parent.starts_with(&view.root));
            let files = parents
                .take(if embedded.is_some() { usize::MAX } else { 1 })
                .flat_map(|parent| view.within(parent));
            let is_wanted = |file: &&PathBuf| {
                matches!(&*extension(file), "yaml" | "yml")
                    && !file_name(file).starts_with('.')
                    && !embedded.is_some_and(|embedded| embedded.contains(*file))
            };
            Ok(files.filter(is_wanted).cloned().collect())
        }
    }
}

fn matching(view: &View, pattern: &str, allow_empty: bool) -> Result<Vec<PathBuf>, Error> {
    let matcher = glob("spec.manifests", &view.path, pattern)?;
    // As in a shell, a wildcard does not match a leading dot.
    let names_hidden =
        pattern.split('/').any(|part| part.starts_with('.') && !matches!(part, "." | ".."));
    let is_wanted = |file: &&PathBuf| {
        let own = file.strip_prefix(&view.path).unwrap_or(file);
        let is_hidden = own.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        let is_data = matches!(&*extension(file), "yaml" | "yml" | "json");
        let lowered = || file.with_extension(extension(file));
        (matcher.is_match(file) || (is_data && matcher.is_match(lowered())))
            && (names_hidden || !is_hidden)
            && (is_data || !pattern.ends_with('*'))
    };
    let files: Vec<_> = view.below(&view.root).filter(is_wanted).cloned().collect();
    if files.is_empty() && !allow_empty {
        // A misspelt pattern beside a good one would otherwise prune its objects.
        return Err(Error::NoManifests { pattern: pattern.to_owned() });
    }
    Ok(files)
}
