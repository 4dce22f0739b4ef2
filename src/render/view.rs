//! The files that one build sees: a shared tree, less `exclude`, under the build's own edits.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use globset::{GlobBuilder, GlobMatcher};

use super::Error;
use crate::{api::Spec, source::Tree, text::Size};

const LARGEST_FILE: Size = Size(64 << 20);

/// All paths are relative to the tree, which is how messages name them.
#[derive(Clone)]
pub struct View {
    pub tree: Arc<Tree>,
    pub root: PathBuf,
    pub path: PathBuf,
    exclude: Vec<GlobMatcher>,
    pub edits: BTreeMap<PathBuf, Arc<[u8]>>,
}

impl View {
    pub fn new(tree: Arc<Tree>, spec: &Spec) -> Result<Self, Error> {
        let locate = |field: &'static str, base: &Path, text: &str| {
            let problem = |problem| Error::Location { field, text: text.to_owned(), problem };
            let directory = join(base, text).filter(|directory| directory.starts_with(base));
            let directory = directory.ok_or_else(|| {
                let outer = if base.as_os_str().is_empty() { "the source" } else { "spec.root" };
                problem(format!("leads out of {outer}"))
            })?;
            if tree.has_directory(&directory) {
                return Ok(directory);
            }
            Err(problem(match tree.links().iter().find(|link| directory.starts_with(link)) {
                Some(link) => format!(
                    "goes through {}, a symlink, and artifacts leave those out",
                    link.display()
                ),
                None => format!(
                    "is not a directory of the source (looked for {}); note that Flux leaves symlinks out of artifacts",
                    directory.display()
                ),
            }))
        };
        let root = locate("root", Path::new(""), &spec.root)?;
        let path = locate("path", &root, &spec.path)?;
        let exclude = spec.exclude.iter().map(|text| glob("spec.exclude", &root, text));
        let exclude = exclude.collect::<Result<_, _>>()?;
        Ok(Self { tree, root, path, exclude, edits: BTreeMap::new() })
    }

    /// The files at any depth below a directory.
    pub fn below(&self, directory: &Path) -> impl Iterator<Item = &PathBuf> + use<'_> {
        self.tree.files(directory).iter().filter(|file| !self.is_excluded(file))
    }

    /// The files of a directory itself.
    pub fn within(&self, directory: &Path) -> Vec<&PathBuf> {
        let (mut rest, mut files) = (self.tree.files(directory), Vec::new());
        while let Some(file) = rest.first() {
            // A subdirectory is passed in one step, so that a large tree costs little.
            let child =
                file.ancestors().find(|child| child.parent() == Some(directory)).unwrap_or(file);
            if child == file && file != directory && !self.is_excluded(file) {
                files.push(file);
            }
            rest = &rest[rest.partition_point(|next| next.starts_with(child))..];
        }
        files
    }

    pub fn has(&self, file: &Path) -> bool {
        self.tree.files(file).first().is_some_and(|first| first == file) && !self.is_excluded(file)
    }

    pub fn excludes_any(&self) -> bool {
        !self.exclude.is_empty()
    }

    pub fn read(&self, file: &Path) -> Result<Arc<[u8]>, Error> {
        if let Some(edited) = self.edits.get(file) {
            return Ok(Arc::clone(edited));
        }
        let path = self.tree.path().join(file);
        if path.metadata()?.len() > LARGEST_FILE.0 {
            return Err(Error::Invalid(format!(
                "{} is larger than {LARGEST_FILE}; split it",
                file.display()
            )));
        }
        Ok(std::fs::read(path)?.into())
    }

    pub fn text(&self, file: &Path) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.read(file)?).into_owned())
    }

    pub fn write(&mut self, file: PathBuf, content: impl Into<Vec<u8>>) {
        self.edits.insert(file, content.into().into());
    }

    fn is_excluded(&self, file: &Path) -> bool {
        self.exclude.iter().any(|glob| file.ancestors().any(|path| glob.is_match(path)))
    }
}

/// Joins without looking at the disk. A leading slash means `base`. `None` is above the tree.
pub fn join(base: &Path, relative: &str) -> Option<PathBuf> {
    let mut path = base.to_owned();
    for part in Path::new(relative).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir if !path.pop() => return None,
            _ => {}
        }
    }
    Some(path)
}

/// A matcher for paths of the tree, from a glob that is relative to `base`.
pub fn glob(field: &str, base: &Path, text: &str) -> Result<GlobMatcher, Error> {
    let invalid =
        |problem: &dyn std::fmt::Display| Error::Invalid(format!("{field} {text:?}: {problem}"));
    let escaped = globset::escape(&base.to_string_lossy());
    let pattern =
        join(Path::new(&escaped), text).ok_or_else(|| invalid(&"leads out of the source"))?;
    let glob = GlobBuilder::new(&pattern.to_string_lossy()).literal_separator(true).build();
    Ok(glob.map_err(|error| invalid(error.kind()))?.compile_matcher())
}

pub fn file_name(file: &Path) -> &str {
    file.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn extension(file: &Path) -> String {
    file_name(file)
        .rsplit_once('.')
        .map(|(_, extension)| extension.to_lowercase())
        .unwrap_or_default()
}

/// A directory as messages name it.
pub fn show(directory: &Path) -> String {
    format!("./{}", directory.display())
}
