//! What precise samples and branch records measured, where timer samples can only infer it.

use serde::{Deserialize, Serialize};

use crate::{Frame, ImageId, ThreadId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hardware {
    /// In order of time. A long run keeps an even selection.
    pub accesses: Vec<DataAccess>,
    pub accesses_seen: u64,
    /// Whether the accesses are a fair draw of all loads, and not only the slow ones or another event's.
    pub samples_all_loads: bool,
    pub edges: Vec<Edge>,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataAccess {
    pub time_ns: u64,
    pub thread: ThreadId,
    pub image: ImageId,
    pub instruction: Frame,
    pub address: u64,
    pub writes: bool,
    pub level: Option<Level>,
    /// In cycles.
    pub latency: Option<u32>,
    /// It stands for at least this many accesses like it. None where samples were drawn by time, and in older recordings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period: Option<u64>,
}

/// Where the data came from, nearest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    L1,
    /// All that is known of a store that missed.
    PastL1,
    /// A line that was already on its way.
    FillBuffer,
    L2,
    L3,
    L4,
    /// A line that another core had changed.
    OtherCore,
    RemoteCache,
    Memory,
    RemoteMemory,
    /// Persistent or CXL memory.
    FarMemory,
    Uncached,
}

/// A branch that was taken.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub from: Frame,
    pub to: Frame,
    pub taken: u64,
    /// None where the hardware does not say.
    pub mispredicted: Option<u64>,
}

/// The straight code from one taken branch's target to the next taken branch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub start: Frame,
    pub end: Frame,
    pub runs: u64,
    /// Of all its runs; None where the hardware does not say.
    pub cycles: Option<u64>,
}

impl Hardware {
    pub fn is_empty(&self) -> bool {
        self.accesses.is_empty() && self.edges.is_empty()
    }

    /// Every place in the code that it names.
    pub fn frames(&self) -> impl Iterator<Item = Frame> {
        let ends = self.edges.iter().flat_map(|edge| [edge.from, edge.to]);
        let blocks = self.blocks.iter().flat_map(|block| [block.start, block.end]);
        self.accesses.iter().map(|access| access.instruction).chain(ends).chain(blocks)
    }
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Self::L1 => "L1",
            Self::PastL1 => "past L1",
            Self::FillBuffer => "fill buffer",
            Self::L2 => "L2",
            Self::L3 => "L3",
            Self::L4 => "L4",
            Self::OtherCore => "another core",
            Self::RemoteCache => "remote cache",
            Self::Memory => "memory",
            Self::RemoteMemory => "remote memory",
            Self::FarMemory => "far memory",
            Self::Uncached => "uncached",
        }
    }
}
