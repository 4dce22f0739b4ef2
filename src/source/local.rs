//! Lists a local directory as Flux would pack it, so that the CLI builds what the controller would.
//!
//! Unlike Git, Flux judges each file by itself: the last rule that matches it or a folder above it
//! wins, so a rule can take a file back from an ignored folder. The directory is never changed.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use ignore::{
    WalkBuilder,
    gitignore::{Gitignore, GitignoreBuilder},
};

use super::Tree;
use crate::text::escape_braces;

const IGNORE_FILE: &str = ".sourceignore";
/// These come before a source's own rules.
const IGNORED_FIRST: &str = ".gitignore .gitmodules .gitattributes";
/// Flux leaves these out only if the source has no ignore rule of its own.
const IGNORED_BY_DEFAULT: &str = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip \
    .github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml \
    codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml";

/// Lists the files that neither `rules`, the source's `spec.ignore`, nor a `.sourceignore` leaves out.
pub fn read(directory: &Path, rules: &str) -> io::Result<Tree> {
    let top = directory.canonicalize()?;
    let listing = Listing::of(&top)?;
    let mut own = Vec::new();
    let mut ignore_files: Vec<_> =
        listing.files.iter().chain(&listing.links).filter(|it| it.ends_with(IGNORE_FILE)).collect();
    // A folder's rules come before those of the folders in it.
    ignore_files.sort_by_key(|file| file.parent());
    for file in ignore_files {
        let text = String::from_utf8_lossy(&fs::read(top.join(file))?).into_owned();
        own.extend(Rule::each(file.parent().unwrap_or(file), text.lines()));
    }
    own.extend(Rule::each(Path::new(""), rules.lines()));

    let built_in = |text: &'static str| Rule::each(Path::new(""), text.split_whitespace());
    let defaults: Vec<_> = built_in(if own.is_empty() { IGNORED_BY_DEFAULT } else { "" }).collect();
    let rules: Vec<_> = built_in(IGNORED_FIRST).chain(own).collect();

    let Listing { files, links, unreadable } = listing;
    if let Some((_, error)) = unreadable.into_iter().find(|(it, _)| !ignores(&rules, it, true)) {
        return Err(error);
    }
    let (ignored, files) = without(&rules, files).partition(|it| ignores(&defaults, it, false));
    let links = without(&rules, links).collect();
    Ok(Tree::borrowed(top, files, links, ignored))
}

fn without(rules: &[Rule], files: Vec<PathBuf>) -> impl Iterator<Item = PathBuf> {
    files.into_iter().filter(|file| !ignores(rules, file, false))
}

/// Everything in a directory, at any depth, apart from Git's own folders.
#[derive(Default)]
struct Listing {
    files: Vec<PathBuf>,
    links: Vec<PathBuf>,
    /// A folder that cannot be read does no harm if it is ignored.
    unreadable: Vec<(PathBuf, io::Error)>,
}

impl Listing {
    fn of(top: &Path) -> io::Result<Self> {
        // This gives a plain error if the path is a file, which the walk would accept.
        top.read_dir()?;
        let mut walk = WalkBuilder::new(top);
        walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git");
        let relative = |path: &Path| path.strip_prefix(top).unwrap_or(path).to_owned();
        let mut listing = Self::default();
        for entry in walk.build() {
            match entry {
                Ok(entry) if entry.path_is_symlink() => listing.links.push(relative(entry.path())),
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => {
                    listing.files.push(relative(entry.path()));
                }
                Ok(_) => {}
                Err(error) => match &error {
                    ignore::Error::WithPath { path, .. } => {
                        listing.unreadable.push((relative(path), io::Error::other(error.clone())));
                    }
                    _ => return Err(io::Error::other(error)),
                },
            }
        }
        Ok(listing)
    }
}

/// One line of an ignore file, which holds for what is below that file's directory.
struct Rule {
    directory: PathBuf,
    pattern: Gitignore,
}

