//! Internal to stallscope: the CPU, its caches and PMUs, read from the /proc and /sys under a root folder.
#![forbid(unsafe_code)]

mod caches;
mod cgroup;
mod clock;
mod core_model;
mod cpu;
mod files;
mod measured;
mod mounts;
mod platform;
mod pmu;
mod steal;
mod topology;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use caches::{Caches, parse_size};
pub use cgroup::{Cgroup, Quota};
pub use core_model::CoreModel;
pub use cpu::{Arch, Cpu};
pub use files::{entry_names, host_name, read_proc, read_trimmed};
pub use measured::{Bandwidth, Latency, Measured, Peak, Tier};
pub use mounts::{CgroupMount, cgroup_mounts};
pub use platform::{Platform, cpuinfo_fields, kernel_setting};
pub use pmu::{Alias, Pmu};
pub use steal::CpuTime;
pub use topology::{Position, cpu_set, format_cpu_list, numbered_folders, online_cpus, parse_cpu_list, siblings};

const FIRST_CPUS_CACHES: &str = "sys/devices/system/cpu/cpu0/cache";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub cpu: Cpu,
    pub caches: Caches,
    pub kernel: String,
    /// Whether the kernel registered a PMU for the cores.
    pub has_pmu: bool,
    /// What `machine --measure` found, if it was run.
    #[serde(default)]
    pub measured: Option<Measured>,
    /// Files from perf and from early versions have none. Read it through `core()`.
    #[serde(default)]
    pub core: Option<CoreModel>,
}

/// Compilers seldom choose wider vectors than these, even where there are some.
fn vector_bytes() -> u64 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        return 32;
    }
    16
}

impl Machine {
    pub fn read(root: &Path, arch: Arch) -> Self {
        Self {
            cpu: Cpu::parse(&read_trimmed(&root.join("proc/cpuinfo")).unwrap_or_default(), arch),
            caches: Caches::read(&root.join(FIRST_CPUS_CACHES)),
            kernel: read_trimmed(&root.join("proc/sys/kernel/osrelease")).unwrap_or_default(),
            has_pmu: Pmu::all(root).iter().any(|pmu| pmu.is_core),
            measured: None,
            core: None,
        }
    }

    /// This machine, with its core's clock measured. `passed_skid_check` gives what `doctor` found on a CPU.
    pub fn here(passed_skid_check: impl FnOnce(&Cpu) -> Option<bool>) -> Self {
        let mut machine = Self::read(Path::new("/"), Arch::HOST);
        machine.cpu.passed_skid_check = passed_skid_check(&machine.cpu);
        let listed = caches::with_geometry(CoreModel::of(&machine.cpu), &Path::new("/").join(FIRST_CPUS_CACHES));
        let listed = CoreModel { vector_bytes: vector_bytes(), ..listed };
        let measured = CoreModel { gigahertz: clock::measure_gigahertz(), clock_is_measured: true, ..listed };
        machine.core = [measured, listed].into_iter().find(CoreModel::is_plausible);
        machine
    }

    /// The model that was saved, or else the table's.
    pub fn core(&self) -> CoreModel {
        self.core.filter(CoreModel::is_plausible).unwrap_or_else(|| CoreModel::of(&self.cpu))
    }

    /// A guest's cache sizes may be missing, made up, or those of a cache that strangers fill.
    pub fn adopt(&mut self, measured: Option<Measured>) {
        const MISLEADING_RATIO: u64 = 3;
        let found = measured.as_ref().map(|it| it.caches.clone()).unwrap_or_default();
        let Caches { level1_data, level2, last_level } = &mut self.caches;
        for (told, found) in [(level1_data, found.level1_data), (level2, found.level2), (last_level, found.last_level)]
        {
            let misleads = told.zip(found).is_some_and(|(a, b)| a.max(b) / MISLEADING_RATIO >= a.min(b));
            if told.is_none() || misleads && self.cpu.virtualized {
                *told = found;
            }
        }
        self.measured = measured;
    }
}
