//! Each cause in plain words. A new cause needs one row here.

use stallscope_verdict::{Cause, Class, Detail, Finding, Form};

use crate::units::percent;

pub(crate) const FIRST_TOUCH: &str = "initialize the data in parallel, split as it is later used, since a page lands on the \
    node that first touches it; keep threads in place with OMP_PROC_BIND=spread. Failing that, `numactl --interleave=all`.";

pub(crate) struct Words {
    pub title: &'static str,
    /// These words follow a share of the time.
    pub time: &'static str,
    /// These words follow "Try:". `{cache}` stands for the core's own cache.
    pub advice: &'static str,
}

pub(crate) fn words(Class { cause, detail }: Class) -> Words {
    let (title, time, advice) = match cause {
        Cause::Memory => (
            "Memory-bound",
            "goes to waiting for memory",
            "visit the data in the order it is laid out, shrink it to fit {cache}, or batch lookups and prefetch them.",
        ),
        Cause::Compute => {
            ("Compute-bound", "goes to the core's own work", "make the functions above do less or be called less.")
        }
        Cause::Gc => (
            "Garbage collection",
            "goes to the collector",
            "allocate less, keep less alive, or give the heap more room.",
        ),
        Cause::Allocator => (
            "Allocation",
            "goes to allocating and freeing memory",
            "allocate less often: reuse objects and buffers, reserve room first, or keep items in one array or an arena. Or try jemalloc, mimalloc or tcmalloc, linked in or through LD_PRELOAD.",
        ),
        Cause::Branches => (
            "Branch-bound",
            "goes to mispredicted branches",
            "sort or group the data so that the branch is predictable, or replace it with arithmetic or a table.",
        ),
        Cause::Frontend => (
            "Front-end-bound",
            "goes to fetching and decoding code",
            "build with profile-guided and link-time optimization, inline and unroll less, or run each piece of code on a batch of items.",
        ),
        Cause::Sharing => (
            "True sharing",
            "goes to shared data moving between cores",
            "keep a copy for each thread and combine them at the end, as a reduction does.",
        ),
        Cause::Locks => (
            "Lock contention",
            "goes to waiting for a lock",
            "do the work before taking the lock, take it less often, or split the data among several locks.",
        ),
        Cause::Imbalance => (
            "Load imbalance",
            "goes to threads waiting for a slower one",
            "split the work into smaller pieces that threads take from a queue, largest first.",
        ),
        Cause::Serial => (
            "Serial code",
            "has one thread working and the others idle",
            "parallelize this code or overlap it with the parallel part; more threads will not help until then.",
        ),
        Cause::CpuStarved => (
            "Starved of CPU",
            "goes to threads queueing for a CPU",
            "look for other programs that use its CPUs (top), and for threads pinned to the same one.",
        ),
        Cause::PageFaults => (
            "Page faults",
            "goes to the kernel providing pages",
            "reuse buffers instead of allocating them anew, keep freed memory (MALLOC_TRIM_THRESHOLD_, MALLOC_MMAP_THRESHOLD_), or use huge pages.",
        ),
        Cause::Syscalls => (
            "System calls",
            "is spent in the kernel",
            "make fewer and larger calls: buffer reads and writes, and keep results instead of asking again.",
        ),
        Cause::Waiting => (
            "Waiting",
            "is spent blocked, on nothing that can be seen from outside",
            "find what should wake it; if nothing will, it is stopped or deadlocked.",
        ),
        Cause::Communication => (
            "Communication",
            "is spent inside MPI",
            "send fewer and larger messages, overlap them with work (MPI_Isend, MPI_Iallreduce), or give each rank more to do.",
        ),
        Cause::Idle => ("Idle", "goes to waiting for work to arrive", "watch it again while it is under load."),
        Cause::Inconclusive => (
            "Inconclusive",
            "is spent running code that was not sampled",
            "let it be sampled. The last line says what stood in the way.",
        ),
        Cause::Overhead => (
            "Runtime overhead",
            "goes to starting, waking and scheduling threads",
            "make the pieces larger: fewer and longer parallel regions, a larger chunk size, or threads that are kept.",
        ),
        Cause::ExtraWork => (
            "Extra work",
            "goes to work that fewer threads do not have",
            "look for work that every thread repeats. If there is none, the cores are slower when all are busy: SMT, a lower clock, or a VM's shared cores.",
        ),
        Cause::Nothing => {
            ("It scales well", "is lost", "make the code itself faster; `stallscope diagnose` says what limits it.")
        }
    };
    let usual = Words { title, time, advice };
    match detail {
        Some(Detail::Bandwidth) => Words {
            time: "goes to streaming data from memory",
            advice: "work in blocks that fit {cache}, fuse passes over the same data, or use smaller types.",
            ..usual
        },
        Some(Detail::Capacity) => Words {
            title: "Short of memory",
            time: "goes to waiting for pages that were pushed out",
            advice: "give it more memory, or work on a part of the data at a time.",
        },
        Some(Detail::Latency) => Words { time: "goes to waiting for scattered data", ..usual },
        Some(Detail::Conflict) => Words {
            time: "goes to data that crowds a few sets of the cache",
            advice: "pad each row by a cache line, so that its length is no multiple of a large power of two.",
            ..usual
        },
        Some(Detail::Scalar) => Words {
            time: "goes to the core's own work, mostly loops that take one element at a time",
            advice: "vectorize these loops (-O3 -march=native).",
            ..usual
        },
        Some(Detail::Unoptimized) => Words {
            title: "Unoptimized build",
            time: "goes to code that was compiled without optimization",
            advice: "build it with -O2.",
        },
        Some(Detail::Forwarding) => Words {
            time: "goes to the core's own work, mostly loads that wait for a recent store",
            advice: "load values in the size in which they were stored, or keep them in local variables.",
            ..usual
        },
        Some(Detail::Tlb) => Words {
            time: "goes to misses of the TLB",
            advice: "use huge pages (madvise, or GLIBC_TUNABLES=glibc.malloc.hugetlb=1), or keep data that is used together on few pages.",
            ..usual
        },
        Some(Detail::Numa) => {
            Words { time: "goes to memory, much of it on another NUMA node", advice: FIRST_TOUCH, ..usual }
        }
        Some(Detail::Division) => Words {
            time: "goes to the core's own work, mostly division",
            advice: "multiply by a reciprocal that is worked out once, make the divisor a constant or a power of two, or use a narrower type.",
            ..usual
        },
        Some(Detail::Dependency) => Words {
            time: "goes to chains of dependent instructions",
            advice: "keep several independent accumulators or interleave independent items, so that the core can overlap them.",
            ..usual
        },
        Some(Detail::Throughput) => {
            Words { advice: "do less work in this loop, or run it less often; more cores should help.", ..usual }
        }
        Some(Detail::Atomics) => Words {
            time: "goes to the core's own work, mostly atomic instructions",
            advice: "add up in a local variable and publish now and then; skip locks around data that one thread owns.",
            ..usual
        },
        Some(Detail::Denormals) => Words {
            time: "goes to floating point that is as slow as on denormal numbers",
            advice: "flush denormals to zero (link with -ffast-math, or set FTZ and DAZ), or keep values from fading to them.",
            ..usual
        },
        Some(Detail::Exceptions) => Words {
            time: "goes to throwing and catching exceptions",
            advice: "return a value for what happens often (std::optional, std::expected, an error code), and throw only for the rare.",
            ..usual
        },
        Some(Detail::Interpreter) if cause == Cause::Locks => Words {
            title: "Interpreter lock",
            time: "goes to threads taking turns at the interpreter",
            advice: "use processes instead of threads, or libraries that release the lock.",
        },
        Some(Detail::Interpreter) => Words {
            time: "goes to the interpreter",
            advice: "make the script do less, or hand its hot loop to a compiled library.",
            ..usual
        },
        Some(Detail::Device) => Words {
            time: "goes to a GPU or the like",
            advice: "the device sets the pace: profile its kernels (Nsight Systems, rocprof, torch.profiler), wait for it less often, or overlap copies with work.",
            ..usual
        },
        Some(Detail::False) => Words {
            title: "False sharing",
            time: "goes to cache lines moving between cores",
            advice: "give each thread's data cache lines of its own (align to 128 bytes), or add up in a local variable.",
        },
        Some(Detail::Neighbour) => Words {
            time: "goes to queueing for CPUs that other programs use",
            advice: "stop those or lower their priority (renice, CPUWeight), or give it CPUs of its own (taskset, a cpuset).",
            ..usual
        },
        Some(Detail::Quota) => Words {
            time: "goes to being throttled by a CPU quota",
            advice: "raise the cgroup's CPU limit (docker --cpus, a pod's limits.cpu), or run no more threads than it pays for.",
            ..usual
        },
        Some(Detail::Steal) => Words {
            time: "is taken by the hypervisor",
            advice: "move to a quieter host or dedicated cores; on a burstable instance, check its CPU credits.",
            ..usual
        },
        Some(Detail::Sleep) => Words {
            time: "is spent asleep",
            advice: "wait for the event itself instead of sleeping, or shorten the sleep.",
            ..usual
        },
        Some(Detail::Disk) => Words {
            time: "goes to the disk",
            advice: "sync less often, read and write in larger sequential pieces, or overlap the I/O with other work.",
            ..usual
        },
        Some(Detail::Pipe) => Words {
            time: "goes to the other end of a pipe",
            advice: "the other end sets the pace: diagnose that, or the whole pipeline with sh -c '...'.",
            ..usual
        },
        Some(Detail::Network) => Words {
            time: "goes to the other end of a socket",
            advice: "the peer or the network sets the pace: batch or overlap requests, cache replies, or diagnose the peer.",
            ..usual
        },
        Some(Detail::True | Detail::Oversubscribed) | None => usual,
    }
}

