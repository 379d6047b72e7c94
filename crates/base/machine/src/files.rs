//! Reads the small files of /proc and /sys.

use std::fs;
use std::path::Path;

/// Sorted, and empty if the folder cannot be read.
pub fn entry_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

pub fn host_name() -> String {
    read_trimmed("/proc/sys/kernel/hostname".as_ref()).unwrap_or_default()
}

pub fn read_trimmed(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// Parses a file of /proc in which a name, of a thread or a socket, may have bytes that are not UTF-8.
pub fn read_proc<T: procfs::FromRead>(path: impl AsRef<Path>) -> Option<T> {
    T::from_read(String::from_utf8_lossy(&fs::read(path).ok()?).as_bytes()).ok()
}
