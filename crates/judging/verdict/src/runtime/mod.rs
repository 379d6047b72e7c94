//! What the names of threading runtimes' own functions say about a call stack.
//!
//! Only the interfaces of libraries are matched, never a program's own names.

pub(crate) mod mpi;
mod semaphores;

use stallscope_evidence::{Recording, StackId};

use crate::places::is_system;

const LOCKS: &[&str] = &[
    "pthread_mutex_",
    "pthread_rwlock_",
    "pthread_spin_",
    "lll_lock_",
    "lll_mutex_",
    "mtx_lock",
    "flockfile",
    "GOMP_critical",
    "GOMP_atomic",
    "gomp_mutex_",
    "omp_set_lock",
    "omp_unset_lock",
    "omp_set_nest_lock",
    "kmpc_set_lock",
    "kmpc_unset_lock",
    "kmpc_critical",
    "kmpc_end_critical",
    "kmp_acquire_",
    "take_gil",
    "drop_gil",
    "PyEval_RestoreThread",
    "std::sys::sync::mutex",
    "std::sys::sync::rwlock",
    "std::sync::poison::mutex",
    "std::sync::poison::rwlock",
    "std::sync::mutex",
    "std::sync::rwlock",
    "parking_lot::raw_",
    "sync.(*Mutex)",
    "ObjectMonitor::enter",
];
const BARRIERS: &[&str] = &[
    "pthread_barrier_",
    "GOMP_barrier",
    "GOMP_loop_end",
    "gomp_barrier_",
    "gomp_team_barrier_",
    "kmpc_barrier",
    "kmp_barrier",
    "kmp_fork_barrier",
    "kmp_join_barrier",
    "std::sync::barrier",
];
const SEMAPHORES: &[&str] = &["sem_wait", "sem_timedwait", "sem_clockwait", "new_sem_wait", "PyThread_acquire_lock"];
const CONDITIONS: &[&str] = &["pthread_cond_", "std::sys::sync::condvar", "std::condition_variable"];
const THREADING: &[&str] = &[
    "pthread_create",
    "create_thread",
    "pthread_join",
    "pthread_clockjoin",
    "rayon_core::sleep",
    "crossbeam_deque",
    "crossbeam_epoch",
];
/// The thread that starts a parallel region runs its part under one of these.
const REGIONS: &[&str] = &["GOMP_parallel", "kmpc_fork_call", "kmp_invoke_microtask"];
const OPENMP_LIBRARIES: &[&str] = &["libgomp", "libomp", "libiomp"];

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
    in_library: bool,
    /// Inside an OpenMP parallel region, or the runtime that starts one.
    pub region: bool,
    /// Anywhere under a call of MPI.
    pub mpi: bool,
}

pub(crate) struct Roles(Vec<Role>);

impl Roles {
    pub fn of(recording: &Recording) -> Self {
        let of_frame = recording.frames.iter().map(|frame| {
            let module = recording.module(frame.module);
            let source = module.source_at(frame.address);
            let names = || source.iter().filter_map(|source| source.function.as_deref()).map(bare);
            let is = |prefixes: &[&str]| names().any(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)));
            let in_openmp = OPENMP_LIBRARIES.iter().any(|library| module.file_name().starts_with(library));
            let region = in_openmp || is(REGIONS) || source.iter().any(|source| source.outlined);
            Role {
                lock: is(LOCKS),
                barrier: is(BARRIERS),
                condition: is(CONDITIONS),
                semaphore: is(SEMAPHORES),
                threading: is(THREADING),
                in_openmp,
                in_library: is_system(module, None),
                region,
                mpi: mpi::is_inside(module, frame.address),
            }
        });
        let of_frame: Vec<Role> = of_frame.collect();
        let roles = recording.stacks.iter().map(|stack| {
            let frames = || stack.iter().map(|id| of_frame[id.index()]);
            // Wrappers lie close to the leaf. A name further out is a caller that holds the lock.
            let depth = frames().take_while(|role| role.in_library).count().max(5);
            let near = |has: fn(&Role) -> bool| frames().take(depth).any(|role| has(&role));
            let (barrier, condition) = (near(|role| role.barrier), near(|role| role.condition));
            let region = frames().any(|role| role.region);
            Role {
                lock: near(|role| role.lock) && !barrier,
                barrier,
                condition,
                semaphore: near(|role| role.semaphore),
                threading: frames()
                    .take(frames().take_while(|role| role.in_library).count().max(1))
                    .any(|role| role.threading || role.in_openmp),
                region,
                mpi: frames().any(|role| role.mpi),
                ..frames().next().unwrap_or_default()
            }
        });
        let mut roles: Vec<Role> = roles.collect();
        for stack in semaphores::used_as_locks(recording, |stack| roles[stack.index()].semaphore) {
            roles[stack.index()].lock = true;
        }
        Self(roles)
    }

    pub fn at(&self, stack: StackId) -> Role {
        self.0[stack.index()]
    }
}

/// A name without glibc's internal prefixes or the bracket of a Rust method.
pub(crate) fn bare(name: &str) -> &str {
    name.trim_start_matches("__GI_").trim_start_matches(['_', '<'])
}
