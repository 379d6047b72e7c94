//! CPython.

use crate::Kind::Interpreter;
use crate::{Advice, Naming, Runtime, When};

const POOL_PLUMBING: &[&str] = &["/multiprocessing/", "/concurrent/futures/process"];

pub const CPYTHON: Runtime = Runtime {
    extensions: &[".py"],
    source_folders: &["/lib/python3.", "/lib64/python3.", "<frozen "],
    package_folders: &["/site-packages/", "/dist-packages/"],
    evaluators: &["PyEval_EvalFrameDefault", "TAIL_CALL_"],
    call_plumbing: &[
        "PyObject_Vectorcall",
        "PyObject_Call",
        "PyObject_MakeTpCall",
        "PyVectorcall",
        "PyFunction_Vectorcall",
        "PyEval_",
        "call_function",
        "do_call_core",
        "cfunction_",
        "method_vectorcall",
        "Py_",
        "PyStackRef",
        "PyInterpreterFrame",
    ],
    locks: &["take_gil", "drop_gil", "PyEval_RestoreThread"],
    has_global_lock: true,
    semaphores: &["PyThread_acquire_lock"],
    collector: &["gc_collect", "PyGC_Collect", "collect_with_callback", "Py_RunGC"],
    exceptions: &["PyTraceBack_Here", "PyErr_SetObject", "PyErr_NormalizeException", "do_raise"],
    thread_counts: &["NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS"],
    naming: Some(Naming {
        language: "Python",
        flags: &["-X", "perf"],
        variable: "",
        proviso: " (3.12 or later), recorded with -g,",
    }),
    advice: &[
        Advice {
            cause: Advice::ANY_CAUSE,
            when: When::MostlyIn(POOL_PLUMBING),
            text: "the pool spends more on passing work around than on doing it. Hand out larger pieces (chunksize), and send indices or file names instead of large objects.",
        },
        Advice::on(
            "locks:interpreter",
            "only one thread runs Python at a time. Use processes (ProcessPoolExecutor, multiprocessing), a library that releases the lock, or a free-threaded build.",
        ),
        Advice {
            cause: "locks",
            when: When::Beside("_multiprocessing"),
            text: "its processes take turns at a queue or lock: hand out larger pieces (chunksize), and hold locks briefly.",
        },
        Advice::on(
            "gc",
            "each collection walks the objects that are still alive. Call gc.freeze() once they are built, gc.disable() while building them, or raise gc.set_threshold().",
        ),
        Advice::on(
            "memory:bandwidth",
            "each array operation is a pass over all the data. Apply all the steps to one slice that fits the cache before the next, work in place (out=), or use float32.",
        ),
        Advice::on(
            "memory",
            "keep the data in arrays (NumPy, array) or in objects with __slots__, and visit it in order.",
        ),
        Advice::on(
            "page-faults",
            "large temporary arrays and strings get fresh pages each time. Work in place (out=, +=) or on smaller pieces, or keep freed memory (MALLOC_TRIM_THRESHOLD_, MALLOC_MMAP_THRESHOLD_).",
        ),
        Advice::on(
            "allocator",
            "make fewer temporary objects and arrays: work in place, join strings once, and reuse buffers.",
        ),
        Advice::on(
            "serial",
            "make this code do less, or share it among processes (ProcessPoolExecutor): more threads will not run Python at once.",
        ),
        Advice::on_patterns(&["sre_ucs", "sre_SRE_Pattern_", "sre_match", "sre_search"]),
        Advice::on(
            "compute:exceptions",
            "test for the common case (dict.get, `in`, a check first) instead of raising for it.",
        ),
        Advice::on(
            "compute:interpreter",
            "make this line do less or run less often: a set or dict for lookups, a simpler pattern, results kept. Or hand a loop over numbers to NumPy, Numba or Cython.",
        ),
    ],
    ..Runtime::new("CPython", Interpreter, &["python", "libpython"])
};
