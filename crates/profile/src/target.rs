//! Reaches a watched process's files and memory through its /proc entry, so containers work.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

/// A mapping as the kernel describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct MapEntry {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub inode: u64,
    pub path: String,
}

impl MapEntry {
    /// JIT compilers put their code in anonymous memory or in a memfd.
    pub(crate) fn is_generated(&self) -> bool {
        let anonymous =
            ["//anon", "/memfd:", "/dev/zero", "/anon_hugepage"].iter().any(|name| self.path.starts_with(name));
        anonymous || !(self.path.starts_with('/') || self.is_vdso())
    }

    pub(crate) fn is_vdso(&self) -> bool {
        self.path == "[vdso]"
    }

    /// Opens the very file that is mapped, never one that has since taken its name.
    pub(crate) fn open(&self, pid: u32, watching_since: SystemTime) -> Option<File> {
        let in_its_root = format!("/proc/{pid}/root{}", self.path);
        let by_address = format!("/proc/{pid}/map_files/{:x}-{:x}", self.start, self.end);
        let by_inode =
            [&in_its_root, &self.path, &format!("/proc/{pid}/exe"), &by_address].into_iter().find_map(|path| {
                let is_it = fs::metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.ino() == self.inode);
                is_it.then(|| File::open(path).ok())?
            });
        // Stacked file systems can show another inode number than the mapping has.
        by_inode.or_else(|| {
            let metadata = fs::metadata(&in_its_root).ok()?;
            let since = watching_since.duration_since(UNIX_EPOCH).ok()?.as_secs();
            (metadata.is_file() && (metadata.ctime() as u64) < since).then(|| File::open(&in_its_root).ok())?
        })
    }
}

/// Where the process's own absolute paths begin, for as long as it lives.
pub(crate) fn root_of(pid: u32) -> Option<File> {
    File::open(format!("/proc/{pid}/root/")).ok()
}

/// A path by which this process can reopen a file it holds, even a deleted one.
pub(crate) fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

/// Up to `length` bytes: fewer where the mapping ends, and none without the right to trace.
pub fn read_memory(pid: u32, address: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let read = File::open(format!("/proc/{pid}/mem")).and_then(|memory| memory.read_at(&mut bytes, address));
    bytes.truncate(read.unwrap_or(0));
    bytes
}
