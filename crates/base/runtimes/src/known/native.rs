//! The system libraries of compiled languages, and their allocators.

use crate::Kind::{Allocator, System};
use crate::{Advice, Runtime};

pub const C: Runtime = Runtime {
    source_folders: &["/usr/include/", "/lib/gcc/", "/lib/clang/"],
    locks: &["pthread_mutex_", "pthread_rwlock_", "pthread_spin_", "lll_lock_", "lll_mutex_", "mtx_lock", "flockfile"],
    barriers: &["pthread_barrier_"],
    conditions: &["pthread_cond_"],
    semaphores: &["sem_wait", "sem_timedwait", "sem_clockwait", "new_sem_wait"],
    threading: &["pthread_create", "create_thread", "pthread_join", "pthread_clockjoin", "pthread_timedjoin"],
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
            "libatomic",
            "[vdso]",
        ],
    )
};

pub const CPP: Runtime = Runtime {
    source_folders: &["/include/c++/"],
    namespaces: &["std::", "gnu_cxx::"],
    conditions: &["std::condition_variable"],
    ..Runtime::new("C++", System, &["libstdc++", "libc++"])
};

/// C++ exceptions and Rust's panics go through it, and programs often link it statically.
pub const UNWINDER: Runtime = Runtime {
    exceptions: &[
        "Unwind_RaiseException",
        "Unwind_Resume",
        "Unwind_Find_FDE",
        "cxa_throw",
        "cxa_rethrow",
        "cxa_allocate_exception",
        "cxa_begin_catch",
        "cxa_end_catch",
        "gxx_personality",
    ],
    is_often_linked_in: true,
    ..Runtime::new("Unwinder", System, &["libgcc_s"])
};

pub const FORTRAN: Runtime = Runtime::new("Fortran", System, &["libgfortran"]);

pub const RUST: Runtime = Runtime {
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
};

const REUSE: Advice = Advice::on(
    "allocator",
    "allocate less often: reuse objects and buffers, reserve room first, or keep items in one array or an arena. This allocator is already a fast one.",
);

pub const JEMALLOC: Runtime = Runtime {
    allocator: &[
        "je_malloc",
        "je_free$",
        "je_free_default",
        "je_sdallocx",
        "je_tcache_",
        "je_arena_",
        "rjem_",
        "mallocx$",
        "sdallocx$",
        "rallocx$",
    ],
    is_often_linked_in: true,
    advice: &[REUSE],
    ..Runtime::new("jemalloc", Allocator, &["libjemalloc"])
};

pub const MIMALLOC: Runtime = Runtime {
    allocator: &[
        "mi_malloc",
        "mi_zalloc",
        "mi_calloc",
        "mi_realloc",
        "mi_free$",
        "mi_free_size",
        "mi_free_generic",
        "mi_new$",
        "mi_new_nothrow",
        "mi_new_aligned",
        "mi_heap_malloc",
        "mi_heap_realloc",
    ],
    is_often_linked_in: true,
    advice: &[REUSE],
    ..Runtime::new("mimalloc", Allocator, &["libmimalloc"])
};

pub const TCMALLOC: Runtime = Runtime {
    allocator: &[
        "tc_malloc",
        "tc_calloc",
        "tc_realloc",
        "tc_free$",
        "tc_free_sized",
        "tc_new$",
        "tc_newarray",
        "tc_delete$",
        "tc_deletearray",
        "tc_delete_sized",
        "tcmalloc::",
    ],
    is_often_linked_in: true,
    advice: &[REUSE],
    ..Runtime::new("tcmalloc", Allocator, &["libtcmalloc"])
};

/// The standard interface, and the insides of glibc's and musl's. A program may have a `free_list` of its own, so the short
/// names are whole.
pub const MALLOC: Runtime = Runtime {
    allocator: &[
        "malloc$",
        "calloc$",
        "realloc$",
        "free$",
        "cfree$",
        "memalign$",
        "posix_memalign$",
        "aligned_alloc$",
        "operator new",
        "operator delete",
        "libc_malloc",
        "libc_calloc",
        "libc_realloc",
        "libc_free",
        "int_malloc$",
        "int_free$",
        "int_free_chunk",
        "int_free_merge_chunk",
        "int_realloc$",
        "malloc_consolidate",
        "malloc_alloc_meta",
    ],
    constants: &[
        ("malloc", b"malloc(): unaligned tcache chunk detected"),
        ("malloc", b"malloc(): corrupted top size"),
        ("malloc", b"malloc(): smallbin double linked list corrupted"),
        ("malloc", b"corrupted size vs. prev_size"),
        ("free", b"free(): double free detected in tcache"),
        ("free", b"free(): invalid next size ("),
        ("free", b"double free or corruption ("),
        ("realloc", b"realloc(): invalid old size"),
        // musl has no messages. These are the first of its size classes, in units of 16 bytes.
        (
            "malloc",
            &[1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0, 7, 0, 8, 0, 9, 0, 10, 0, 12, 0, 15, 0, 18, 0, 20, 0, 25, 0, 31, 0],
        ),
    ],
    ..Runtime::new("malloc", Allocator, &[])
};
