//! What the names of runtimes' own functions say about a call stack.

/// Work that a runtime does for the program. Under several of them, the later one counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Duty {
    Scheduling,
    /// Nothing names the code, and most time in its file is a collector's.
    LikelyCollection,
    Allocation,
    /// A collector will free what is handed out.
    CollectedAllocation,
    Exceptions,
    /// The runtime has stopped all its threads.
    Pause,
    Collection,
    BackgroundCollection,
    DeviceWait,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Role {
    pub lock: bool,
    /// The lock is the one that lets a thread run an interpreter.
    pub global_lock: bool,
    pub barrier: bool,
    pub condition: bool,
    pub semaphore: bool,
    /// Starting or joining a thread, handing out work, or in a library that an OpenMP runtime called.
    pub threading: bool,
    /// Whether the innermost frame is in an OpenMP runtime, or in any system library.
    pub in_openmp: bool,
    pub(super) in_library: bool,
    /// Inside an OpenMP parallel region, or the runtime that starts one.
    pub region: bool,
    /// Anywhere under a call of MPI.
    pub mpi: bool,
    pub duty: Option<Duty>,
    /// This many frames lie inside the outermost that has a duty.
    pub duty_depth: usize,
    /// The innermost frame is in an interpreter.
    pub in_interpreter: bool,
    /// Anywhere under a GPU's runtime.
    pub device: bool,
    /// The innermost frame is in an interpreter or a virtual machine, has no name, and may be its collector.
    pub unnamed_runtime: bool,
    /// It is the stack of a task that a runtime moves between threads.
    pub task: bool,
    /// Such a task is at a channel, sleeps, or waits for a descriptor.
    pub channel: bool,
    pub task_sleep: bool,
    pub task_poll: bool,
}
