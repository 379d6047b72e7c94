//! The threads and address spaces of a recording, as they were at any time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use stallscope_evidence::profile::Task;
use stallscope_evidence::{Frame, Image, Mapping, ModuleId, Region, RegionKind, Thread, ThreadId};
use stallscope_perf_data::{Body, Error, Map, Mode, Record, Sample};

use crate::library::{Kind, Library};

/// A space is copied when a mapping replaces another, or when it is shared with a fork and changes.
const MOST_COPIED: usize = 16 << 20;
const MOST_REGIONS: usize = 4096;

/// An index into `History::spaces`.
pub(super) type SpaceId = u32;
pub(super) const NOWHERE: SpaceId = 0;
pub(super) const KERNEL: SpaceId = 1;
/// It stands for the frames of scripts, and is no index.
pub(super) const SCRIPTS: SpaceId = SpaceId::MAX;

#[derive(Default)]
pub(super) struct History {
    pub tasks: Vec<Task>,
    /// By thread, in order of time.
    lives: HashMap<u32, Vec<(u64, Life)>>,
    /// By process, in order of time.
    eras: HashMap<u32, Vec<(u64, SpaceId)>>,
    spaces: Vec<Space>,
    placed: Vec<Placed>,
    copied: usize,
}

#[derive(Clone)]
struct Life {
    task: ThreadId,
    name: Arc<str>,
}

#[derive(Clone, Default)]
struct Space {
    pid: u32,
    /// From the start of each stretch of code to its end, and its index in `placed`.
    code: Arc<BTreeMap<u64, (u64, u32)>>,
    regions: Arc<Vec<Region>>,
}

struct Placed {
    addresses: Range<u64>,
    file_offset: u64,
    module: ModuleId,
    /// Finding it opens the module's file, which only sampled modules are worth.
    bias: OnceLock<u64>,
}

/// The thread and address space of a sample, and of others like it.
#[derive(Clone)]
pub(super) struct Whereabouts<'a> {
    pub task: ThreadId,
    pub name: &'a str,
    pub space: SpaceId,
    ids: (u32, u32),
    during_ns: Range<u64>,
}

impl History {
    pub fn replay(
        mut records: Vec<Record>,
        sampled: &HashSet<(u32, u32)>,
        library: &mut Library,
    ) -> Result<Self, Error> {
        let mut history = Self { spaces: vec![Space::default(); 2], ..Self::default() };
        records.sort_by_key(|record| record.time_ns);
        for record in records {
            history.apply(record, library);
            if history.copied > MOST_COPIED {
                return Err(Error::TooLarge("16 million mappings in all its processes"));
            }
        }
        let mut unnamed = Vec::from_iter(sampled.iter().filter(|(_, tid)| !history.lives.contains_key(tid)));
        unnamed.sort_unstable();
        for &(pid, tid) in unnamed {
            history.start_task(0, pid, tid, None);
        }
        Ok(history)
    }

    fn apply(&mut self, Record { time_ns, pid, tid, body }: Record, library: &mut Library) {
        match body {
            Body::Name { name, exec } => {
                match self.life(tid).filter(|_| !exec) {
                    Some(Life { task, .. }) => {
                        let renamed = &mut self.tasks[task.index()];
                        renamed.thread.name.clone_from(&name);
                        if pid == tid {
                            renamed.process.clone_from(&name);
                        }
                        self.lives.entry(tid).or_default().push((time_ns, Life { task, name: name.into() }));
                    }
                    None => self.start_task(time_ns, pid, tid, Some(name.into())),
                }
                if exec {
                    self.start_era(time_ns, Space { pid, ..Space::default() });
                }
            }
            Body::Fork { parent_pid, parent_tid, inherits } => {
                self.start_task(time_ns, pid, tid, self.life(parent_tid).map(|parent| parent.name));
                if pid != parent_pid && pid == tid {
                    let inherited = self.space_of(parent_pid).filter(|_| inherits).map(|id| self.spaces[id].clone());
                    self.start_era(time_ns, Space { pid, ..inherited.unwrap_or_default() });
                }
            }
            Body::Map(map) if map.mode == Mode::Other || map.start >= map.end => {}
            Body::Map(map) if map.is_data => self.map_data(time_ns, pid, map),
            Body::Map(map) => self.map_code(time_ns, pid, &map, library),
            Body::KernelSymbol { start, length, name } if length > 0 => {
                let end = start.saturating_add(length.into());
                self.map_code(
                    time_ns,
                    pid,
                    &Map { start, end, path: name, mode: Mode::Kernel, ..Map::default() },
                    library,
                )
            }
            _ => {}
        }
    }

