//! When each thread lived, who started it, and what its process ran.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ThreadId;

/// Times that come from looks err inwards, so a process that started after another ended is never seen to overlap it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lifetime {
    pub start_ns: u64,
    /// It is None for a thread that outlived the watch.
    pub end_ns: Option<u64>,
    /// Whether a record gave the end, and not a look.
    pub has_exact_end: bool,
    /// This is the first thread of its process, and None for that one itself. Unlike a PID, it is never reused.
    pub leader: Option<ThreadId>,
    pub starter: Option<ThreadId>,
    /// Only a process's first thread has a command line, and not if it ended before a look.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// Whether its process still runs the program of the one that forked it.
    pub is_fork: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transfers: Option<Box<Transfers>>,
}

/// What a thread that spent time in the kernel read and wrote, up to the last look at it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transfers {
    pub until_ns: u64,
    pub reads: Calls,
    pub writes: Calls,
    /// This much of both went to or from a disk.
    pub disk_bytes: u64,
    /// These descriptors had the same target whenever they were listed, which was more than once.
    pub files: BTreeMap<i32, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    pub count: u64,
    pub bytes: u64,
}

/// A thread blocks, or runs again after it had blocked.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    pub time_ns: u64,
    pub thread: ThreadId,
    pub blocks: bool,
}

/// At one look, this many of a process's tasks had left their threads to wait, all with one stack.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parked {
    pub time_ns: u64,
    pub pid: u32,
    pub stack: crate::StackId,
    pub tasks: u32,
}
