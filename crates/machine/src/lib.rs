//! Internal to stallscope: the CPU and its caches, read from the /proc and /sys under a root folder.
#![forbid(unsafe_code)]

mod caches;
mod cpu;

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use caches::Caches;
pub use cpu::{Arch, Cpu};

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
            has_pmu: has_core_pmu(&root.join("sys/bus/event_source/devices")),
        }
    }
}

/// x86 names its core PMU `cpu`; hybrid and Arm core PMUs list the CPUs they cover in `cpus`.
fn has_core_pmu(devices: &Path) -> bool {
    let mut devices = fs::read_dir(devices).into_iter().flatten().flatten();
    devices.any(|device| device.file_name() == "cpu" || device.path().join("cpus").exists())
}

fn read_trimmed(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}
