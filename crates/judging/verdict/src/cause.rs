//! What a program's time can go to. A cause is one row here, and the rest of the crate asks for its properties.

use serde::{Deserialize, Serialize};

/// Where a cause's time is spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spent {
    /// The thread runs the program's code, and the core works or stalls.
    InCore,
    InKernel,
    /// The thread runs a runtime's code, which does none of the program's work.
    InRuntime,
    InMpi,
    /// The thread sleeps or spins until another of its team is done.
    OnTeammates,
    /// The thread is ready, and waits for a CPU.
    InQueue,
    /// The thread sleeps until something outside the program happens.
    Outside,
    Unknown,
}

/// What shows a cause, where there are no hardware counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShownBy {
    /// Samples show the addresses of the data that is waited for.
    Addresses,
    /// No sample shows it. It is inferred from the instructions on which samples gather.
    Landing,
    /// It is what remains when no other cause is found.
    Elimination,
    /// Stacks show it, and without them the timeline hints at it.
    Stacks,
    /// The timeline alone shows it.
    Timeline,
}

macro_rules! causes {
    ($($cause:ident $name:literal $spent:ident $shown:ident [$($detail:ident $detail_name:literal),*],)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Cause { $(#[serde(rename = $name)] $cause,)* }

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Detail { $($(#[serde(rename = $detail_name)] $detail,)*)* }

        impl Cause {
            pub const ALL: &[Self] = &[$(Self::$cause,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$cause => $name,)* }
            }

            pub fn spent(self) -> Spent {
                match self { $(Self::$cause => Spent::$spent,)* }
            }

            pub(crate) fn shown_by(self) -> ShownBy {
                match self { $(Self::$cause => ShownBy::$shown,)* }
            }
        }

        impl Detail {
            pub const ALL: &[Self] = &[$($(Self::$detail,)*)*];

            pub fn name(self) -> &'static str {
                match self { $($(Self::$detail => $detail_name,)*)* }
            }

            fn cause(self) -> Cause {
                match self { $($(Self::$detail => Cause::$cause,)*)* }
            }
        }
    };
}

// The names are part of the JSON output. Only `scale` gives the last three.
causes! {
    Memory        "memory"        InCore      Addresses
        [Bandwidth "bandwidth", Latency "latency", Tlb "tlb", Numa "numa", Capacity "capacity", Conflict "conflict"],
    Compute       "compute"       InCore      Elimination
        [Division "division", Dependency "dependency", Throughput "throughput", Atomics "atomics", Denormals "denormals",
         Exceptions "exceptions", Interpreter "interpreter", Scalar "scalar", Unoptimized "unoptimized",
         Forwarding "forwarding"],
    Gc            "gc"            InRuntime   Stacks      [],
    Allocator     "allocator"     InRuntime   Stacks      [],
    Branches      "branches"      InCore      Landing     [],
    Frontend      "frontend"      InCore      Landing     [],
    Sharing       "sharing"       InCore      Addresses   [False "false", True "true"],
    Locks         "locks"         OnTeammates Stacks      [],
    Imbalance     "imbalance"     OnTeammates Stacks      [],
    Serial        "serial"        OnTeammates Stacks      [],
    CpuStarved    "cpu-starved"   InQueue     Timeline
        [Oversubscribed "oversubscribed", Neighbour "neighbour", Quota "quota", Steal "steal"],
    PageFaults    "page-faults"   InKernel    Stacks      [],
    Syscalls      "syscalls"      InKernel    Stacks      [],
    Waiting       "waiting"       Outside     Timeline
        [Sleep "sleep", Disk "disk", Pipe "pipe", Network "network", Device "device"],
    Communication "communication" InMpi       Stacks      [],
    Idle          "idle"          Outside     Timeline    [],
    Inconclusive  "inconclusive"  Unknown     Elimination [],
    Overhead      "overhead"      InRuntime   Stacks      [],
    ExtraWork     "extra-work"    Unknown     Elimination [],
    Nothing       "none"          Unknown     Timeline    [],
}

/// A cause, with its detail where that is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Class {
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
        Self { cause: detail.cause(), detail: Some(detail) }
    }
}

impl Cause {
    /// Computing is what a program is for, and unexplained time may be that too. Every other cause is a loss.
    pub(crate) fn is_work(self) -> bool {
        self.shown_by() == ShownBy::Elimination
    }

    /// Whether it names a thread that gets nothing done, be it asleep or spinning.
    pub fn is_wait(self) -> bool {
        matches!(self.spent(), Spent::OnTeammates | Spent::InQueue | Spent::Outside)
    }

    /// Whether it lies in the core, and is told without the address of any data.
    pub(crate) fn is_read_from_code(self) -> bool {
        self.spent() == Spent::InCore && self.shown_by() != ShownBy::Addresses
    }
}

impl Class {
    /// This is the one detail that two causes have.
    pub const INTERPRETER_LOCK: Self = Self { cause: Cause::Locks, detail: Some(Detail::Interpreter) };

    /// Whether it goes by a name such as `locks` or `locks:interpreter`.
    pub fn is_named(self, name: &str) -> bool {
        let (cause, detail) = name.split_once(':').map_or((name, None), |(cause, detail)| (cause, Some(detail)));
        cause == self.cause.name() && detail.is_none_or(|detail| self.detail.map(Detail::name) == Some(detail))
    }

    /// A shortage of memory is the one detail that differs from its cause: the thread sleeps until its page is back.
    pub(crate) fn spent(self) -> Spent {
        if self.detail == Some(Detail::Capacity) { Spent::Outside } else { self.cause.spent() }
    }

    /// Whether telling it from its neighbours rests on which instruction a sample lands on.
    pub(crate) fn is_in_core(self) -> bool {
        self.spent() == Spent::InCore
    }
}
