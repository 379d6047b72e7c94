//! Reaches a watched process's files and memory through its /proc entry, so containers work.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use stallscope_perfdata::Map;

pub(crate) const VDSO: &str = "[vdso]";

/// JIT compilers put their code in anonymous memory or in a memfd.
pub(crate) fn is_generated(map: &Map) -> bool {
    let anonymous = ["//anon", "/memfd:", "/dev/zero", "/anon_hugepage"].iter().any(|name| map.path.starts_with(name));
    anonymous || !(map.path.starts_with('/') || map.path == VDSO)
}

/// Opens the very file that is mapped, never one that has since taken its name.
pub(crate) fn open(map: &Map, pid: u32, watching_since: SystemTime) -> Option<File> {
    let in_its_root = format!("/proc/{pid}/root{}", map.path);
    let by_address = format!("/proc/{pid}/map_files/{:x}-{:x}", map.start, map.end);
    let by_inode = [&in_its_root, &map.path, &format!("/proc/{pid}/exe"), &by_address].into_iter().find_map(|path| {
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
    let image = read_memory(pid, map.start, (map.end - map.start).min(1 << 20) as usize);
    let mut file = File::from(nix::sys::memfd::memfd_create(c"vdso", nix::sys::memfd::MFdFlags::MFD_CLOEXEC).ok()?);
    file.write_all(&image).ok().map(|()| file)
}

pub(crate) fn own_vdso() -> Option<File> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let (start, end) = maps.lines().find(|line| line.ends_with(VDSO))?.split(' ').next()?.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    copy_of_vdso(std::process::id(), &Map { start, end, ..Map::default() })
}

/// Where the process's own absolute paths begin, for as long as it lives.
pub(crate) fn root_of(pid: u32) -> Option<File> {
    File::open(format!("/proc/{pid}/root/")).ok()
}

/// Where a JIT compiler in the process lists its names, from its root. In a container it has another PID.
pub(crate) fn perf_map_of(pid: u32) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let own = status.lines().find_map(|line| line.strip_prefix("NSpid:")?.split_whitespace().last()?.parse().ok());
    format!("tmp/perf-{}.map", own.unwrap_or(pid))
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
