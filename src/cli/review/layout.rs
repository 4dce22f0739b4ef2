//! Says where a review finds its instances, and which folder stands for each source.

use std::path::{Path, PathBuf};

use super::clusters::{ClusterFolders, ClusterName};
use crate::{
    api::SourceKind,
    cli::{
        Error, Result,
        args::{BuildArgs, RepositoryArgs},
    },
    object::ObjectId,
    text::short_list,
};

#[derive(Clone)]
pub struct Layout {
    pub directory: PathBuf,
    /// Whether every instance is reviewed, and not just one.
    pub is_all: bool,
    /// If `-f` is given, instances are taken only from there.
    pub files: Option<Vec<PathBuf>>,
    pub sources: Vec<Source>,
    pub(super) clusters: ClusterFolders,
}

/// One `--source` flag.
#[derive(Clone)]
pub struct Source {
    pub kind: String,
    namespace: Option<String>,
    pub name: String,
    pub directory: Option<PathBuf>,
}

impl Layout {
    pub fn new(directory: &Path, args: &RepositoryArgs, build_args: &BuildArgs) -> Result<Self> {
        let sources = args.source.iter().map(|flag| Source::parse(flag));
        let sources: Vec<_> = sources.collect::<Result<_>>()?;
        for folder in sources.iter().filter_map(|it| it.directory.as_deref()).chain([directory]) {
            folder
                .read_dir()
                .map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
        }
        Ok(Self {
            directory: directory.to_owned(),
            is_all: args.all,
            files: Some(build_args.file.clone()).filter(|files| !files.is_empty()),
            sources,
            clusters: ClusterFolders::new(&args.clusters)?,
        })
    }

    /// Returns the folder that stands for the source, or else says how to name one.
    pub fn folder_of(&self, id: &ObjectId) -> std::result::Result<&Path, String> {
        let flags = self.sources.iter().filter(|source| source.names(id));
        let folder = match flags.max_by_key(|source| source.namespace.is_some()) {
            Some(source) => source.directory.as_deref(),
            None if self.is_all && id.kind.kind != SourceKind::GitRepository.as_ref() => None,
            None => Some(&*self.directory),
        };
        let ObjectId { kind, name, .. } = id;
        folder.ok_or_else(|| {
            format!("{id} is not here; give it with --source {}/{name}=DIR", kind.kind)
        })
    }

    pub fn has_flag_for(&self, id: &ObjectId) -> bool {
        self.sources.iter().any(|source| source.names(id))
    }

    pub fn holds_no_instance(&self) -> Error {
        let searched = self.files.as_deref().unwrap_or(std::slice::from_ref(&self.directory));
        let searched = short_list(searched.iter().map(|path| path.display()));
        let cure = "name the top of the repository, or with -f the files that hold them";
        format!("found no CueInstance in the YAML and JSON of {searched}; {cure}").into()
    }

    /// Returns the cluster of a file, which is named as the user would.
    pub fn cluster_of(&self, file: &Path) -> ClusterName {
        let (Ok(top), Ok(whole), true) =
            (self.directory.canonicalize(), file.canonicalize(), self.is_all)
        else {
            return ClusterName::default();
        };
        match whole.strip_prefix(&top) {
            Ok(inside) => self.clusters.of(inside, |path| top.join(path).exists()),
            Err(_) => self.clusters.of(file, |path| path.exists()),
        }
    }
}

impl Source {
    fn parse(flag: &str) -> Result<Self> {
        let malformed = || {
            format!(
                "--source {flag:?}: write KIND/NAME=DIR or KIND/NAMESPACE/NAME=DIR, where KIND is \
                 GitRepository, OCIRepository, Bucket or ExternalArtifact"
            )
        };
        let (source, directory) = flag.split_once('=').ok_or_else(malformed)?;
        let (kind, namespace, name) = match source.split('/').collect::<Vec<_>>()[..] {
            [kind, name] => (kind, None, name),
            [kind, namespace, name] => (kind, Some(namespace.to_owned()), name),
            _ => return Err(malformed().into()),
        };
        serde_json::from_value::<SourceKind>(kind.into()).map_err(|_| malformed())?;
        let directory = (!directory.is_empty()).then(|| directory.into());
        Ok(Self { kind: kind.to_owned(), namespace, name: name.to_owned(), directory })
    }

    fn names(&self, id: &ObjectId) -> bool {
        self.kind == id.kind.kind
            && self.name == id.name
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == id.namespace)
    }
}
