//! Ties a recording to the scripts that ran, as a build ID ties it to a binary.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use stallscope_evidence::SourceFrame;

pub(crate) type Digests = BTreeMap<Arc<str>, u32>;

const MOST_FILES: usize = 2000;
const LARGEST: u64 = 4 << 20;

pub(crate) fn digest_of(file: &File) -> Option<u32> {
    let mut bytes = Vec::new();
    File::open(crate::target::path_of(file)).ok()?.take(LARGEST).read_to_end(&mut bytes).ok()?;
    Some(crc32fast::hash(&bytes))
}

pub(crate) fn digests_of<'a>(frames: impl Iterator<Item = &'a SourceFrame>) -> Digests {
    let files = BTreeSet::from_iter(frames.filter_map(|frame| frame.file.as_ref())).into_iter().take(MOST_FILES);
    files
        .filter_map(|path| Some((path.clone(), digest_of(&crate::held_file::open(path.as_ref().as_ref())?)?)))
        .collect()
}
