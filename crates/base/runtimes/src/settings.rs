//! The settings that change a program's speed without a rebuild.

pub struct Setting {
    /// Of the settings in one group, only one can hold.
    pub group: &'static str,
    pub needs: Needs,
    /// It is worth a try where one of these causes takes time.
    pub causes: &'static [&'static str],
    /// A value may have `{cpus}`, `{half}` for half of them, `{library}`, and in megabytes `{heap}` and its `{limit}`.
    pub variables: &'static [(&'static str, &'static str)],
    /// These words come before the command.
    pub launcher: &'static [&'static str],
    /// Whether it may take several times the memory.
    pub is_hungry: bool,
    /// If there are any, it has an effect only on a program that links one of these functions.
    pub functions: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    /// The program allocates from glibc.
    Glibc,
    /// As `Glibc`, and a library of one of these names is installed.
    Library(&'static [&'static str]),
    /// It runs the runtime of this name.
    Runtime(&'static str),
    SeveralNodes,
}

/// These variables are lists with such a separator, so what the user has set in them stays.
pub const LISTS: [(&str, &str); 4] =
    [("GLIBC_TUNABLES", ":"), ("LD_PRELOAD", ":"), ("_JAVA_OPTIONS", " "), ("NODE_OPTIONS", " ")];

const fn setting(
    group: &'static str,
    needs: Needs,
    causes: &'static [&'static str],
    variables: &'static [(&'static str, &'static str)],
) -> Setting {
    Setting { group, needs, causes, variables, launcher: &[], is_hungry: false, functions: &[] }
}

const fn hungry(setting: Setting) -> Setting {
    Setting { is_hungry: true, ..setting }
}

/// Only a loop with `schedule(runtime)` asks for a schedule.
const fn schedule(variables: &'static [(&'static str, &'static str)]) -> Setting {
    let functions = &[
        "GOMP_loop_runtime_next",
        "GOMP_loop_nonmonotonic_runtime_next",
        "GOMP_loop_maybe_nonmonotonic_runtime_next",
        "GOMP_loop_ull_maybe_nonmonotonic_runtime_next",
        "__kmpc_dispatch_next_4",
        "__kmpc_dispatch_next_4u",
        "__kmpc_dispatch_next_8",
        "__kmpc_dispatch_next_8u",
    ];
    Setting { functions, ..setting("schedule", OPENMP, &["imbalance", "sharing"], variables) }
}

const CHURN: &[&str] = &["page-faults", "allocator"];
const WAITS: &[&str] = &["imbalance", "serial", "cpu-starved:oversubscribed", "syscalls"];
const CROWDING: &[&str] = &["cpu-starved", "locks", "sharing", "imbalance", "memory:bandwidth", "syscalls"];
const PLACEMENT: &[&str] =
    &["memory:bandwidth", "memory:latency", "memory:numa", "imbalance", "cpu-starved:oversubscribed"];
const COLLECTING: &[&str] = &["gc", "allocator"];
const OPENMP: Needs = Needs::Runtime("OpenMP");
const PRELOAD: &[(&str, &str)] = &[("LD_PRELOAD", "{library}")];

#[rustfmt::skip]
pub const SETTINGS: &[Setting] = &[
    setting("malloc", Needs::Glibc, CHURN, &[("GLIBC_TUNABLES", "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4294967295")]),
    setting("pages", Needs::Glibc, &["memory:latency", "memory:bandwidth", "memory:tlb", "page-faults"], &[("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")]),
    setting("malloc", Needs::Library(&["libjemalloc.so.2"]), CHURN, PRELOAD),
    setting("malloc", Needs::Library(&["libmimalloc.so.3", "libmimalloc.so.2"]), CHURN, PRELOAD),
    setting("malloc", Needs::Library(&["libtcmalloc_minimal.so.4", "libtcmalloc.so.4"]), CHURN, PRELOAD),
    setting("binding", OPENMP, PLACEMENT, &[("OMP_PLACES", "cores"), ("OMP_PROC_BIND", "spread")]),
    setting("waiting", OPENMP, WAITS, &[("OMP_WAIT_POLICY", "active")]),
    setting("waiting", OPENMP, WAITS, &[("OMP_WAIT_POLICY", "passive")]),
    schedule(&[("OMP_SCHEDULE", "static")]),
    schedule(&[("OMP_SCHEDULE", "dynamic,16")]),
    setting("threads", OPENMP, &["cpu-starved", "compute"], &[("OMP_NUM_THREADS", "{cpus}")]),
    setting("threads", OPENMP, CROWDING, &[("OMP_NUM_THREADS", "{half}")]),
    setting("blas", Needs::Runtime("BLAS"), WAITS, &[("OPENBLAS_NUM_THREADS", "1"), ("MKL_NUM_THREADS", "1"), ("BLIS_NUM_THREADS", "1")]),
    Setting { launcher: &["numactl", "--interleave=all"], ..setting("nodes", Needs::SeveralNodes, &["memory"], &[]) },
    setting("heap", Needs::Runtime("Go"), COLLECTING, &[("GOGC", "200")]),
    hungry(setting("heap", Needs::Runtime("Go"), COLLECTING, &[("GOGC", "600")])),
    // Unlike JAVA_TOOL_OPTIONS, this variable overrides the command line.
    hungry(setting("heap", Needs::Runtime("HotSpot"), COLLECTING, &[("_JAVA_OPTIONS", "-Xms{heap}m -Xmx{limit}m")])),
    setting("collector", Needs::Runtime("HotSpot"), COLLECTING, &[("_JAVA_OPTIONS", "-XX:+UseParallelGC")]),
    hungry(setting("heap", Needs::Runtime("Node"), COLLECTING, &[("NODE_OPTIONS", "--max-semi-space-size=128")])),
];
