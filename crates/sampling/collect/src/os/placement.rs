//! Follows which threads are bound to one core, and on which NUMA nodes threads and memory are.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::time::Instant;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use procfs::process::Process;
use stallscope_evidence::{Binding, Placement};
use stallscope_machine::{Position, numbered_folders, siblings};

use crate::tasks::Task;

const MOST_BINDINGS: usize = 4096;
/// More CPUs than this are never one core.
const WIDEST_CORE: usize = 8;
/// Reading numa_maps walks the program's page tables, so it takes at most one part in this many of the time.
const WALK_COST_DIVISOR: u32 = 100;

#[derive(Default)]
pub(super) struct PlacementWatch {
    found: Placement,
    /// None on a machine with one node.
    next_walk: Option<Instant>,
    cores: BTreeMap<u32, u32>,
    nodes: BTreeMap<u32, u32>,
}

/// 0 is this thread.
pub(crate) fn cpus_of(tid: u32) -> Option<Vec<u32>> {
    let set = sched_getaffinity(Pid::from_raw(tid as i32)).ok()?;
    Some((0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true)).map(|cpu| cpu as u32).collect())
}

impl PlacementWatch {
    pub fn start() -> Self {
        let has_nodes = numbered_folders(Path::new("/sys/devices/system/node"), "node").len() > 1;
        Self { next_walk: has_nodes.then(Instant::now), ..Self::default() }
    }

    pub fn look_at(&mut self, task: &Task, cpus: &[u32]) {
        let cores = BTreeSet::from_iter(cpus.iter().take(WIDEST_CORE + 1).map(|&cpu| self.core_of(cpu)));
        let bindings = &mut self.found.bindings;
        match cores.first() {
            Some(&core) if cores.len() == 1 && bindings.len() < MOST_BINDINGS => {
                bindings.insert(task.tid, Binding { core, cpus: cpus.into() })
            }
            _ => bindings.remove(&task.tid),
        };
        let last_cpu =
            || Process::new(task.pid as i32).ok()?.task_from_tid(task.tid as i32).ok()?.stat().ok()?.processor;
        if let Some(cpu) =
            self.next_walk.filter(|_| task.ran_in_last_tick).and_then(|_| last_cpu()).map(|cpu| cpu as u32)
        {
            let node = *self.nodes.entry(cpu).or_insert_with(|| Position::read(Path::new("/"), cpu).node as u32);
            *self.found.runs_by_node.entry(node).or_default() += 1;
        }
    }

    pub fn look_at_memory(&mut self, pid: u32) {
        let started = Instant::now();
        if self.next_walk.is_some_and(|due| due <= started) {
            let maps = fs::read(format!("/proc/{pid}/numa_maps")).unwrap_or_default();
            let found = bytes_by_node(&String::from_utf8_lossy(&maps));
            if !found.is_empty() {
                self.found.bytes_by_node = found;
            }
            self.next_walk = Some(started + started.elapsed() * WALK_COST_DIVISOR);
        }
    }

    pub fn finish(mut self) -> Placement {
        let allowed = cpus_of(0).filter(|_| !self.found.bindings.is_empty()).unwrap_or_default();
        self.found.cores = BTreeSet::from_iter(allowed.into_iter().map(|cpu| self.core_of(cpu))).len() as u32;
        self.found
    }

    fn core_of(&mut self, cpu: u32) -> u32 {
        *self.cores.entry(cpu).or_insert_with(|| siblings(Path::new("/"), cpu)[0])
    }
}

fn bytes_by_node(numa_maps: &str) -> BTreeMap<u32, u64> {
    let mut all = BTreeMap::<u32, u64>::new();
    for line in numa_maps.lines().filter(|line| line.contains(" anon=")) {
        let fields = || {
            line.split(' ')
                .filter_map(|word| word.split_once('='))
                .filter_map(|(key, value)| Some((key, value.parse::<u64>().ok()?)))
        };
        let page_kib = fields().find(|(key, _)| *key == "kernelpagesize_kB").map_or(4, |(_, size)| size);
        for (node, pages) in fields().filter_map(|(key, pages)| Some((key.strip_prefix('N')?.parse().ok()?, pages))) {
            *all.entry(node).or_default() += pages * page_kib * 1024;
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anonymous_pages_count_in_their_size_on_sparse_nodes() {
        let maps = "1000 default file=/bin/N0=9 mapped=3 N0=3 kernelpagesize_kB=4\n\
            2000 default heap anon=5 dirty=5 N0=1 N8=4 kernelpagesize_kB=4\n\
            3000 bind:8 file=/anon_hugepage huge anon=2 dirty=2 N8=2 kernelpagesize_kB=2048\n";
        assert_eq!(bytes_by_node(maps), [(0, 4096), (8, 4 * 4096 + (4 << 20))].into());
    }
}
