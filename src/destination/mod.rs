//! A file that is checked before a run, and written once that is over.

mod claim;
mod paths;
mod place;

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nix::unistd::{AccessFlags, access, geteuid};
use paths::identity;
use stallscope_process::{Patient, open_patiently};
use tempfile::NamedTempFile;

pub use claim::Claim;
pub use paths::folder_of;
pub use place::{Place, overwrite};

pub const SHARED: u32 = 0o666;
/// Registers and stacks can hold secrets, so a recording is private, as perf's are.
pub const PRIVATE: u32 = 0o600;

pub struct Destination {
    pub path: PathBuf,
    /// The most permissions that it may have.
    mode: u32,
}

impl Destination {
    /// Fails now, not after an hour's run, if the file cannot be written. Changes nothing.
    pub fn check(path: &Path, mode: u32) -> Result<Self> {
        if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            bail!("cannot write {}: it is a directory; give a file's name", path.display());
        }
        refuse_slip(path, mode)?;
        let outcome = Place::of(path).and_then(|place| match place {
            Place::Open(_) => Ok(()),
            Place::File(file) if !file.exists() => draft_for(&file, mode).map(drop),
            Place::File(_) | Place::Stream => Ok(access(path, AccessFlags::W_OK)?),
        });
        if let Err(error) = outcome {
            let why = match error.kind() {
                io::ErrorKind::NotFound => "its folder does not exist".into(),
                io::ErrorKind::Other => error.to_string(),
                kind => kind.to_string(),
            };
            bail!("cannot write {}: {why}; choose another place", path.display());
        }
        Ok(Self { path: path.to_owned(), mode })
    }

    pub fn is_same_file_as(&self, other: &Path) -> bool {
        let plain = |path: &Path| fs::metadata(path).ok().filter(|file| file.is_file()).map(identity);
        let future = |path: &Path| match Place::of(path) {
            Ok(Place::File(file)) => Some(folder_of(&file).canonicalize().ok()?.join(file.file_name()?)),
            _ => None,
        };
        match plain(&self.path) {
            Some(ours) => plain(other) == Some(ours),
            None => future(&self.path).is_some_and(|ours| future(other) == Some(ours)),
        }
    }

    pub fn is_replaced_whole(&self) -> bool {
        matches!(Place::of(&self.path), Ok(Place::File(_)))
    }

    /// A plain file is replaced whole or not at all. Devices, pipes and our own streams are written through.
    pub fn write(&self, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let written = Place::of(&self.path).and_then(|place| match place {
            Place::Open(file) => restrict(&file, self.mode).and_then(|()| fill(&file, content)),
            Place::Stream => fill(&open_patiently(&self.path)?, content),
            Place::File(path) => self.replace(&path, content),
        });
        let remedy = if written.as_ref().is_err_and(|error| error.raw_os_error().is_none()) {
            ""
        } else {
            "; make room, or choose another place"
        };
        written.with_context(|| format!("cannot write {}{remedy}", self.path.display()))
    }

    fn replace(&self, path: &Path, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        // A file that is mounted on its own, or lies in a folder that is not ours, can only be written in place.
        let in_place = |bytes: &[u8]| {
            let file = File::options().write(true).open(path)?;
            restrict(&file, self.mode).and_then(|()| overwrite(&file, bytes))
        };
        let draft = match draft_for(path, self.mode) {
            Err(error)
                if path.exists()
                    && matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem) =>
            {
                let mut bytes = Vec::new();
                return content(&mut bytes).and_then(|()| in_place(&bytes));
            }
            draft => draft?,
        };
        if let Ok(earlier) = fs::metadata(path) {
            draft.as_file().set_permissions(Permissions::from_mode(earlier.mode() & self.mode))?;
        }
        fill(draft.as_file(), content)?;
        draft.persist(path).map(drop).or_else(|refused| in_place(&fs::read(refused.file.path())?))
    }
}

/// Nobody means to put a report in the place of a recording, or anything of ours in that of a program.
pub fn refuse_slip(path: &Path, mode: u32) -> Result<()> {
    let mut start = [0; 8];
    let _ = path.is_file().then(|| File::open(path).and_then(|mut file| file.read_exact(&mut start)));
    let what = match &start {
        [0x7f, b'E', b'L', b'F', ..] => "a program",
        b"PERFILE2" if mode != PRIVATE => "a recording",
        _ => return Ok(()),
    };
    bail!("that would overwrite {}, which is {what}; give another name, or remove it first", path.display())
}

fn fill(file: &File, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(Patient::new(file));
    let written = content(&mut out).and_then(|()| out.flush());
    // Dropping it would try the write again.
    let _ = out.into_parts();
    written
}

/// Takes other users' rights away from a plain file that is to be private.
fn restrict(file: &File, mode: u32) -> io::Result<()> {
    let status = file.metadata()?;
    match () {
        () if mode != PRIVATE || !status.is_file() => Ok(()),
        () if status.uid() != geteuid().as_raw() && !geteuid().is_root() => {
            Err(io::Error::other("it belongs to another user, so it cannot be made private"))
        }
        () => file.set_permissions(Permissions::from_mode(status.mode() & mode)),
    }
}

fn draft_for(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(".stallscope-")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder_of(path))
}
