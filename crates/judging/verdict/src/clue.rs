//! What a detector saw at a place in the code.

use stallscope_evidence::Level;
use stallscope_runtimes::Build;

use crate::points::Blocked;
use crate::{DataName, Named};

#[derive(Clone, Debug, PartialEq)]
pub enum Clue {
    SpinsOnLock,
    SleepsOnLock,
    UsesChannel,
    FightsOverLock {
        threads: usize,
        data: DataName,
    },
    SharesLine {
        threads: usize,
        same_bytes: bool,
        data: DataName,
        /// The other threads use these.
        rivals: Vec<Named>,
    },
    /// `count` is how many calls there were, and how many in a second.
    Calls {
        name: &'static str,
        count: Option<(u64, f64)>,
        bytes: Option<u64>,
        file: Option<String>,
    },
    /// Other processes keep this many of the CPUs busy.
    TakesCpus {
        pids: Vec<u32>,
        cpus: f64,
    },
    /// Processes have this many bytes in memory, or move that many to or from a disk in a second.
    HoldsMemory {
        pids: Vec<u32>,
        bytes: u64,
    },
    UsesDisk {
        pids: Vec<u32>,
        bytes: u64,
    },
    FirstTouch,
    MapsMemory,
    /// The rate is that of each thread.
    Streams {
        extent: Extent,
        gb_per_second: f64,
        threads: usize,
        fields: Option<Fields>,
    },
    Copies(Extent),
    FollowsLinks(Extent),
    JumpsAbout(Extent),
    Strides {
        extent: Extent,
        stride: u64,
        fields: Option<Fields>,
        order: Order,
    },
    /// The lines of one run fall into this many sets of the first-level cache.
    CrowdsSets {
        extent: Extent,
        stride: u64,
        sets: u64,
    },
    /// This many arrays are walked side by side, all through the same set, which has `ways` lines.
    SharesSet {
        arrays: usize,
        ways: u32,
    },
    WaitsForStore(Blocked),
    Unoptimized(Build),
    /// It takes `used` bytes of each array at a time, where vectors take `possible`.
    NarrowLoop {
        used: u64,
        possible: u64,
        is_scalar: bool,
        build: Build,
    },
    WalksStretches(Extent),
    SeldomUsedData,
    /// More than one lane makes it a gather.
    SlowAccess {
        nanoseconds: f64,
        lanes: u8,
    },
    ColdCode {
        bytes: u64,
    },
    RestartsAfterBranches,
    SlowChoice {
        nanoseconds: f64,
        instructions: usize,
    },
    Divides,
    UncontendedAtomics,
    SlowFloats {
        nanoseconds: f64,
        instructions: usize,
    },
    DependentLoop {
        instructions: usize,
    },
    Loop {
        instructions: usize,
    },
    /// Precise samples found this share of the accesses at `level`. `inferred` is what timer samples had shown there.
    Served {
        share: f64,
        level: Level,
        cycles: Option<f64>,
        inferred: Option<Box<Clue>>,
    },
    /// Branch records found this share of the taken branches mispredicted.
    Mispredicts {
        share: f64,
    },
    /// These four say what a file of samples lacks.
    EntersKernel,
    InKernel,
    UnreadCode,
    NoAddress,
}

/// The data that an access goes through.
#[derive(Clone, Debug, PartialEq)]
pub struct Extent {
    pub data: DataName,
    /// It is None where the samples give no believable size.
    pub bytes: Option<u64>,
}

/// A loop uses only these fields of each element of an array.
#[derive(Clone, Debug, PartialEq)]
pub struct Fields {
    pub names: Vec<String>,
    pub used_bytes: u64,
    pub element_bytes: u64,
    pub are_written: bool,
}

/// What another order of the loops would do for an access with long strides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Unknown,
    /// The outer loop goes through the data in order.
    Reversed,
    /// Another access of the loop would then have the long strides.
    Crossed,
}

impl Clue {
    pub fn data(&self) -> Option<&DataName> {
        match self {
            Self::SharesLine { data, .. } => Some(data),
            Self::Streams { extent, .. } | Self::Strides { extent, .. } | Self::CrowdsSets { extent, .. } => {
                Some(&extent.data)
            }
            Self::Copies(it) | Self::FollowsLinks(it) | Self::JumpsAbout(it) | Self::WalksStretches(it) => {
                Some(&it.data)
            }
            Self::Served { inferred, .. } => inferred.as_ref()?.data(),
            _ => None,
        }
    }

    /// Whether the hardware measured it, so that it needed no inference.
    pub(crate) fn is_measured(&self) -> bool {
        matches!(self, Self::Served { .. } | Self::Mispredicts { .. })
    }
}