    fn life(&self, tid: u32) -> Option<Life> {
        self.lives.get(&tid)?.last().map(|(_, life)| life.clone())
    }

    fn space_of(&self, pid: u32) -> Option<usize> {
        self.eras.get(&pid)?.last().map(|&(_, id)| id as usize)
    }

    /// The names that stand in for a missing one are perf's.
    fn start_task(&mut self, time_ns: u64, pid: u32, tid: u32, name: Option<Arc<str>>) {
        let name = name.unwrap_or_else(|| if tid == 0 { "swapper".into() } else { format!(":{}", tid as i32).into() });
        let leader = self.life(pid).filter(|_| pid != tid);
        let process = leader.map_or(name.to_string(), |leader| self.tasks[leader.task.index()].process.clone());
        self.tasks.push(Task { thread: Thread { pid, tid, name: name.to_string() }, process });
        self.lives.entry(tid).or_default().push((time_ns, Life { task: ThreadId::new(self.tasks.len() - 1), name }));
    }

    fn start_era(&mut self, time_ns: u64, space: Space) -> usize {
        self.eras.entry(space.pid).or_default().push((time_ns, self.spaces.len() as SpaceId));
        self.spaces.push(space);
        self.spaces.len() - 1
    }

    fn current_space(&mut self, time_ns: u64, pid: u32) -> usize {
        self.space_of(pid).unwrap_or_else(|| self.start_era(time_ns, Space { pid, ..Space::default() }))
    }

    fn map_data(&mut self, time_ns: u64, pid: u32, map: Map) {
        let kind = match () {
            () if map.path.starts_with("[stack") => RegionKind::Stack,
            () if crate::target::is_generated(&map) => return,
            () => RegionKind::File(map.path),
        };
        let space = self.current_space(time_ns, pid);
        let regions = &mut self.spaces[space].regions;
        if regions.len() < MOST_REGIONS {
            self.copied += if Arc::get_mut(regions).is_some() { 0 } else { regions.len() };
            Arc::make_mut(regions).push(Region { start: map.start, end: map.end, kind });
        }
    }

    /// A mapping that replaces nothing may as well have been there all along, so it starts no era.
    fn map_code(&mut self, time_ns: u64, pid: u32, map: &Map, library: &mut Library) {
        let module = library.add(pid, map);
        let mut space = if map.mode == Mode::Kernel { KERNEL as usize } else { self.current_space(time_ns, pid) };
        let before = self.spaces[space].code.range(..map.end).rev().take_while(|(_, (end, _))| *end > map.start);
        let covered = Vec::from_iter(before.map(|(&start, &stretch)| (start, stretch)));
        let differs = |earlier: &Placed| {
            let is_moved =
                earlier.addresses.start.wrapping_sub(earlier.file_offset) != map.start.wrapping_sub(map.file_offset);
            earlier.module != module || is_moved && library.entries[module.index()].kind == Kind::File
        };
        if map.mode != Mode::Kernel && covered.iter().any(|(_, (_, index))| differs(&self.placed[*index as usize])) {
            space = self.start_era(time_ns, self.spaces[space].clone());
        }
        let code = &mut self.spaces[space].code;
        self.copied += if Arc::get_mut(code).is_some() { 0 } else { code.len() };
        let code = Arc::make_mut(code);
        for (start, (end, index)) in covered {
            code.remove(&start);
            code.extend((start < map.start).then_some((start, (map.start, index))));
            code.extend((end > map.end).then_some((map.end, (end, index))));
        }
        code.insert(map.start, (map.end, self.placed.len() as u32));
        let (addresses, file_offset) = (map.start..map.end, map.file_offset);
        self.placed.push(Placed { addresses, file_offset, module, bias: OnceLock::new() });
    }

