//! What the name of an output leads to.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::resource::{Resource, getrlimit};
use stallscope_process::inherited_for_writing;

use super::paths::{folder_of, identity};

pub enum Place {
    /// A descriptor that we were started with. Opening its file again would wipe what the program wrote to it.
    Open(File),
    /// A device or a named pipe.
    Stream,
    /// A plain file, which may not exist yet, by a name that is no link.
    File(PathBuf),
}

impl Place {
    pub fn of(path: &Path) -> io::Result<Self> {
        // This also fails for a loop of links, and for a link that the kernel will not follow for us.
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            other => Some(other?),
        };
        let (mut path, own_descriptors) = (path.to_owned(), Path::new("/proc/self/fd").canonicalize().ok());
        loop {
            let number = path.file_name().and_then(|name| name.to_str()?.parse().ok());
            if let Some(number) =
                number.filter(|_| folder_of(&path).canonicalize().ok().is_some_and(|it| Some(it) == own_descriptors))
            {
                return inherited_for_writing(number).map(Self::Open);
            }
            let Ok(target) = fs::read_link(&path) else { break };
            path = folder_of(&path).join(target);
        }
        let Some(existing) = existing else { return Ok(Self::File(path)) };
        if !existing.is_file() {
            return Ok(Self::Stream);
        }
        let mut streams = [1, 2].into_iter().filter_map(|number| inherited_for_writing(number).ok());
        let is_it = |stream: &File| stream.metadata().is_ok_and(|it| identity(it) == identity(existing.clone()));
        Ok(streams.find(is_it).map_or(Self::File(path), Self::Open))
    }
}

/// Replaces a plain file's content in place. Room is made sure of first, so that a full disk leaves it as it was.
pub fn overwrite(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    if getrlimit(Resource::RLIMIT_FSIZE).is_ok_and(|(most, _)| bytes.len() as u64 > most) {
        return Err(Errno::EFBIG.into());
    }
    if let Err(full @ (Errno::ENOSPC | Errno::EDQUOT)) =
        fallocate(file, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, bytes.len() as _)
    {
        return Err(full.into());
    }
    file.rewind().and_then(|()| file.write_all(bytes)).and_then(|()| file.set_len(bytes.len() as u64))
}
