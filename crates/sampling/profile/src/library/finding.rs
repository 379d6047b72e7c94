//! Finds the very binary that ran, and its debug file.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use stallscope_evidence::Code;

use super::{Entry, Library, Missing, privacy};
use crate::binary::Binary;
use crate::build_ids::{cached, in_perfs_cache, is_same_build};
use crate::held_file::open;
use crate::symbols::debug_file;
use crate::target;

impl Library {
    /// The folders that may stand for the root of the process that mapped it.
    pub(super) fn roots(&self, entry: &Entry) -> Vec<PathBuf> {
        if let Some(live) = &entry.live {
            return live.root.as_deref().map(target::path_of).into_iter().chain(["/".into()]).collect();
        }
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
