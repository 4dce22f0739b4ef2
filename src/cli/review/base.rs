//! Checks a Git ref out into the scratch directory. Git gets an index of its own for that, so nothing
//! in the user's repository is written.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::process::Command;

use super::Layout;
use crate::cli::{Result, args::BuildArgs};

/// With any of these on, Git would write beside the real index, leave files out, or run a hook.
const SETTINGS: [&str; 4] = [
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
];
const SUBMODULE_MODE: &[u8] = b"160000 ";

pub struct Base {
    /// The top of the user's working tree.
    top: PathBuf,
    checkout: PathBuf,
}

impl Base {
    /// `directory` lies anywhere in the repository.
    pub async fn check_out(directory: &Path, reference: &str, scratch: &Path) -> Result<Self> {
        let top = git(directory, None, ["rev-parse", "--show-toplevel"]).await;
        let top = top.map_err(|error| format!("--base needs a Git repository: {}", error.0))?;
        let top =
            Path::new(OsStr::from_bytes(top.strip_suffix(b"\n").unwrap_or(&top))).canonicalize()?;
        let commit = format!("{reference}^{{commit}}");
        let commit =
            git(&top, None, ["rev-parse", "--verify", "--quiet", "--end-of-options", &commit])
                .await;
        let commit = commit.map_err(|_| {
            format!("--base {reference:?} is no commit of this repository; a shallow clone must fetch it first")
        })?;
        let checkout = scratch.join("base");
        let mut pending =
            vec![(PathBuf::new(), String::from_utf8_lossy(&commit).trim().to_owned())];
        while let Some((path, commit)) = pending.pop() {
            let index = scratch.join("base-index");
            let submodules = export(&top.join(&path), &commit, &index, &checkout.join(&path)).await;
            let submodules = submodules.map_err(|error| {
                format!(
                    "cannot check out {commit} of {}; fetch it first: {}",
                    top.join(&path).display(),
                    error.0
                )
            })?;
            let submodules =
                submodules.into_iter().map(|(inner, commit)| (path.join(inner), commit));
            // One that is not checked out is empty on both sides.
            pending.extend(submodules.filter(|(path, _)| top.join(path).join(".git").exists()));
        }
        Ok(Self { top, checkout })
    }

    /// Returns the layout and the flags with each path of the repository as it was at the ref.
    pub fn map(&self, layout: &Layout, args: &BuildArgs) -> Result<(Layout, BuildArgs)> {
        let (mut layout, mut args) = (layout.clone(), args.clone());
        layout.directory = self.path(&layout.directory);
        std::fs::create_dir_all(&layout.directory)?;
        if let Some(files) = &mut layout.files {
            *files = files
                .iter()
                .map(|it| self.path(it))
                .filter(|it| it.exists() || it == "-")
                .collect();
        }
        // What Git does not track, such as another checkout or a decrypted Secret, serves both sides.
        let sources = layout.sources.iter_mut().filter_map(|source| source.directory.as_mut());
        for path in sources.chain(&mut args.data).chain(&mut args.values) {
            *path = Some(self.path(path)).filter(|old| old.exists()).unwrap_or(path.clone());
        }
        Ok((layout, args))
    }

    fn path(&self, path: &Path) -> PathBuf {
        let whole = path.canonicalize().unwrap_or_default();
        whole.strip_prefix(&self.top).map_or_else(|_| path.to_owned(), |it| self.checkout.join(it))
    }
}

/// Writes the files of a commit to `destination`. Returns the path and commit of each submodule.
async fn export(
    repository: &Path,
    commit: &str,
    index: &Path,
    destination: &Path,
) -> Result<Vec<(PathBuf, String)>> {
    std::fs::create_dir_all(destination)?;
    git(repository, Some(index), ["read-tree", "--no-recurse-submodules", commit]).await?;
    let mut prefix = OsString::from("--prefix=");
    prefix.extend([destination.as_os_str(), "/".as_ref()]);
    git(repository, Some(index), ["checkout-index".into(), "--all".into(), prefix]).await?;
    let entries = git(repository, Some(index), ["ls-files", "--stage", "-z"]).await?;
    let submodules = entries.split(|byte| *byte == 0).filter_map(|entry| {
        let mut parts = entry.strip_prefix(SUBMODULE_MODE)?.splitn(2, |byte| *byte == b'\t');
        let (commit, _) = str::from_utf8(parts.next()?).ok()?.split_once(' ')?;
        Some((PathBuf::from(OsStr::from_bytes(parts.next()?)), commit.to_owned()))
    });
    Ok(submodules.collect())
}

async fn git<const N: usize>(
    directory: &Path,
    index: Option<&Path>,
    arguments: [impl AsRef<OsStr>; N],
) -> Result<Vec<u8>> {
    let mut command = Command::new("git");
    command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(arguments);
    // In a hook these are set, and would make Git take a submodule for its parent.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    command.envs(index.map(|index| ("GIT_INDEX_FILE", index)));
    let output =
        command.current_dir(directory).stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.map_err(|error| format!("cannot run git: {error}"))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(String::from_utf8_lossy(&output.stderr).trim().into())
    }
}
