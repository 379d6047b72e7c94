//! Parts of a job that it names itself: regions of its code, and the ranks of its processes.

use serde::{Deserialize, Serialize};

use crate::{BlockedCall, Wait};

/// Its times include the regions inside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NamedRegion {
    /// Its name, after those of the regions around it and slashes.
    pub path: String,
    pub calls: u64,
    /// For each thread that entered it.
    pub thread_ns: Vec<u64>,
    /// For how long the program had run when those were read.
    pub span_ns: u64,
    /// How often a thread whose innermost region this was, was found runnable or in each kind of wait.
    pub looks: Vec<(Option<Wait>, u64)>,
    /// This is how often it was found in each kind of call. Format 1 has those among the looks.
    #[serde(default)]
    pub blocked_in: Vec<(BlockedCall, u64)>,
}

/// A process's place in a job that `mpirun` or `srun` started.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    pub number: u32,
    pub size: Option<u32>,
    pub host: String,
}