impl Rule {
    /// As in Flux, a malformed pattern matches nothing.
    fn each<'a>(
        directory: &Path,
        lines: impl Iterator<Item = &'a str>,
    ) -> impl Iterator<Item = Self> {
        lines.filter(|line| !line.trim().is_empty() && !line.starts_with('#')).map(|line| {
            let mut builder = GitignoreBuilder::new("");
            let pattern = builder.add_line(None, &escape_braces(line)).and_then(|it| it.build());
            Self { directory: directory.into(), pattern: pattern.unwrap_or(Gitignore::empty()) }
        })
    }
}

fn ignores(rules: &[Rule], path: &Path, is_directory: bool) -> bool {
    let verdict = rules.iter().rev().find_map(|Rule { directory, pattern }| {
        let below = path.strip_prefix(directory).ok()?.ancestors();
        let mut below = below.filter(|part| !part.as_os_str().is_empty()).enumerate();
        below.find_map(|(up, part)| {
            let found = pattern.matched(part, is_directory || up > 0);
            (!found.is_none()).then(|| found.is_ignore())
        })
    });
    verdict.unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const FILES: [&str; 9] = [
        "README.md",
        "apps/dev/a.cue",
        "apps/prod/a.cue",
        "apps/prod/logo.png",
        "apps/prod/notes/a.md",
        "docs/apps/a.md",
        "docs/{a,b}",
        "docs/a",
        "prod",
    ];

    fn listed(tree: &Tree) -> Vec<String> {
        let files = tree.files(Path::new("")).iter().filter(|file| !file.ends_with(IGNORE_FILE));
        files.map(|file| file.display().to_string()).collect()
    }

    /// `flux build artifact` has the matcher of source-controller.
    #[test]
    fn rules_leave_out_what_flux_leaves_out() {
        let source = Tree::of(&FILES.map(|name| (name, "")));
        for rules in [
            &["/*", "!/apps/prod/"][..],
            &["/*", "!/apps/prod/", "*.md"],
            &["*.md", "/*", "!/apps/prod/"],
            &["apps/", "!a.md"],
            &["*", "!*.cue"],
            &["prod/"],
            &["/apps/*/notes", "**/dev/**"],
            &["!README.md", "README.md "],
            &["[", "docs/?"],
        ] {
            let archive = tempfile::NamedTempFile::new().unwrap();
            let mut flux = Command::new("flux");
            flux.args(["build", "artifact", "--kubeconfig=/nonexistent", "--path"]);
            flux.arg(source.path()).arg("--output").arg(archive.path());
            kit::run(flux.arg(format!("--ignore-paths={}", rules.join(","))), "");
            let bytes = fs::read(archive.path()).unwrap();
            let mut packed = tar::Archive::new(flate2::read::GzDecoder::new(&*bytes));
            let entries = packed.entries().unwrap().map(Result::unwrap);
            let files = entries.filter(|entry| entry.header().entry_type().is_file());
            let mut expected: Vec<_> = files.map(|it| it.path().unwrap().into_owned()).collect();
            expected.sort();
            let tree = read(source.path(), &rules.join("\r\n")).unwrap();
            assert_eq!(tree.files(Path::new("")), expected, "{rules:?}");
        }
    }

    #[test]
    fn a_folders_rules_follow_its_parents_and_the_sources_come_last() {
        let mut files = FILES.map(|name| (name, "")).to_vec();
        files.extend([
            (".sourceignore", "/*\n!/docs/\n{a,b}"),
            ("apps/.sourceignore", "!/prod/"),
            ("apps/prod/.sourceignore", "# Prose.\n*.md\n/a.cue"),
        ]);
        let tree = read(Tree::of(&files).path(), "!apps/*/a.cue\ndocs/apps").unwrap();
        let kept = ["apps/dev/a.cue", "apps/prod/a.cue", "apps/prod/logo.png", "docs/a"];
        assert_eq!(listed(&tree), kept);
        assert_eq!(tree.left_out().count(), 0);
    }

    #[test]
    fn without_rules_the_defaults_hold_and_what_they_leave_out_is_known() {
        let tree = read(Tree::of(&FILES.map(|name| (name, ""))).path(), "# None.").unwrap();
        assert_eq!(listed(&tree).len(), FILES.len() - 1);
        assert!(tree.left_out().eq([Path::new("apps/prod/logo.png")]));
    }
}
