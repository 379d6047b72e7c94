//! Go, whose runtime is part of every program.

use crate::Kind::Library;
use crate::{Advice, Runtime};

pub const GO: Runtime = Runtime {
    extensions: &[".go"],
    source_folders: &["/src/runtime/", "/src/internal/bytealg/"],
    source_endings: &[".go", ".s"],
    package_folders: &["/pkg/mod/"],
    standard_packages: &[
        "archive",
        "bufio",
        "bytes",
        "cmp",
        "compress",
        "container",
        "context",
        "crypto",
        "database",
        "encoding",
        "errors",
        "fmt",
        "hash",
        "html",
        "image",
        "internal",
        "io",
        "iter",
        "log",
        "maps",
        "math",
        "mime",
        "net",
        "os",
        "path",
        "reflect",
        "regexp",
        "runtime",
        "slices",
        "sort",
        "strconv",
        "strings",
        "sync",
        "syscall",
        "text",
        "time",
        "unicode",
    ],
    locks: &["sync.(*Mutex)", "sync.(*RWMutex)", "internal/sync.(*Mutex)"],
    barriers: &["sync.(*WaitGroup).Wait"],
    scheduler: &[
        "runtime.schedule$",
        "runtime.park_m",
        "runtime.findRunnable",
        "runtime.findrunnable",
        "runtime.wakep",
        "runtime.sysmon",
        "runtime.ready$",
    ],
    channels: &["runtime.chansend", "runtime.chanrecv", "runtime.selectgo"],
    task_sleeps: &["time.Sleep"],
    task_polls: &["internal/poll.runtime_pollWait", "runtime.netpollblock"],
    thread_counts: &["GOMAXPROCS"],
    collector: &[
        "runtime.gcAssistAlloc",
        "runtime.gcStart",
        "runtime.gcDrain",
        "runtime.gcMark",
        "runtime.gcWriteBarrier",
        "gcWriteBarrier",
        "runtime.wbBufFlush",
        "runtime.sweepone",
        "runtime.(*sweepLocked).sweep",
        "runtime.GC$",
        "runtime.scanobject",
        "runtime.markroot",
    ],
    background_collector: &["runtime.gcBgMarkWorker", "runtime.bgsweep", "runtime.bgscavenge"],
    collected_allocation: &["runtime.mallocgc", "runtime.newobject", "runtime.makeslice", "runtime.(*mheap).alloc"],
    exceptions: &["runtime.gopanic"],
    task_roots: &["runtime.goexit", "runtime.mcall", "runtime.systemstack"],
    advice: &[
        Advice::on(
            "gc",
            "GOGC=400 collects a quarter as often, for a heap of up to 2.5 times the size (GOMEMLIMIT caps it). Or allocate less here: reuse objects, and size slices first.",
        ),
        Advice::on(
            "allocator",
            "allocate less here: reuse objects (sync.Pool), size slices and maps first, and build strings in a strings.Builder.",
        ),
        Advice::on(
            "page-faults",
            "allocate less. If the same room is made again and again, reuse it, or raise GOGC so that the heap keeps its pages.",
        ),
        Advice::on(
            "locks",
            "do the work before Lock, or share less: data for each goroutine, several mutexes, or sync/atomic.",
        ),
        Advice::on(
            "imbalance",
            "split the work into smaller pieces that the goroutines take from a channel, largest first.",
        ),
        Advice::on_patterns(&["regexp."]),
        Advice::on("compute:exceptions", "return an error instead of panicking."),
    ],
    ..Runtime::new("Go", Library, &[])
};

/// Go's code keeps the address of the running goroutine in this register, since 1.17.
pub const fn task_register(is_arm64: bool) -> usize {
    if is_arm64 { 28 } else { 14 }
}
