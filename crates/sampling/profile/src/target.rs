//! Reaches a watched process's files and memory through its /proc entry, so containers work.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use stallscope_perf_data::{Map, bytes_of_path};

pub(crate) const VDSO: &str = "[vdso]";

/// JIT compilers put their code in anonymous memory or in a memfd.
pub(crate) fn is_generated(map: &Map) -> bool {
    let anonymous = ["//anon", "/memfd:", "/dev/zero", "/anon_hugepage"].iter().any(|name| map.path.starts_with(name));
    anonymous || !(map.path.starts_with('/') || map.path == VDSO)
}

/// Opens the very file that is mapped, never one that has since taken its name.
pub(crate) fn open(map: &Map, pid: u32, watching_since: SystemTime) -> Option<File> {
    let in_its_root = path_from_text(&format!("/proc/{pid}/root{}", map.path));
    let by_address = format!("/proc/{pid}/map_files/{:x}-{:x}", map.start, map.end);
    let places = [in_its_root.clone(), path_from_text(&map.path), format!("/proc/{pid}/exe").into(), by_address.into()];
    let by_inode = places.iter().find_map(|path| {
        let is_it = fs::metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.ino() == map.inode);
        is_it.then(|| File::open(path).ok())?
    });
    // Stacked file systems can show another inode number than the mapping has.
    by_inode.or_else(|| {
        let metadata = fs::metadata(&in_its_root).ok()?;
        let since = watching_since.duration_since(UNIX_EPOCH).ok()?.as_secs();
        (metadata.is_file() && (metadata.ctime() as u64) < since).then(|| File::open(&in_its_root).ok())?
    })
}

/// The vDSO is an ELF image with no file behind it.
pub(crate) fn copy_of_vdso(pid: u32, map: &Map) -> Option<File> {
    file_in_memory(&read_memory(pid, map.start, (map.end - map.start).min(1 << 20) as usize))
}

pub(crate) fn file_in_memory(bytes: &[u8]) -> Option<File> {
    let mut file = File::from(nix::sys::memfd::memfd_create(c"image", nix::sys::memfd::MFdFlags::MFD_CLOEXEC).ok()?);
    file.write_all(bytes).ok().map(|()| file)
}

pub(crate) fn own_vdso() -> Option<File> {
    let maps = String::from_utf8_lossy(&fs::read("/proc/self/maps").ok()?).into_owned();
    let (start, end) = maps.lines().find(|line| line.ends_with(VDSO))?.split(' ').next()?.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    copy_of_vdso(std::process::id(), &Map { start, end, ..Map::default() })
}

/// The folders at which processes' own absolute paths begin. Each is opened once, and outlasts its processes.
#[derive(Default)]
pub(crate) struct Roots(HashMap<(PathBuf, u64), Arc<File>>);

impl Roots {
    pub fn of(&mut self, pid: u32) -> Option<Arc<File>> {
        /// Each takes a descriptor.
        const MOST: usize = 64;
        let root = format!("/proc/{pid}/root/");
        let key = (fs::read_link(format!("/proc/{pid}/ns/mnt")).unwrap_or_default(), fs::metadata(&root).ok()?.ino());
        if !self.0.contains_key(&key) && self.0.len() < MOST {
            self.0.insert(key.clone(), File::open(root).ok()?.into());
        }
        self.0.get(&key).cloned()
    }
}

pub(crate) fn path_from_text(text: &str) -> PathBuf {
    OsString::from_vec(bytes_of_path(text)).into()
}

/// Where an open file lies, with every link followed.
pub(crate) fn real_path(file: &File) -> Option<PathBuf> {
    fs::read_link(path_of(file)).ok()
}

/// A path by which this process can reopen a file it holds, even a deleted one.
pub(crate) fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

/// A process's memory, which is empty without the right to trace it.
pub struct Memory(Option<File>);

impl Memory {
    pub fn of(pid: u32) -> Self {
        Self(File::open(format!("/proc/{pid}/mem")).ok())
    }

    /// Returns fewer than `length` bytes where the mapping ends.
    pub fn read(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read = self.0.as_ref().and_then(|memory| memory.read_at(&mut bytes, address).ok());
        bytes.truncate(read.unwrap_or(0));
        bytes
    }
}

pub fn read_memory(pid: u32, address: u64, length: usize) -> Vec<u8> {
    Memory::of(pid).read(address, length)
}

/// A process that is on its way out has no executable any more. Another user's has one that we may not see.
pub fn is_alive(pid: u32) -> bool {
    !fs::read_link(format!("/proc/{pid}/exe")).is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}
