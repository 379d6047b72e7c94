//! A file that we come back to, in a program that may have more libraries than we have descriptors.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::resource::{Resource, getrlimit};

use crate::target::real_path;

static OPEN: AtomicU64 = AtomicU64::new(0);

pub(crate) enum HeldFile {
    /// This also outlasts the file's name.
    Open(Arc<File>),
    Named {
        path: PathBuf,
        identity: (u64, u64),
    },
}

impl HeldFile {
    /// Past an eighth of our descriptors, a file is kept open only if no name of ours leads to it.
    pub fn new(file: File) -> Self {
        let has_room =
            OPEN.load(Ordering::Relaxed) < getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft / 8);
        let named = || {
            let (path, ours) = (real_path(&file)?, identity(&file.metadata().ok()?));
            (identity(&fs::metadata(&path).ok()?) == ours).then_some(Self::Named { path, identity: ours })
        };
        (!has_room).then(named).flatten().unwrap_or_else(|| {
            OPEN.fetch_add(1, Ordering::Relaxed);
            Self::Open(file.into())
        })
    }

    /// None if another file has taken its name.
    pub fn open(&self) -> Option<Arc<File>> {
        match self {
            Self::Open(file) => Some(Arc::clone(file)),
            Self::Named { path, identity: ours } => {
                let file = open(path)?;
                (identity(&file.metadata().ok()?) == *ours).then(|| file.into())
            }
        }
    }
}

impl Drop for HeldFile {
    fn drop(&mut self) {
        if let Self::Open(_) = self {
            OPEN.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

fn identity(file: &fs::Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

/// Only a regular file is read, since anyone can put a pipe in /tmp.
pub(crate) fn open(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok())?
}
