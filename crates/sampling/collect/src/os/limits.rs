//! Follows what the machine allows a program: CPUs, quota, memory, and the hypervisor's cut.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use stallscope_evidence::{Limits, Quota};
use stallscope_machine::{Cgroup, CpuTime};

use super::neighbours::NeighbourWatch;
use super::placement::{PlacementWatch, cpus_of};
use crate::tasks::Tasks;

#[derive(Default)]
pub(crate) struct LimitWatch {
    limits: Limits,
    /// How many looks found each number of CPUs, since launchers such as `taskset` change it.
    cpu_counts: BTreeMap<u32, u32>,
    time_at_start: Option<CpuTime>,
    placement: PlacementWatch,
    neighbours: NeighbourWatch,
    membership: Vec<u8>,
    cgroup: Cgroup,
    quota_at_start: Option<Quota>,
    memory_hits_at_start: u64,
}

impl LimitWatch {
    pub fn start() -> Self {
        Self { time_at_start: CpuTime::now(), placement: PlacementWatch::start(), ..Self::default() }
    }

    pub fn look(&mut self, tasks: &Tasks) {
        let masks = Vec::from_iter(tasks.iter().filter_map(|task| Some((task, cpus_of(task.tid)?))));
        let allowed = BTreeSet::from_iter(masks.iter().flat_map(|(_, cpus)| cpus).copied());
        self.neighbours.look(tasks, &allowed);
        masks.iter().for_each(|(task, cpus)| self.placement.look_at(task, cpus));
        if !allowed.is_empty() {
            *self.cpu_counts.entry(allowed.len() as u32).or_default() += 1;
        }

        let active: BTreeSet<u32> = tasks.iter().filter(|task| task.ran_in_last_tick).map(|task| task.pid).collect();
        for status in active.iter().filter_map(|&pid| super::status_of(pid)) {
            if status.vmrss.unwrap_or(0) * 1024 >= self.limits.peak_resident_bytes {
                self.placement.look_at_memory(status.tgid as u32);
            }
            self.limits.peak_resident_bytes = self.limits.peak_resident_bytes.max(status.vmrss.unwrap_or(0) * 1024);
            self.limits.peak_swapped_bytes = self.limits.peak_swapped_bytes.max(status.vmswap.unwrap_or(0) * 1024);
        }

        // A launcher may put the real program in another cgroup than its own.
        let busiest = tasks.iter().max_by_key(|task| task.reading.as_ref().map(|reading| reading.counters.running_ns));
        if let Some(pid) = busiest.map(|task| task.pid) {
            self.follow_cgroup(pid);
        }
        self.read_cgroup();
    }

    pub fn finish(mut self) -> Limits {
        self.read_cgroup();
        let usual = self.cpu_counts.iter().max_by_key(|(_, looks)| **looks).map(|(cpus, _)| *cpus);
        self.limits.cpus = usual.unwrap_or_else(|| stallscope_machine::online_cpus("/".as_ref()).len() as u32);
        self.limits.steal = self.time_at_start.and_then(CpuTime::steal_since);
        self.limits.neighbours = self.neighbours.finish();
        self.limits.placement = self.placement.finish();
        self.limits
    }

    fn follow_cgroup(&mut self, pid: u32) {
        let Ok(membership) = fs::read(format!("/proc/{pid}/cgroup")) else { return };
        if membership != self.membership {
            (self.membership, self.cgroup) = (membership, Cgroup::of("/".as_ref(), &pid.to_string()));
            (self.quota_at_start, self.memory_hits_at_start) = (self.cgroup.quota(), self.cgroup.memory_limit_hits());
        }
    }

    /// Called at every look, because a container's cgroup vanishes with it.
    fn read_cgroup(&mut self) {
        if let Some(now) = self.cgroup.quota() {
            self.limits.quota = Some(now.since(self.quota_at_start.get_or_insert(now)));
        }
        self.limits.hit_memory_limit |= self.cgroup.memory_limit_hits() > self.memory_hits_at_start;
    }
}
