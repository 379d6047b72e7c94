//! Tells whether two paths lead to one file, and finds the folder of a path.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub(super) fn identity(file: fs::Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref())
}
