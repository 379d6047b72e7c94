//! Tells builds apart by their IDs, and finds the copies that are kept of them.

use std::fs::File;
use std::path::PathBuf;

use object::{Object, ReadCache};

use crate::binary::Elf;

/// Our own copy of a build's `executable` or `debuginfo`, or one of its sources.
pub(crate) fn cached(build_id: &[u8], name: &str) -> Option<PathBuf> {
    let file = format!("build-id/{}/{name}", hex::encode(build_id));
    xdg::BaseDirectories::with_prefix("stallscope").get_cache_file(file).filter(|_| !build_id.is_empty())
}

/// Where perf and `perf archive` keep what they know of a build.
pub(crate) fn in_perfs_cache(build_id: &[u8]) -> Option<PathBuf> {
    let (folder, name) = build_id.split_first()?;
    Some(std::env::home_dir()?.join(format!(".debug/.build-id/{folder:02x}/{}", hex::encode(name))))
}

/// An older perf pads a shorter ID with zeros, and every perf cuts a longer one to 20 bytes.
pub(crate) fn is_same_build(recorded: &[u8], found: &[u8]) -> bool {
    let found = &found[..found.len().min(recorded.len().max(20))];
    !found.is_empty() && recorded.strip_prefix(found).is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
}

pub(crate) fn has_build_id(file: &File, build_id: &[u8]) -> bool {
    Elf::parse(&ReadCache::new(file))
        .is_ok_and(|elf| elf.build_id().ok().flatten().is_some_and(|it| is_same_build(build_id, it)))
}

#[cfg(test)]
mod tests {
    use super::is_same_build;

    #[test]
    fn only_padding_and_cutting_are_forgiven() {
        let padded = [[7; 16].as_slice(), &[0; 4]].concat();
        assert!(is_same_build(&padded, &[7; 16]) && is_same_build(&[7; 20], &[7; 32]));
        assert!(!is_same_build(&[7; 20], &[7; 16]) && !is_same_build(&[7; 16], &[7; 20]));
        assert!(!is_same_build(&[0; 20], &[]) && !is_same_build(&[], &[7; 20]));
    }
}
