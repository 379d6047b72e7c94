//! A name that one run holds while it records into it.
//!
//! A recording grows throughout a run, so it cannot be put in place at the end as a report is. The earlier one makes way
//! only when the new one has its header and the command has started.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::TempPath;

use super::paths::identity;
use super::{Destination, PRIVATE, Place, draft_for, restrict};

pub struct Claim {
    /// Where the recording is to be found.
    pub path: PathBuf,
    /// Where the earlier recording went.
    pub old: Option<PathBuf>,
    file: File,
    /// Set while the name is still the earlier recording's.
    draft: Option<TempPath>,
    /// The earlier recording, for its lock, and the one before, since freeing that would compete with the program.
    _held: Vec<File>,
    /// Whether the file is ours, and has yet to become a recording.
    is_placeholder: bool,
}

impl Claim {
    /// None if another run is recording into it.
    pub fn of(name: &Path) -> Result<Option<Self>> {
        Destination::check(name, PRIVATE)?;
        let failed = || format!("cannot write {}", name.display());
        match Place::of(name).with_context(failed)? {
            Place::File(path) => Self::of_plain(path).with_context(failed),
            Place::Stream if name == "/dev/null" => Ok(Some(Self::new(name.into(), File::create(name)?))),
            // As in `-o /dev/stdout >perf.data`.
            Place::Open(file) if file.metadata().is_ok_and(|it| it.is_file() && it.len() == 0) => {
                Self::of_plain(name.canonicalize()?).with_context(failed)
            }
            _ => bail!("{}: a recording needs a plain file of its own", failed()),
        }
    }

    fn new(path: PathBuf, file: File) -> Self {
        Self { path, old: None, file, draft: None, _held: Vec::new(), is_placeholder: false }
    }

    fn of_plain(path: PathBuf) -> io::Result<Option<Self>> {
        let is_new = !path.exists();
        let named = File::options().write(true).create(true).truncate(false).mode(PRIVATE).open(&path)?;
        // Where the file system has no locks, runs cannot see each other.
        if matches!(named.try_lock(), Err(TryLockError::WouldBlock)) || !is_named(&named, &path) {
            return Ok(None);
        }
        if named.metadata()?.len() == 0 {
            restrict(&named, PRIVATE)?;
            let mut claim = Self::new(path, named);
            claim.is_placeholder = is_new;
            return Ok(Some(claim));
        }
        let (file, draft) = draft_for(&path, PRIVATE)?.into_parts();
        let _ = file.try_lock();
        let mut claim = Self::new(path, file);
        (claim.draft, claim._held) = (Some(draft), vec![named]);
        Ok(Some(claim))
    }

    pub fn file(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Gives the recording its name. If that cannot be had, it gets one beside it.
    pub fn take_name(&mut self) {
        self.is_placeholder = false;
        let Some(draft) = self.draft.take() else { return };
        let old = self.path.with_added_extension("old");
        self._held.extend(old.is_file().then(|| File::open(&old).ok()).flatten());
        // Renaming over a file makes ext4 write the other one out first.
        let _ = fs::remove_file(&old);
        // With a link, the name is never free for another run to take.
        self.old = fs::hard_link(&self.path, &old).or_else(|_| fs::rename(&self.path, &old)).ok().map(|()| old);
        let refused = if self.old.is_some() { draft.persist(&self.path).err().map(|it| it.path) } else { Some(draft) };
        if let Some(draft) = refused {
            self.path.add_extension(std::process::id().to_string());
            let _ = draft.persist(&self.path);
        }
    }

    /// False if something has removed or replaced the recording.
    pub fn is_in_place(&self) -> bool {
        is_named(&self.file, &self.path)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.is_placeholder && self.is_in_place() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn is_named(file: &File, path: &Path) -> bool {
    file.metadata().map(identity).is_ok_and(|ours| fs::metadata(path).map(identity).is_ok_and(|named| named == ours))
}
