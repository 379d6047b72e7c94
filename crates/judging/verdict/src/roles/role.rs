//! What the names of threading runtimes' own functions say about a call stack.

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Role {
    pub lock: bool,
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
    /// Some frame allocates, frees or collects memory for a runtime.
    pub housekeeping: bool,
    /// The innermost frame is in an interpreter or a virtual machine, and has no name.
    pub unnamed_runtime: bool,
    /// It is the stack of a task that a runtime moves between threads.
    pub task: bool,
}
