//! What a program's time can go to. The names are part of the JSON output.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Memory,
    Compute,
    Branches,
    Frontend,
    Sharing,
    Locks,
    Imbalance,
    Serial,
    CpuStarved,
    PageFaults,
    Syscalls,
    Waiting,
    Communication,
    Idle,
    Inconclusive,
    // Only `scale` gives these.
    Overhead,
    ExtraWork,
    #[serde(rename = "none")]
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Detail {
    Bandwidth,
    Latency,
    Tlb,
    Numa,
    Capacity,
    Division,
    Dependency,
    Throughput,
    Atomics,
    Denormals,
    False,
    True,
    Oversubscribed,
    Quota,
    Steal,
    Sleep,
    Disk,
    Pipe,
    Network,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Class {
    pub cause: Cause,
    pub detail: Option<Detail>,
}

impl From<Cause> for Class {
    fn from(cause: Cause) -> Self {
        Self { cause, detail: None }
    }
}

impl From<Detail> for Class {
    fn from(detail: Detail) -> Self {
        use Detail::*;
        let cause = match detail {
            Bandwidth | Latency | Tlb | Numa | Capacity => Cause::Memory,
            Division | Dependency | Throughput | Atomics | Denormals => Cause::Compute,
            False | True => Cause::Sharing,
            Oversubscribed | Quota | Steal => Cause::CpuStarved,
            Sleep | Disk | Pipe | Network => Cause::Waiting,
        };
        Self { cause, detail: Some(detail) }
    }
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Compute => "compute",
            Self::Branches => "branches",
            Self::Frontend => "frontend",
            Self::Sharing => "sharing",
            Self::Locks => "locks",
            Self::Imbalance => "imbalance",
            Self::Serial => "serial",
            Self::CpuStarved => "cpu-starved",
            Self::PageFaults => "page-faults",
            Self::Syscalls => "syscalls",
            Self::Waiting => "waiting",
            Self::Communication => "communication",
            Self::Idle => "idle",
            Self::Inconclusive => "inconclusive",
            Self::Overhead => "overhead",
            Self::ExtraWork => "extra-work",
            Self::Nothing => "none",
        }
    }

    /// Whether telling it from its neighbours rests on which instruction a sample lands on.
    pub(crate) fn is_inside_the_core(self) -> bool {
        matches!(self, Self::Memory | Self::Compute | Self::Branches | Self::Frontend | Self::Sharing)
    }
}

impl Detail {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bandwidth => "bandwidth",
            Self::Latency => "latency",
            Self::Tlb => "tlb",
            Self::Numa => "numa",
            Self::Capacity => "capacity",
            Self::Division => "division",
            Self::Dependency => "dependency",
            Self::Throughput => "throughput",
            Self::Atomics => "atomics",
            Self::Denormals => "denormals",
            Self::False => "false",
            Self::True => "true",
            Self::Oversubscribed => "oversubscribed",
            Self::Quota => "quota",
            Self::Steal => "steal",
            Self::Sleep => "sleep",
            Self::Disk => "disk",
            Self::Pipe => "pipe",
            Self::Network => "network",
        }
    }
}
