//! Holds on to what a report will need of running processes, and could not reach once they have ended.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::time::SystemTime;

use stallscope_evidence::{Gap, Module};
use stallscope_perf_data::{BuildId, Map, Mode};

use super::kernel;
use crate::binary::Binary;
use crate::build_ids::{cached, is_same_build};
use crate::held_file::open;
use crate::symbols::lists::copy_perf_map;
use crate::symbols::perf_map::LiveMap;
use crate::target::{self, Roots};

/// Each takes a descriptor.
const MOST_HELD: usize = 256;
const MOST_MAP_BYTES: u64 = 64 << 20;

pub struct Keeper {
    seen: HashSet<(String, Vec<u8>, u64)>,
    /// By path. None where one path stood for several builds.
    build_ids: BTreeMap<String, Option<Vec<u8>>>,
    /// Binaries that our own paths do not lead to, as in a container.
    hidden: Vec<Binary>,
    /// The map of each process with generated code.
    compilers: HashMap<u32, LiveMap>,
    roots: Roots,
    since: SystemTime,
}

impl Default for Keeper {
    fn default() -> Self {
        let (seen, build_ids, hidden, compilers, roots) = Default::default();
        Self { seen, build_ids, hidden, compilers, roots, since: SystemTime::now() }
    }
}

impl Keeper {
    /// Returns the build ID of the mapped file, if it has one.
    pub fn note(&mut self, pid: u32, map: &Map) -> Option<Vec<u8>> {
        if map.is_data || map.mode != Mode::User || map.path == target::VDSO || map.path == "[vsyscall]" {
            return None;
        }
        if target::is_generated(map) {
            self.compilers.entry(pid).or_insert_with(|| LiveMap::of(pid, &mut self.roots, self.since));
            return None;
        }
        let path = map.path.trim_end_matches(" (deleted)");
        if self.seen.insert((path.into(), map.build_id.clone(), map.inode)) {
            let id = self.identify(pid, map).or(Some(map.build_id.clone())).filter(|id| !id.is_empty());
            self.build_ids
                .entry(path.into())
                .and_modify(|known| *known = known.take().filter(|known| Some(known) == id.as_ref()))
                .or_insert(id);
        }
        self.build_ids.get(path).cloned().flatten()
    }

    fn identify(&mut self, pid: u32, map: &Map) -> Option<Vec<u8>> {
        let read = |path: &str| {
            Binary::parse(open(&target::path_from_text(path))?).filter(|binary| match map.build_id.is_empty() {
                true => binary.inode == map.inode,
                false => is_same_build(&map.build_id, &binary.build_id),
            })
        };
        read(&map.path).map(|binary| binary.build_id).or_else(|| {
            let by_address = format!("map_files/{:x}-{:x}", map.start, map.end);
            let inside = [format!("root{}", map.path), "exe".into(), by_address];
            let binary = inside.iter().find_map(|path| read(&format!("/proc/{pid}/{path}")))?;
            let build_id = binary.build_id.clone();
            self.hidden.extend((self.hidden.len() < MOST_HELD).then_some(binary));
            Some(build_id)
        })
    }

    /// Of the kernel, the vDSO and every file noted so far.
    pub fn build_ids(&self) -> Vec<BuildId> {
        let vdso = target::own_vdso().and_then(Binary::parse).map(|binary| binary.build_id);
        let files = self.build_ids.iter().map(|(path, id)| (path.as_str(), id.clone(), Mode::User));
        let all = [(Module::KERNEL, kernel::build_id(), Mode::Kernel), (target::VDSO, vdso, Mode::User)].into_iter();
        all.chain(files).filter_map(|(path, id, mode)| Some(BuildId { path: path.into(), id: id?, mode })).collect()
    }

    /// Also returns a note on each map that was left out.
    pub fn perf_maps(&self) -> (BTreeMap<u32, String>, Vec<Gap>) {
        let (mut room, mut maps, mut notes) = (MOST_MAP_BYTES, BTreeMap::new(), Vec::new());
        for (&pid, map) in &self.compilers {
            if let Some(file) = map.open().map_err(|note| notes.push(note)).ok().flatten() {
                let copy = copy_perf_map(file.take(room));
                room = room.saturating_sub(copy.len() as u64);
                maps.insert(pid, copy);
            }
        }
        (maps, notes)
    }

    /// Copies the hidden binaries into the cache, where a report looks for them by build ID.
    pub fn keep_hidden(&self) -> io::Result<()> {
        for binary in &self.hidden {
            let Some(path) = cached(&binary.build_id, "executable").filter(|path| !path.exists()) else { continue };
            let folder = path.parent().unwrap_or(&path);
            let mut draft = fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder))?;
            let file = binary.file.open().ok_or(io::ErrorKind::NotFound)?;
            io::copy(&mut File::open(target::path_of(&file))?, &mut draft)?;
            draft.persist(&path)?;
        }
        Ok(())
    }
}
