//! Ties a recording to the scripts that ran, as a build ID ties it to a binary.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use nix::unistd::geteuid;
use stallscope_evidence::SourceFrame;
use stallscope_runtimes::language_of;

use crate::library::is_readable_by_all;
use crate::target::{path_of, real_path};

pub(crate) type Digests = BTreeMap<Arc<str>, u32>;

const MOST_FILES: usize = 2000;
const LARGEST: u64 = 4 << 20;

pub(crate) fn digest_of(file: &File) -> Option<u32> {
    let mut bytes = Vec::new();
    File::open(path_of(file)).ok()?.take(LARGEST).read_to_end(&mut bytes).ok()?;
    Some(crc32fast::hash(&bytes))
}

pub(crate) fn digests_of<'a>(frames: impl Iterator<Item = &'a SourceFrame>) -> Digests {
    let files = BTreeSet::from_iter(frames.filter_map(|frame| frame.file.as_ref())).into_iter().take(MOST_FILES);
    let open =
        |path: &str| crate::held_file::open(path.as_ref()).filter(|it| !geteuid().is_root() || is_public_script(it));
    files.filter_map(|path| Some((path.clone(), digest_of(&open(path)?)?))).collect()
}

/// A digest lets a file into reports. A program may give its code any file's name, and root may be watching another user's.
fn is_public_script(file: &File) -> bool {
    let mut start = [0; 2];
    let is_script = real_path(file).is_some_and(|path| language_of(&path.to_string_lossy()).is_some())
        || file.read_exact_at(&mut start, 0).is_ok() && start == *b"#!";
    is_script && is_readable_by_all(file)
}
