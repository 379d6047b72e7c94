//! What each thread did with its time, on and off the CPU.

use serde::{Deserialize, Serialize};

use crate::{StackId, ThreadId, WaitId};

/// On long runs, one entry with `pid` 0 stands for all threads that lived for less than a tick.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
}

/// A stretch of time that begins where the one before ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tick {
    pub end_ns: u64,
    /// One for each thread that lived during it, in order of `thread`.
    pub slices: Vec<Slice>,
}

/// How a thread spent a tick. The kernel counts late, so time can show up a tick after it was spent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    pub thread: ThreadId,
    pub running_us: u64,
    /// Runnable, and waiting for a CPU.
    pub queued_us: u64,
    /// The part of `running_us` spent in the kernel.
    pub system_us: u64,
    pub faults: u64,
    /// As seen at the end of the tick.
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Runnable,
    InCall(WaitId, Option<StackId>),
    /// A stopped thread is in no call. Format 1 has this for every wait, without the facts behind it.
    Blocked(Wait, Option<StackId>),
    Exited,
}

impl State {
    pub fn is_blocked(self) -> bool {
        matches!(self, Self::InCall(..) | Self::Blocked(..))
    }

    pub fn stack(self) -> Option<StackId> {
        if let Self::InCall(_, stack) | Self::Blocked(_, stack) = self { stack } else { None }
    }

    pub fn call(self) -> Option<WaitId> {
        if let Self::InCall(call, _) = self { Some(call) } else { None }
    }
}

/// What a blocked thread waits for, going by its system call and that call's arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    Lock,
    /// Any other futex: a condition variable, a barrier, a parked pool.
    Condition,
    TimedCondition,
    /// The end of another thread.
    Join,
    /// The end of a child process, or a signal.
    Child,
    Sleep,
    Disk,
    /// A page fault that needs I/O.
    Paging,
    /// The kernel's lock on the address space, in a page fault or while mapping memory.
    AddressSpace,
    Pipe,
    Terminal,
    /// A socket that the program connected, or room to send on any socket.
    Reply,
    /// A listening socket, or a connection that it accepted.
    Requests,
    /// An event loop that watches both kinds of socket.
    RequestsOrReply,
    /// The end of a garbage collection.
    Collector,
    /// A GPU or the like.
    Device,
    /// Stopped by a signal or a debugger.
    Stopped,
    Unknown,
}
