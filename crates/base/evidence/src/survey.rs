//! What a whole machine or a cgroup used and lacked for a while.

use crate::Quota;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    /// It is None for the machine.
    pub cgroup: Option<String>,
    pub seconds: f64,
    pub cpus: u32,
    pub steal: Option<f64>,
    pub quota: Option<Quota>,
    pub hit_memory_limit: bool,
    /// It is None where the kernel keeps no such figures.
    pub pressure: Option<Pressure>,
    /// A cgroup's survey has the machine's other processes too, since they may take what it lacks.
    pub processes: Vec<Surveyed>,
}

/// For these shares of the time, some thread was stalled for want of each resource.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pressure {
    pub cpu: f64,
    pub memory: f64,
    pub io: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surveyed {
    pub pid: u32,
    pub command: Vec<String>,
    pub is_inside: bool,
    /// It was seen for this long. The other times are summed over its threads.
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub queued_seconds: f64,
    pub uninterruptible_seconds: f64,
    pub major_faults: u64,
    pub resident_bytes: u64,
    /// It is None for another user's process.
    pub disk_bytes: Option<u64>,
}
