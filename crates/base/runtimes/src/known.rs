//! The runtimes that are known. To add one, add its record here.

use crate::Kind::{Compiler, Interpreter, Library, Mpi, OpenMp, System};
use crate::{Advice, Naming, Runtime};

/// Where a program uses several, the advice of the earlier one wins.
pub const RUNTIMES: &[Runtime] = &[
    Runtime {
        source_folders: &["/usr/include/", "/lib/gcc/", "/lib/clang/"],
        locks: &[
            "pthread_mutex_",
            "pthread_rwlock_",
            "pthread_spin_",
            "lll_lock_",
            "lll_mutex_",
            "mtx_lock",
            "flockfile",
        ],
        barriers: &["pthread_barrier_"],
        conditions: &["pthread_cond_"],
        semaphores: &["sem_wait", "sem_timedwait", "sem_clockwait", "new_sem_wait"],
        threading: &["pthread_create", "create_thread", "pthread_join", "pthread_clockjoin", "pthread_timedjoin"],
        housekeeping: &[
            "malloc",
            "calloc",
            "realloc",
            "free",
            "cfree",
            "libc_malloc",
            "libc_calloc",
            "libc_realloc",
            "libc_free",
            "int_malloc",
            "int_free",
        ],
        ..Runtime::new(
            "C",
            System,
            &[
                "libc.",
                "libc-",
                "ld-",
                "libm.",
                "libm-",
                "libmvec",
                "libpthread",
                "librt.",
                "libdl.",
                "libgcc_s",
                "libatomic",
                "[vdso]",
            ],
        )
    },
    Runtime {
        source_folders: &["/include/c++/"],
        namespaces: &["std::", "gnu_cxx::"],
        conditions: &["std::condition_variable"],
        housekeeping: &["operator new", "operator delete"],
        ..Runtime::new("C++", System, &["libstdc++", "libc++"])
    },
    Runtime::new("Fortran", System, &["libgfortran"]),
    Runtime {
        source_folders: &["/rustc/", "/rust/deps/", "/lib/rustlib/"],
        namespaces: &["std::", "core::", "alloc::"],
        locks: &[
            "std::sys::sync::mutex",
            "std::sys::sync::rwlock",
            "std::sync::poison::mutex",
            "std::sync::poison::rwlock",
            "std::sync::mutex",
            "std::sync::rwlock",
            "parking_lot::raw_",
        ],
        barriers: &["std::sync::barrier"],
        conditions: &["std::sys::sync::condvar"],
        threading: &["rayon_core::sleep", "crossbeam_deque", "crossbeam_epoch"],
        thread_counts: &["RAYON_NUM_THREADS"],
        ..Runtime::new("Rust", System, &["libstd-"])
    },
    Runtime {
        locks: &["sync.(*Mutex)"],
        thread_counts: &["GOMAXPROCS"],
        housekeeping: &["runtime.gc", "runtime.mallocgc", "runtime.bgsweep", "runtime.bgscavenge"],
        task_roots: &["runtime.goexit", "runtime.mcall", "runtime.systemstack"],
        ..Runtime::new("Go", Library, &[])
    },
    Runtime {
        locks: &["take_gil", "drop_gil", "PyEval_RestoreThread"],
        semaphores: &["PyThread_acquire_lock"],
        thread_counts: &["NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS"],
        naming: Some(Naming { language: "Python", remedy: "`python -X perf` (3.12 or later), recorded with -g," }),
        advice: &[
            Advice {
                cause: "locks",
                beside: Some("_multiprocessing"),
                text: "its processes take turns at a queue or lock: hand out larger pieces (chunksize), and hold locks briefly.",
            },
            Advice {
                cause: "locks",
                beside: None,
                text: "Python's threads take turns at the interpreter's lock: use processes, or libraries that release it. Hold your own locks briefly.",
            },
        ],
        housekeeping: &["gc_collect", "PyGC_Collect", "collect_with_callback"],
        ..Runtime::new("CPython", Interpreter, &["python", "libpython"])
    },
    Runtime {
        locks: &["ObjectMonitor::enter"],
        naming: Some(Naming {
            language: "Java",
            remedy: "`-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer` (JDK 17 or later)",
        }),
        advice: &[Advice {
            cause: "page-faults",
            beside: None,
            text: "allocate less, keep the heap at one size (-Xms as -Xmx), and use huge pages (-XX:+UseTransparentHugePages).",
        }],
        housekeeping: &["VMThread::run", "GangWorker::run", "WorkerThread::run", "ConcurrentGCThread::run"],
        ..Runtime::new("HotSpot", Compiler, &["libjvm."])
    },
    Runtime {
        locks: &[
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
        ],
        barriers: &[
            "GOMP_barrier",
            "GOMP_loop_end",
            "gomp_barrier_",
            "gomp_team_barrier_",
            "kmpc_barrier",
            "kmp_barrier",
            "kmp_fork_barrier",
            "kmp_join_barrier",
        ],
        regions: &["GOMP_parallel", "kmpc_fork_call", "kmp_invoke_microtask"],
        outline_marks: &["._omp_fn.", ".omp_outlined", ".omp_task_entry", "..omp_par", ".DIR.OMP.", ".extracted"],
        thread_counts: &["OMP_NUM_THREADS"],
        advice: &[
            Advice {
                cause: "locks",
                beside: None,
                text: "move work out of the critical section, or replace it with a reduction or data for each thread.",
            },
            Advice {
                cause: "imbalance",
                beside: None,
                text: "use schedule(dynamic) or schedule(guided), or split the work into smaller and more even pieces.",
            },
        ],
        ..Runtime::new("OpenMP", OpenMp, &["libgomp", "libomp", "libiomp"])
    },
    Runtime {
        entry_points: &["PMPI_", "MPI_"],
        rank_variables: &[
            ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
            ["PMI_RANK", "PMI_SIZE"],
            ["PALS_RANKID", "PMI_SIZE"],
            ["PMIX_RANK", "SLURM_STEP_NUM_TASKS"],
            ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
        ],
        collectives: &[
            "MPI_Barrier",
            "MPI_Allreduce",
            "MPI_Allgather",
            "MPI_Alltoall",
            "MPI_Reduce_scatter",
            "MPI_Init",
            "MPI_Finalize",
        ],
        ..Runtime::new(
            "MPI",
            Mpi,
            &[
                "libmpi.",
                "libmpi_",
                "libmpich",
                "libmpifort",
                "libmpicxx",
                "libopen-pal",
                "libopen-rte",
                "libpmix",
                "libmca_common",
                "mca_",
            ],
        )
    },
    Runtime {
        thread_counts: &["MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS"],
        ..Runtime::new("BLAS", Library, &[])
    },
    Runtime { thread_counts: &["JULIA_NUM_THREADS"], ..Runtime::new("Julia", Library, &[]) },
    Runtime {
        naming: Some(Naming {
            language: "JavaScript",
            remedy: "`node --perf-basic-prof --interpreted-frames-native-stack`",
        }),
        housekeeping: &[
            "v8::internal::Heap::",
            "v8::internal::Scavenger",
            "v8::internal::ConcurrentMarking",
            "v8::internal::Sweeper",
        ],
        ..Runtime::new("Node", Compiler, &["node", "libnode."])
    },
    Runtime {
        naming: Some(Naming { language: "JavaScript", remedy: "`deno run --v8-flags=--perf-basic-prof`" }),
        ..Runtime::new("Deno", Compiler, &["deno"])
    },
    Runtime {
        naming: Some(Naming { language: ".NET", remedy: "`DOTNET_PerfMapEnabled=1`" }),
        ..Runtime::new(".NET", Compiler, &["libcoreclr."])
    },
    Runtime {
        naming: Some(Naming { language: "Mono", remedy: "`mono --jitmap`" }),
        ..Runtime::new("Mono", Compiler, &["mono", "libmono"])
    },
    Runtime {
        naming: Some(Naming { language: "Erlang", remedy: "`erl +JPperf true`" }),
        ..Runtime::new("BEAM", Compiler, &["beam.smp"])
    },
    Runtime {
        naming: Some(Naming { language: "WebAssembly", remedy: "`wasmtime --profile=perfmap`" }),
        ..Runtime::new("Wasmtime", Compiler, &["wasmtime"])
    },
    Runtime {
        naming: Some(Naming { language: "Ruby", remedy: "`ruby --yjit --yjit-perf` (3.3 or later)" }),
        ..Runtime::new("Ruby", Compiler, &["ruby", "libruby"])
    },
    Runtime {
        naming: Some(Naming { language: "PHP", remedy: "`php -d opcache.jit_debug=0x10`" }),
        ..Runtime::new("PHP", Compiler, &["php", "libphp"])
    },
];

/// Returns the runtime that a module is part of, by the module's path or file name.
pub fn runtime_of(path: &str) -> Option<&'static Runtime> {
    let file_name = path.rsplit('/').next().unwrap_or_default();
    RUNTIMES.iter().find(|runtime| runtime.owns(file_name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_may_follow_a_name_but_more_letters_may_not() {
        let name = |path| runtime_of(path).map(|runtime| runtime.name);
        assert_eq!(
            ["/usr/bin/python3.11", "ld-linux-x86-64.so.2", "mca_btl_vader.so"].map(name),
            ["CPython", "C", "MPI"].map(Some)
        );
        assert_eq!(["nodes", "node_exporter", "/opt/node/program", "libcrypto.so.3"].map(name), [None; 4]);
    }
}