pub(crate) fn summary(finding: &Finding) -> String {
    let Words { title, time, .. } = words(finding.class());
    let (title, time) = match finding.form {
        Some(Form::ShortLivedProcesses) if finding.cause == Cause::Syscalls => {
            ("Short-lived processes", "goes to starting and ending them")
        }
        Some(Form::ShortLivedProcesses) => ("Short-lived processes", "goes to their first page faults"),
        Some(Form::Terminal) => (title, "goes to input from the terminal"),
        Some(Form::Stopped) => (title, "is spent stopped by a signal or a debugger"),
        Some(Form::NotRecorded) => (title, "goes to something that this recording does not show"),
        Some(Form::OffCpu) => (title, "is spent off the CPU"),
        Some(Form::AmongRanks) => (title, "goes to ranks waiting for a slower one"),
        Some(Form::Deadlock) => ("Deadlock", "goes to threads that can only be woken by each other"),
        Some(Form::CallsHidden) => (title, "is spent blocked, and this kernel does not show on what"),
        Some(Form::Channel) => ("Channel traffic", "goes to handing items from one goroutine to another"),
        Some(Form::IdlePool) => (title, "goes to a pool that has too few jobs, while cores stand idle"),
        Some(Form::FewSteps) if finding.cause == Cause::Imbalance => {
            (title, "goes to one long step of a pool, while other CPUs stand idle")
        }
        Some(Form::FewSteps) => (title, "goes to steps that run while other CPUs stand idle"),
        Some(Form::Surveyed) => return of_survey(finding),
        None => (title, time),
    };
    match finding.serving {
        Some(serving) => format!("{title}: {} of its serving time {time}.", percent(finding.share / serving)),
        None => format!("{title}: {} of the time {time}.", percent(finding.share)),
    }
}

