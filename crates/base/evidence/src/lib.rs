//! Internal to stallscope: what was observed of a program, as plain data.
//!
//! These types are also the saved format (see `docs/recordings.md`). A new field needs
//! `#[serde(default)]`; any other change needs a new format version and a migration.
#![forbid(unsafe_code)]

mod calls;
mod check;
mod code;
mod counters;
mod filter;
mod gaps;
mod hardware;
mod ids;
mod image;
mod lifetimes;
mod location;
mod off_cpu;
mod parts;
pub mod profile;
mod sighting;
mod survey;
mod timeline;

use std::collections::BTreeMap;

pub use gaps::{Distrust, Gap, Obstacle, Release, Unread, first_few};
pub use location::Location;
pub use location::without_type_arguments;
use serde::{Deserialize, Serialize};
use stallscope_machine::Machine;
pub use stallscope_machine::Quota;

pub use calls::{Awaited, BlockedCall, Ends, Futex, FutexWake, LastWord, Side, Timeout};
pub use check::Inconsistency;
pub use code::{Code, Frame, Module, SourceFrame, Variable};
pub use counters::{CounterLog, Counters};
pub use filter::{Filter, Stretch};
pub use hardware::{Block, DataAccess, Edge, Hardware, Level};
pub use ids::{CallId, FrameId, ImageId, ModuleId, StackId, ThreadId, WaitId};
pub use image::{Image, Mapping, Region, RegionKind};
pub use lifetimes::{Calls, Lifetime, Parked, Switch, Transfers};
pub use off_cpu::{OFF_CPU_EVENT, OffCpu, OffCpuRow, OffCpuSums, Waker};
pub use parts::{NamedRegion, Rank};
pub use sighting::{Allocation, Element, Holder, Sighting};
pub use survey::{Pressure, Survey, Surveyed};
pub use timeline::{Slice, State, Thread, Tick, Wait};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    pub run: Run,
    pub modules: Vec<Module>,
    pub images: Vec<Image>,
    pub threads: Vec<Thread>,
    pub frames: Vec<Frame>,
    /// Call stacks, innermost frame first.
    pub stacks: Vec<Box<[FrameId]>>,
    /// In order of time. Long runs keep only some stretches of them.
    pub samples: Vec<Sample>,
    /// Consecutive stretches that cover the whole time watched.
    pub ticks: Vec<Tick>,
    #[serde(default, skip_serializing_if = "Hardware::is_empty")]
    pub hardware: Hardware,
    /// Each after the one around it.
    #[serde(default)]
    pub regions: Vec<NamedRegion>,
    #[serde(default)]
    pub off_cpu: Option<OffCpu>,
    #[serde(default)]
    pub ties: Ties,
}

/// The facts from which it follows who waits for whom. Files of samples and of format 1 have none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ties {
    /// There is one for each thread.
    pub lifetimes: Vec<Lifetime>,
    pub calls: Vec<BlockedCall>,
    /// They are in order of time. Busy runs keep only some stretches of them.
    pub switches: Vec<Switch>,
    /// They are in order, and only ptrace sees them.
    pub futex_wakes: Vec<FutexWake>,
    /// They are in order of time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parked: Vec<Parked>,
}

/// The samples of this long before a rest stand for it.
pub const BEFORE_REST_NS: u64 = 150_000_000;