    /// `latest` is the answer for the sample before, which usually still holds.
    #[inline]
    pub fn find<'a, 'b>(
        &'a self,
        sample: &Sample,
        latest: &'b mut Option<Whereabouts<'a>>,
    ) -> Option<&'b Whereabouts<'a>> {
        let ids = (sample.pid, sample.tid);
        if !latest.as_ref().is_some_and(|at| at.ids == ids && at.during_ns.contains(&sample.time_ns)) {
            let (life, lasts) = at_time(self.lives.get(&sample.tid)?, sample.time_ns)?;
            let era = self.eras.get(&sample.pid).and_then(|eras| at_time(eras, sample.time_ns));
            let (&space, stands) = era.unwrap_or((&NOWHERE, 0..u64::MAX));
            let during_ns = lasts.start.max(stands.start)..lasts.end.min(stands.end);
            *latest = Some(Whereabouts { task: life.task, name: &life.name, space, ids, during_ns });
        }
        latest.as_ref()
    }

    fn placed_at(&self, space: SpaceId, address: u64) -> Option<&Placed> {
        let (_, &(end, index)) = self.spaces[space as usize].code.range(..=address).next_back()?;
        (address < end).then(|| &self.placed[index as usize])
    }

    pub fn has_code_at(&self, space: SpaceId, address: u64) -> bool {
        self.placed_at(space, address).is_some()
    }

    /// A sample of user code can land just inside the kernel.
    pub fn locate(&self, space: SpaceId, address: u64, library: &Library) -> Frame {
        if space == SCRIPTS {
            return Frame { module: library.scripts.unwrap_or(Library::UNKNOWN), address };
        }
        let is_kernels = space == KERNEL || space != NOWHERE && address >> 56 == 0xff;
        match self.placed_at(space, address).or_else(|| self.placed_at(KERNEL, address).filter(|_| is_kernels)) {
            Some(placed) => Frame { module: placed.module, address: address.wrapping_sub(placed.bias(library)) },
            None => Frame { module: if is_kernels { Library::KERNEL } else { Library::UNKNOWN }, address },
        }
    }

    /// None outside the files that a process mapped.
    pub fn file_offset(&self, space: SpaceId, address: u64, library: &Library) -> Option<u64> {
        (space != SCRIPTS).then_some(())?;
        let placed =
            self.placed_at(space, address).filter(|it| library.entries[it.module.index()].kind == Kind::File)?;
        Some((address - placed.addresses.start).wrapping_add(placed.file_offset))
    }

    /// With the mappings of the wanted modules only.
    pub fn image(&self, space: SpaceId, library: &Library, is_wanted: impl Fn(ModuleId) -> bool) -> Image {
        let Space { pid, code, regions } = &self.spaces[space as usize];
        let placed = code.values().map(|&(_, index)| &self.placed[index as usize]).filter(|it| is_wanted(it.module));
        let mappings = placed.map(|placed @ Placed { addresses: Range { start, end }, file_offset, module, .. }| {
            Mapping { start: *start, end: *end, file_offset: *file_offset, module: *module, bias: placed.bias(library) }
        });
        Image {
            pid: *pid,
            mappings: mappings.collect(),
            regions: regions.iter().rev().cloned().collect(),
            ..Image::default()
        }
    }
}

impl Placed {
    fn bias(&self, library: &Library) -> u64 {
        *self.bias.get_or_init(|| library.bias(self.module, self.addresses.start, self.addresses.end, self.file_offset))
    }
}

/// The first also stands for the time before it, and the last for a sample that has no time.
fn at_time<T>(changes: &[(u64, T)], time_ns: u64) -> Option<(&T, Range<u64>)> {
    if time_ns == 0 {
        return changes.last().map(|(_, value)| (value, 0..1));
    }
    let index = changes.partition_point(|(since, _)| *since <= time_ns).saturating_sub(1);
    let (since, value) = changes.get(index)?;
    Some((value, if index == 0 { 1 } else { *since }..changes.get(index + 1).map_or(u64::MAX, |(until, _)| *until)))
}
