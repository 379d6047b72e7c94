//! The facts of a wait: the call in which a thread is blocked, and what that call refers to.

use serde::{Deserialize, Serialize};

use crate::{ImageId, ThreadId};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct BlockedCall {
    /// It is None outside any call, as in a page fault, and where the kernel does not say.
    pub name: Option<String>,
    /// Whether the kernel does not say, as gVisor never does.
    pub is_hidden: bool,
    pub is_uninterruptible: bool,
    /// This is the kernel function in which it sleeps. It is read only where the call says too little.
    pub channel: Option<String>,
    pub timeout: Timeout,
    /// Whether the call lets in signals that are otherwise blocked.
    pub awaits_signals: bool,
    /// The first of these to be ready ends the wait.
    pub objects: Vec<Awaited>,
    /// These are the first few sockets of its process. They are listed only if it waits for a signal or a semaphore.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held_sockets: Vec<Side>,
    /// It waits to enter the monitor of an object of this class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub monitor: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timeout {
    #[default]
    Never,
    AfterUs(u64),
    /// It is a point in time, or its length could not be read.
    Sometime,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    Futex(Futex),
    Child {
        pid: u32,
    },
    File {
        path: String,
    },
    Pipe(Ends),
    Socket {
        side: Side,
        last_word: Option<LastWord>,
        ends: Ends,
    },
    Terminal,
    Timer,
    Signals,
    /// This is an io_uring, with the codes of the operations that wait for a descriptor.
    Ring {
        polled: Vec<u8>,
    },
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Futex {
    pub address: u64,
    pub image: Option<ImageId>,
    /// This is the second argument of `futex`. The newer calls are given the one that does the same.
    pub operation: i32,
    pub value: u32,
    /// This thread of the job is named where a mutex keeps its owner.
    pub owner: Option<ThreadId>,
    /// Whether it lies in the waiter's own innermost frames.
    pub is_on_own_stack: bool,
}

/// The two ends of a pipe or a connection, by inode. Both ends of a pipe have the same one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ends {
    pub own: u64,
    pub other: u64,
    /// These processes of the job held the other end at the time. Each is given by its first thread.
    pub peers: Vec<ThreadId>,
    /// Any process may yet open a pipe that has a name.
    #[serde(default)]
    pub is_named: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Listening,
    Accepted,
    Connected,
    /// A Unix socket without a name is a client, or one end of a pair.
    Unnamed,
}

/// Which end of a TCP connection sent data last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LastWord {
    Ours,
    /// The other end has never sent any.
    OnlyOurs,
    Theirs,
    Nobody,
}

/// A thread was seen to call for the waking of those who sleep at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FutexWake {
    pub address: u64,
    pub thread: ThreadId,
}

impl BlockedCall {
    pub fn futex(&self) -> Option<&Futex> {
        self.objects.iter().find_map(|object| if let Awaited::Futex(futex) = object { Some(futex) } else { None })
    }

    pub fn ends(&self) -> impl Iterator<Item = &Ends> {
        self.objects.iter().filter_map(|object| match object {
            Awaited::Pipe(ends) | Awaited::Socket { ends, .. } => Some(ends),
            _ => None,
        })
    }

    /// Returns every thread that it names.
    pub fn threads(&self) -> impl Iterator<Item = ThreadId> {
        self.ends().flat_map(|ends| ends.peers.iter().copied()).chain(self.futex().and_then(|futex| futex.owner))
    }

    /// Returns it without what tells one wait of a kind from the next, so that counts of them stay few.
    pub fn generalized(&self) -> Self {
        let mut objects = Vec::from_iter(self.objects.iter().map(|object| match *object {
            Awaited::Futex(Futex { operation, value, is_on_own_stack, .. }) => {
                let value = if value == u32::MAX { value } else { (value & 1 << 31) | (value & !(1 << 31)).min(3) };
                Awaited::Futex(Futex { operation, value, is_on_own_stack, ..Futex::default() })
            }
            Awaited::Child { .. } => Awaited::Child { pid: 0 },
            Awaited::File { .. } => Awaited::File { path: String::new() },
            Awaited::Pipe(_) => Awaited::Pipe(Ends::default()),
            Awaited::Socket { side, last_word, .. } => Awaited::Socket { side, last_word, ends: Ends::default() },
            ref other => other.clone(),
        }));
        objects.dedup();
        let timeout = if self.timeout == Timeout::Never { Timeout::Never } else { Timeout::Sometime };
        Self { objects, timeout, ..self.clone() }
    }
}
