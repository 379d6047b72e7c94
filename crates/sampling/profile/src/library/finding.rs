//! Finds the very binary that ran, and its debug file.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use object::{Object, ReadCache};
use stallscope_evidence::Code;

use super::{Entry, Library, privacy};
use crate::binary::{Binary, Elf};
use crate::symbols::debug_file;
use crate::symbols::lists::open;
use crate::target;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Missing {
    Absent,
    /// A file of that name is there, but has another build ID.
    OtherBuild,
    /// The recording has no build ID for it, and the file of that name may well be another.
    Unproven,
}

/// Our own copy of a build's `executable` or `debuginfo`, or one of its sources.
pub(super) fn cached(build_id: &[u8], name: &str) -> Option<PathBuf> {
    let file = format!("build-id/{}/{name}", hex::encode(build_id));
    xdg::BaseDirectories::with_prefix("stallscope").get_cache_file(file).filter(|_| !build_id.is_empty())
}

/// Where perf and `perf archive` keep what they know of a build.
pub(super) fn in_perfs_cache(build_id: &[u8]) -> Option<PathBuf> {
    let (folder, name) = build_id.split_first()?;
    Some(std::env::home_dir()?.join(format!(".debug/.build-id/{folder:02x}/{}", hex::encode(name))))
}

/// An older perf pads a shorter ID with zeros, and every perf cuts a longer one to 20 bytes.
pub(super) fn is_same_build(recorded: &[u8], found: &[u8]) -> bool {
    let found = &found[..found.len().min(recorded.len().max(20))];
    !found.is_empty() && recorded.strip_prefix(found).is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
}

pub(crate) fn has_build_id(file: &File, build_id: &[u8]) -> bool {
    Elf::parse(&ReadCache::new(file))
        .is_ok_and(|elf| elf.build_id().ok().flatten().is_some_and(|it| is_same_build(build_id, it)))
}

impl Library {
    /// The folders that may stand for the root of the process that mapped it.
    pub(super) fn roots(&self, entry: &Entry) -> Vec<PathBuf> {
        let of_process = (!self.provenance.is_other_host).then(|| format!("/proc/{}/root", entry.pid).into());
        self.search.symfs.iter().cloned().chain(["/".into()]).chain(of_process).collect()
    }

    pub(super) fn find_binary(&self, entry: &Entry) -> Result<Binary, Missing> {
        let (path, build_id) = (target::path_from_text(&entry.module.path), &entry.module.build_id);
        let symfs = self.search.symfs.as_ref();
        let in_folder = symfs.zip(path.file_name()).map(|(folder, name)| folder.join(name));
        let in_roots = self.roots(entry).into_iter().filter_map(|root| Some(root.join(path.strip_prefix("/").ok()?)));
        let mut missing = Missing::Absent;
        for candidate in in_roots.chain(in_folder) {
            let Some(binary) = open(&candidate).and_then(Binary::parse) else { continue };
            let is_given = symfs.is_some_and(|folder| candidate.starts_with(folder));
            match build_id.is_empty() {
                false if is_same_build(build_id, &binary.build_id) => return Ok(binary),
                true if (is_given || self.is_unchanged(entry, &binary)) && self.may_use_unproven(entry, &binary) => {
                    return Ok(binary);
                }
                false => missing = Missing::OtherBuild,
                true => missing = Missing::Unproven,
            }
        }
        let is_it = |file: File| Binary::parse(file).filter(|binary| is_same_build(build_id, &binary.build_id));
        if entry.module.path == target::VDSO {
            let ours = target::own_vdso().and_then(Binary::parse).filter(|binary| {
                is_same_build(build_id, &binary.build_id) || build_id.is_empty() && self.is_running_kernel()
            });
            return ours.or_else(|| is_it(open(&in_perfs_cache(build_id)?.join("vdso"))?)).ok_or(missing);
        }
        let perfs = in_perfs_cache(build_id).into_iter().flat_map(|folder| [folder.join("elf"), folder]);
        let by_id = debug_file::path_by_id(build_id);
        let debug_files = self.roots(entry).into_iter().filter_map(|root| Some(root.join(by_id.as_ref()?)));
        let mut kept = cached(build_id, "executable").into_iter().chain(perfs);
        kept.find_map(|path| is_it(open(&path)?))
            .or_else(|| is_it(self.servers.fetch(build_id, "executable", |file| is_it(file).is_some())?))
            .or_else(|| debug_files.into_iter().find_map(|path| is_it(open(&path)?)))
            .or_else(|| is_it(self.servers.debug_file(build_id)?))
            .ok_or(missing)
    }

    fn is_unchanged(&self, entry: &Entry, binary: &Binary) -> bool {
        let is_older = self.provenance.written.is_none_or(|written| binary.modified() <= written);
        let is_same_inode = entry.inode == 0 || binary.inode == entry.inode;
        !self.provenance.is_other_host && is_older && is_same_inode
    }

    /// Anyone can write a private binary's path into a recording. Its inode or its code, they cannot know.
    fn may_use_unproven(&self, entry: &Entry, binary: &Binary) -> bool {
        let is_known = |(&start, code): (&u64, &Code)| {
            binary.code(start..start.saturating_add(code.0.len() as u64)).as_ref() == Some(&code.0)
        };
        let is_open = |file: Arc<File>| {
            privacy::is_readable_by_all(&file) || privacy::is_within(&file, self.search.symfs.as_deref())
        };
        binary.file.open().is_some_and(is_open)
            || entry.inode == binary.inode
            || entry.module.code.iter().filter(|(_, code)| code.0.len() >= 32).any(is_known)
    }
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
