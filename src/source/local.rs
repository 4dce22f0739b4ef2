//! Lists a local directory as Flux would pack it, so that the CLI builds what the controller would.
//!
//! The directory is read in place, and never changed.

use std::{
    io,
    path::{Path, PathBuf},
};

use ignore::{WalkBuilder, gitignore::GitignoreBuilder};

use super::Tree;

/// Flux leaves these out of every artifact.
const ALWAYS_IGNORED: [&str; 4] = [".git", ".gitignore", ".gitmodules", ".gitattributes"];
/// Flux leaves these out only if the source has no ignore rule of its own.
const IGNORED_BY_DEFAULT: &str = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip \
    .github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml \
    codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml";

/// Lists the files that neither `rules`, the source's `spec.ignore`, nor a `.sourceignore` leaves out.
pub fn read(directory: &Path, rules: &str) -> io::Result<Tree> {
    let top = directory.canonicalize()?;
    // This gives a plain error if the path is a file, which the walk would accept.
    top.read_dir()?;
    let mut walk = WalkBuilder::new(&top);
    walk.standard_filters(false)
        .add_custom_ignore_filename(".sourceignore")
        .filter_entry(|entry| !ALWAYS_IGNORED.iter().any(|name| entry.file_name() == *name));
    let is_rule = |line: &str| !line.trim().is_empty() && !line.starts_with('#');
    let has_rules = |directory: &Path| {
        std::fs::read_to_string(directory.join(".sourceignore"))
            .is_ok_and(|text| text.lines().any(is_rule))
    };
    let mut files = Vec::<PathBuf>::new();
    let mut links = Vec::new();
    let mut any_rule = rules.lines().any(is_rule);
    for entry in walk.build() {
        let entry = entry.map_err(io::Error::other)?;
        let path = entry.path().strip_prefix(&top).map_err(io::Error::other)?.to_owned();
        match entry.file_type() {
            Some(kind) if kind.is_dir() => any_rule |= has_rules(entry.path()),
            Some(kind) if kind.is_file() => files.push(path),
            Some(kind) if kind.is_symlink() => links.push(path),
            _ => {}
        }
    }
    let mut matcher = GitignoreBuilder::new("");
    let defaults = if any_rule { "" } else { IGNORED_BY_DEFAULT };
    for rule in rules.lines().chain(defaults.split_whitespace()) {
        matcher.add_line(None, rule).map_err(io::Error::other)?;
    }
    let matcher = matcher.build().map_err(io::Error::other)?;
    files.retain(|file| !matcher.matched_path_or_any_parents(file, false).is_ignore());
    Ok(Tree::borrowed(top, files, links))
}
