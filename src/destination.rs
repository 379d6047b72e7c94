//! A file that is checked before a run, and written once that is over.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nix::unistd::{AccessFlags, access};
use tempfile::NamedTempFile;

pub struct Destination {
    pub path: PathBuf,
    /// The most permissions that it may have.
    mode: u32,
}

impl Destination {
    /// Fails now, not after an hour's run, if the file cannot be written. Changes nothing.
    pub fn check(path: &Path, mode: u32) -> Result<Self> {
        let destination = Self { path: path.to_owned(), mode };
        if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            bail!("cannot write {}: it is a directory; give a file's name", path.display());
        }
        let outcome = match fs::metadata(path) {
            Ok(_) => access(path, AccessFlags::W_OK).map_err(io::Error::from),
            Err(error) if error.kind() == io::ErrorKind::NotFound => destination.draft().map(drop),
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            let why = if error.kind() == io::ErrorKind::NotFound {
                "its folder does not exist".into()
            } else {
                error.kind().to_string()
            };
            bail!("cannot write {}: {why}; choose another place", path.display());
        }
        Ok(destination)
    }

    pub fn is_same_file_as(&self, other: &Path) -> bool {
        let identity =
            |path: &Path| fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()));
        match identity(&self.path) {
            Some(ours) => identity(other) == Some(ours),
            None => !self.path.exists() && std::path::absolute(&self.path).ok() == std::path::absolute(other).ok(),
        }
    }

    pub fn is_replaced_whole(&self) -> bool {
        fs::symlink_metadata(&self.path).ok().is_none_or(|file| file.is_file())
    }

    /// A plain file is replaced whole or not at all. Links, devices and pipes are written through.
    pub fn write(&self, content: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
        let fill = |file: &File| {
            let mut out = BufWriter::new(file);
            content(&mut out).and_then(|()| out.flush())
        };
        let existing = fs::symlink_metadata(&self.path).ok();
        let outcome = match self.is_replaced_whole().then(|| self.draft()) {
            Some(Ok(draft)) => existing
                .map_or(Ok(()), |file| draft.as_file().set_permissions(Permissions::from_mode(file.mode() & self.mode)))
                .and_then(|()| fill(draft.as_file()))
                .and_then(|()| Ok(draft.persist(&self.path).map(drop)?)),
            // Only a file in a folder that is not ours to write has no other way.
            Some(Err(error)) if error.kind() != io::ErrorKind::PermissionDenied => Err(error),
            _ => File::options()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(self.mode)
                .open(&self.path)
                .and_then(|file| fill(&file)),
        };
        outcome.with_context(|| format!("cannot write {}; make room, or choose another place", self.path.display()))
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
        tempfile::Builder::new()
            .prefix(".stallscope-")
            .permissions(Permissions::from_mode(self.mode))
            .tempfile_in(folder)
    }
}
