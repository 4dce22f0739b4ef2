//! Notices when one of the files of a build is saved. It compares their times and sizes by polling,
//! which works the same for every editor and file system.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::args::BuildArgs;
use crate::{runtime::blocking, source};

const POLL: Duration = Duration::from_millis(300);

pub struct SaveWatch {
    /// This is cancelled at the first save after the start.
    pub saved: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

struct Files {
    directory: PathBuf,
    /// Flags name these, and they may be outside the directory.
    named: Vec<PathBuf>,
}

/// A file's time of modification and its size, if it can be read.
type Stamp = Option<(SystemTime, u64)>;

impl SaveWatch {
    pub async fn start(directory: &Path, args: &BuildArgs) -> Self {
        let named = (args.file.iter().chain(&args.build_artifacts))
            .chain(&args.values)
            .chain(&args.values_from_terraform)
            .chain(&args.data);
        let files =
            Arc::new(Files { directory: directory.into(), named: named.cloned().collect() });
        let stamps = move || {
            let files = Arc::clone(&files);
            blocking(move || files.stamps())
        };
        let before = stamps().await;
        let saved = CancellationToken::new();
        let signal = saved.clone();
        let task = tokio::spawn(async move {
            while stamps().await == before {
                tokio::time::sleep(POLL).await;
            }
            signal.cancel();
        });
        Self { saved, _task: AbortOnDropHandle::new(task) }
    }
}

impl Files {
    fn stamps(&self) -> Vec<(PathBuf, Stamp)> {
        let (folders, mut files): (Vec<_>, Vec<_>) =
            self.named.iter().cloned().partition(|path| path.is_dir());
        for tree in folders
            .iter()
            .chain([&self.directory])
            .flat_map(|folder| source::local::read(folder, ""))
        {
            files.extend(tree.files(Path::new("")).iter().map(|file| tree.path().join(file)));
        }
        // Our own output may be redirected into the tree, and must not count as a save.
        files.retain(|file| {
            file.extension().is_none_or(|ending| ending != "log" && ending != "out")
        });
        files.iter().map(|file| (file.clone(), stamp(file))).collect()
    }
}

fn stamp(file: &Path) -> Stamp {
    let metadata = file.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}
