//! The CPUs and memory that this process may use.

use std::collections::BTreeMap;
use std::path::Path;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use stallscope_machine::{Arch, Caches, Cgroup, Machine, Position, cpu_set, online_cpus, read_trimmed, siblings};

const MEMORY_TEST_BYTES: [u64; 2] = [768 << 20, 6 << 30];

pub struct Allowance {
    /// In the order in which threads get the most from them: spread over nodes and caches, and SMT siblings last.
    pub cpus: Vec<u32>,
    pub cores: u32,
    pub quota: Option<f64>,
    pub(crate) caches: Caches,
    pub free_bytes: u64,
}

impl Allowance {
    pub fn here() -> Self {
        let (root, allowed) = (Path::new("/"), sched_getaffinity(Pid::from_raw(0)).ok());
        let is_allowed = |cpu: &u32| allowed.is_none_or(|set| set.is_set(*cpu as usize) == Ok(true));
        let all = allowed.map_or_else(|| online_cpus(root), |_| (0..CpuSet::count() as u32).collect());
        let mut taken = BTreeMap::new();
        let mut turn = |group: [i64; 3]| *taken.entry(group).and_modify(|count| *count += 1).or_insert(0u32);
        let ranked = all.into_iter().filter(is_allowed).map(|cpu| {
            let in_core = turn([0, siblings(root, cpu)[0].into(), 0]);
            let in_cache = turn([1, last_cache_of(cpu).into(), in_core.into()]);
            (
                in_core,
                in_cache,
                turn([2 + i64::from(in_core), Position::read(root, cpu).node.into(), in_cache.into()]),
                cpu,
            )
        });
        let mut ranked = Vec::from_iter(ranked);
        ranked.sort_unstable();
        ranked.extend(ranked.is_empty().then_some((0, 0, 0, 0)));
        let cgroup = Cgroup::of(root, "self");
        Self {
            cores: ranked.iter().filter(|(in_core, ..)| *in_core == 0).count() as u32,
            cpus: ranked.into_iter().map(|(.., cpu)| cpu).collect(),
            quota: cgroup.quota().map(|quota| quota.cpus),
            caches: Machine::read(root, Arch::HOST).caches,
            free_bytes: available_bytes().unwrap_or(u64::MAX).min(cgroup.memory_limit().unwrap_or(u64::MAX)),
        }
    }

    pub fn most_threads(&self) -> u32 {
        (self.cpus.len() as u32).min(self.quota.map_or(u32::MAX, |cpus| cpus.round() as u32)).max(1)
    }

    /// 1, 2, 4 and so on, one for each core, and all.
    pub fn thread_counts(&self) -> Vec<u32> {
        let most = self.most_threads();
        let mut counts =
            Vec::from_iter((0..most.ilog2() + 1).map(|power| 1 << power).chain([self.cores.min(most), most]));
        counts.sort_unstable();
        counts.dedup();
        counts
    }

    /// How many last-level caches the first so many CPUs have.
    pub(crate) fn last_caches(&self, threads: u32) -> u64 {
        std::collections::BTreeSet::from_iter(self.cpus[..threads as usize].iter().map(|&cpu| last_cache_of(cpu))).len()
            as u64
    }

    /// Far more than the caches hold, and far less than would start swapping.
    pub(crate) fn memory_test_bytes(&self, threads: u32) -> u64 {
        let cached = self.caches.last_level.unwrap_or(0) * self.last_caches(threads);
        (6 * cached).clamp(MEMORY_TEST_BYTES[0], MEMORY_TEST_BYTES[1]).min(self.free_bytes / 2)
    }
}

/// The first CPU that shares it.
fn last_cache_of(cpu: u32) -> u32 {
    let folder = format!("/sys/devices/system/cpu/cpu{cpu}/cache/index3");
    cpu_set(folder.as_ref(), "shared_cpu_list", "shared_cpu_map").and_then(|all| all.first().copied()).unwrap_or(0)
}

fn available_bytes() -> Option<u64> {
    let text = read_trimmed("/proc/meminfo".as_ref())?;
    Some(text.split_once("MemAvailable:")?.1.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}