/// Facts about the run as a whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub command: Vec<String>,
    pub ending: Ending,
    pub machine: Machine,
    pub source: Source,
    /// Why no better source was used.
    pub source_reason: Option<Obstacle>,
    pub notes: Vec<Gap>,
    /// Totals from rusage, which include processes too brief to be seen. Only for a whole run.
    pub usage: Option<Usage>,
    pub limits: Limits,
    pub lost_samples: u64,
    /// By TID, when ptrace had to let a thread go. Its samples say nothing of its later work.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sampled_until_ns: BTreeMap<u32, u64>,
    /// No samples were taken during these, since the program went on as just before, at too high a cost. They are in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rests_ns: Vec<std::ops::Range<u64>>,
    /// Of user code.
    #[serde(default)]
    pub counters: Option<Counters>,
    /// By PID.
    #[serde(default)]
    pub ranks: BTreeMap<u32, Rank>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Exited(i32),
    Killed(i32),
    StillRunning,
    /// A process that was not our child ended; its status went to its parent.
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Perf {
        kernel_samples: bool,
    },
    Ptrace,
    Os,
    /// A file of samples, which says nothing of the time off the CPU. It is never saved as evidence.
    #[serde(skip)]
    File(Sampled),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sampled {
    /// Whether `samples` stand for time. If the file has no such event, there are none.
    pub has_time: bool,
    pub has_kernel: bool,
    /// Whether they are of all that ran on some CPUs, and not of one program.
    pub is_of_cpus: bool,
    /// Whether they land on the instruction that stalled, and not after it.
    pub is_exact: bool,
    /// Of all events, including those that were not kept.
    pub count: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub user_us: u64,
    pub system_us: u64,
    pub faults: u64,
}

/// What the machine allowed the program, and what it withheld.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// CPUs that any of its threads may run on.
    pub cpus: u32,
    pub quota: Option<Quota>,
    /// The share of the machine's busy time that the hypervisor took.
    pub steal: Option<f64>,
    pub peak_resident_bytes: u64,
    pub peak_swapped_bytes: u64,
    /// Whether its cgroup had to reclaim memory to stay under a limit.
    pub hit_memory_limit: bool,
    #[serde(default)]
    pub placement: Placement,
    /// These other processes used its CPUs while it queued for them. The busiest comes first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub neighbours: Vec<Neighbour>,
    /// A virtual machine would not let its heap grow beyond this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap_limit_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Neighbour {
    /// These processes have the same command line.
    pub pids: Vec<u32>,
    pub command: Vec<String>,
    /// Together they kept this many CPUs busy.
    pub cpus: f64,
}

/// Where the threads ran, and where their memory lay.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// The cores that threads could have been given.
    pub cores: u32,
    /// By TID, the CPUs of each thread that could use only one core.
    pub bindings: BTreeMap<u32, Binding>,
    /// By NUMA node, how often a running thread was found there. Empty on a machine with one node.
    pub runs_by_node: BTreeMap<u32, u64>,
    /// By NUMA node, the anonymous memory of the largest process.
    pub bytes_by_node: BTreeMap<u32, u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    /// The lowest CPU of the core.
    pub core: u32,
    pub cpus: Vec<u32>,
}

/// Where a running thread was at one instant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// Since watching began.
    pub time_ns: u64,
    /// The thread's time on a CPU so far. It is kept where taking samples holds the thread up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running_ns: Option<u64>,
    pub thread: ThreadId,
    pub image: ImageId,
    pub context: Context,
    /// The user-space instruction pointer, as mapped.
    pub ip: u64,
    /// User-space registers, in the order that `Arch::register_count` gives. A file of samples may have none.
    pub registers: Box<[u64]>,
    pub stack: StackId,
    /// The innermost, as an index into `regions`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Context {
    User,
    /// In the kernel, or stopped on the way back from it: the registers are those it entered with.
    Kernel,
}

impl Recording {
    pub fn elapsed_ns(&self) -> u64 {
        self.ticks.last().map_or(0, |tick| tick.end_ns)
    }

    pub fn frames_of(&self, stack: StackId) -> impl Iterator<Item = &Frame> + Clone {
        self.stacks[stack.index()].iter().map(|id| &self.frames[id.index()])
    }

    /// Returns the first thread of a thread's process, which stands for that process.
    pub fn process_of(&self, thread: ThreadId) -> ThreadId {
        self.ties.lifetimes.get(thread.index()).and_then(|lifetime| lifetime.leader).unwrap_or(thread)
    }

    /// Returns the instructions whose data was named, and the calls that allocated it.
    pub fn frames_of_sightings(&self) -> impl Iterator<Item = Frame> {
        self.images.iter().flat_map(|image| &image.sightings).flat_map(|sighting| {
            let call = if let Some(Allocation::Call(call)) = sighting.allocation { Some(call) } else { None };
            call.into_iter().chain([sighting.instruction])
        })
    }

    pub fn module(&self, id: ModuleId) -> &Module {
        &self.modules[id.index()]
    }
}