fn of_survey(finding: &Finding) -> String {
    let (title, stalled) = match finding.detail {
        None => {
            return format!(
                "Nothing is short: for {} of the time no thread lacks a CPU, memory or the disk.",
                percent(finding.share)
            );
        }
        Some(Detail::Capacity) => ("Short of memory", "some thread waits for pages to be freed or read back"),
        Some(Detail::Disk) => ("Short of disk speed", "some thread waits for the disk"),
        Some(Detail::Quota) => ("Short of CPU quota", "some thread is throttled"),
        Some(Detail::Steal) => ("Short of CPU", "the hypervisor runs something else"),
        Some(Detail::Neighbour) => ("Short of CPU", "some thread queues behind programs outside the cgroup"),
        Some(_) => ("Short of CPU", "some thread queues for a CPU"),
    };
    format!("{title}: for {} of the time {stalled}.", percent(finding.share))
}

/// Returns the advice for a form of a cause, where that of the cause itself would mislead.
pub(crate) fn advice_for_form(finding: &Finding) -> Option<&'static str> {
    Some(match (finding.form?, finding.detail) {
        (Form::Deadlock, _) => {
            "take locks in one order everywhere, wait for nothing while holding one, and drain a child's pipes before waiting for it."
        }
        (Form::CallsHidden, _) => "run it on an ordinary kernel, or under `strace -f -T`, to see the calls.",
        (Form::Channel, _) => {
            "send batches instead of single items, and give the channel a buffer. If the channel is a library's, make fewer and larger calls to that."
        }
        (Form::IdlePool, _) => {
            "keep every worker supplied: split the work into more jobs, submit them all before waiting for any, and start with the largest."
        }
        (Form::FewSteps, _) if finding.cause == Cause::Imbalance => {
            "split that step's input into pieces, or use a tool that has threads of its own. Start the largest first."
        }
        (Form::FewSteps, _) => {
            "run more steps at once (make -j, xargs -P). If they wait for each other, cut the dependencies that are not real."
        }
        (Form::Surveyed, None) => "if one program is slow all the same, `stallscope diagnose -p PID` says why.",
        (Form::Surveyed, Some(Detail::Oversubscribed)) => {
            "run less at once, lower the priority of what can wait (renice, CPUWeight), or add CPUs."
        }
        (Form::Surveyed, Some(Detail::Capacity)) => {
            "stop or limit the largest users, or add memory (docker --memory, a pod's limits.memory)."
        }
        (Form::Surveyed, Some(Detail::Disk)) => {
            "throttle the largest users (ionice, io.max), have them sync less often, or use a faster disk."
        }
        _ => return None,
    })
}

/// Returns the leading finding's summary, and how idle a server was.
pub(crate) fn headline(leading: &Finding) -> String {
    match leading.serving {
        Some(serving) => {
            format!("{}; it is idle for {} of the run.", summary(leading).trim_end_matches('.'), percent(1.0 - serving))
        }
        None => summary(leading),
    }
}
