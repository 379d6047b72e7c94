//! Internal to stallscope: the CPU, its caches and PMUs, read from the /proc and /sys under a root folder.
#![forbid(unsafe_code)]

mod caches;
mod cpu;
mod platform;
mod pmu;
mod topology;

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use caches::Caches;
pub use cpu::{Arch, Cpu};
pub use platform::{Platform, cpuinfo_fields, kernel_setting};
pub use pmu::{Alias, Pmu};
pub use topology::{Position, format_cpu_list, online_cpus, parse_cpu_list};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub cpu: Cpu,
    pub caches: Caches,
    pub kernel: String,
    /// Whether the kernel registered a PMU for the cores.
    pub has_pmu: bool,
}

impl Machine {
    pub fn read(root: &Path, arch: Arch) -> Self {
        Self {
            cpu: Cpu::parse(&read_trimmed(&root.join("proc/cpuinfo")).unwrap_or_default(), arch),
            caches: Caches::read(&root.join("sys/devices/system/cpu/cpu0/cache")),
            kernel: read_trimmed(&root.join("proc/sys/kernel/osrelease")).unwrap_or_default(),
            has_pmu: Pmu::all(root).iter().any(|pmu| pmu.is_core),
        }
    }
}

/// Sorted, and empty if the folder cannot be read.
pub fn entry_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

fn read_trimmed(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}
