//! What to try for each finding.

use stallscope_evidence::Source;
use stallscope_machine::Caches;

use super::Facts;
use crate::cause::Class;
use crate::units::{bytes, count};
use crate::{Cause, Detail, Location, placement};

pub(crate) fn advise(facts: Facts, Class { cause, detail }: Class) -> String {
    let Facts { recording, ledger, .. } = facts;
    let uses = |prefixes: &[&str]| {
        recording.modules.iter().any(|module| {
            !module.code.is_empty() && prefixes.iter().any(|prefix| module.file_name().starts_with(prefix))
        })
    };
    let (openmp, python) = (uses(&["libgomp", "libomp", "libiomp"]), uses(&["python3", "libpython3"]));
    let cpus = recording.run.limits.cpus as usize;

    let advice = match (cause, detail) {
        (Cause::Syscalls | Cause::PageFaults | Cause::Inconclusive, _) if ledger.churns => {
            "start fewer threads and processes: keep a pool, or give each more to do."
        }
        (Cause::PageFaults, _) if uses(&["libjvm."]) => {
            "allocate less, keep the heap at one size (-Xms as -Xmx), and use huge pages (-XX:+UseTransparentHugePages)."
        }
        (Cause::Locks, _) if python && uses(&["_multiprocessing"]) => {
            "its processes take turns at a queue or lock: hand out larger pieces (chunksize), and hold locks briefly."
        }
        (Cause::Locks, _) if python => {
            "Python's threads take turns at the interpreter's lock: use processes, or libraries that release it. Hold your own locks briefly."
        }
        (Cause::Locks, _) if openmp => {
            "move work out of the critical section, or replace it with a reduction or data for each thread."
        }
        (Cause::Imbalance, _) if openmp => {
            "use schedule(dynamic) or schedule(guided), or split the work into smaller and more even pieces."
        }
        (Cause::CpuStarved, None | Some(Detail::Oversubscribed)) if placement::crowded_core(recording).is_some() => {
            placement::SPREAD
        }
        (Cause::CpuStarved, None | Some(Detail::Oversubscribed))
            if ledger.working + ledger.queued > 1.2 * cpus as f64 =>
        {
            let threads = count(cpus, "busy thread") + if openmp { " (OMP_NUM_THREADS)" } else { "" };
            return match ledger.working > 0.9 * cpus as f64 {
                true => format!(
                    "allow it more CPUs. Its own work fills these, so no more than {threads} would only save the switching."
                ),
                false => format!("run no more than {threads}, or allow it more CPUs."),
            };
        }
        (Cause::Inconclusive, _) if matches!(recording.run.source, Source::File(_)) => {
            "run it under `stallscope diagnose`, which also sees registers and waits."
        }
        (Cause::Inconclusive, _) if recording.run.source != Source::Os => {
            "its threads or processes end too soon to be sampled; give each more to do, or diagnose one alone."
        }
        _ => return usual_advice(Class { cause, detail }, &own_cache(&recording.run.machine.caches)),
    };
    advice.into()
}

/// Advice on how to write a loop is of no use to someone who only runs it.
pub(super) fn for_installed_code(cause: Cause, place: &Location) -> Option<String> {
    let is_installed = |path: &str| {
        ["/usr/bin/", "/usr/sbin/", "/usr/lib", "/bin/", "/sbin/", "/lib"].iter().any(|folder| path.starts_with(folder))
            || ["/site-packages/", "/dist-packages/"].iter().any(|folder| path.contains(folder))
    };
    let applies = matches!(cause, Cause::Compute | Cause::Branches | Cause::Frontend)
        && place.file.is_none()
        && place.module.as_deref().is_some_and(is_installed);
    let names = match place.function {
        None => " Its debug package, or DEBUGINFOD_URLS, would name the function.",
        Some(_) => "",
    };
    applies.then(|| {
        format!("this code came installed, so ask less of it: a cheaper setting, fewer calls, or more threads if it has them.{names}")
    })
}

pub(crate) fn own_cache(caches: &Caches) -> String {
    caches.level2.map_or("the L2 cache".into(), |size| format!("the {} L2", bytes(size)))
}

/// What needs no knowledge of the run. `cache` names the core's largest.
pub(crate) fn usual_advice(Class { cause, detail }: Class, cache: &str) -> String {
    let advice = match (cause, detail) {
        (_, Some(Detail::Bandwidth)) => {
            return format!("work in blocks that fit {cache}, fuse passes over the same data, or use smaller types.");
        }
        (_, Some(Detail::Capacity)) => "give it more memory, or work on a part of the data at a time.",
        (_, Some(Detail::Numa)) => placement::FIRST_TOUCH,
        (_, Some(Detail::Tlb)) => {
            "use huge pages (madvise, or GLIBC_TUNABLES=glibc.malloc.hugetlb=1), or keep data that is used together on few pages."
        }
        (Cause::Memory, _) => {
            return format!(
                "visit the data in the order it is laid out, shrink it to fit {cache}, or batch lookups and prefetch them."
            );
        }
        (_, Some(Detail::Division)) => {
            "multiply by a reciprocal that is worked out once, make the divisor a constant or a power of two, or use a narrower type."
        }
        (_, Some(Detail::Dependency)) => {
            "keep several independent accumulators or interleave independent items, so that the core can overlap them."
        }
        (_, Some(Detail::Throughput)) => {
            "do less work in this loop or vectorize it (-O3 -march=native); more cores should help."
        }
        (_, Some(Detail::Atomics)) => {
            "add up in a local variable and publish now and then; skip locks around data that one thread owns."
        }
        (_, Some(Detail::Denormals)) => {
            "flush denormals to zero (link with -ffast-math, or set FTZ and DAZ), or keep values from fading to them."
        }
        (Cause::Compute, _) => {
            "make the functions above do less or be called less, and check that the build is optimized."
        }
        (Cause::Branches, _) => {
            "sort or group the data so that the branch is predictable, or replace it with arithmetic or a table."
        }
        (Cause::Frontend, _) => {
            "build with profile-guided and link-time optimization, inline and unroll less, or run each piece of code on a batch of items."
        }
        (_, Some(Detail::False)) => {
            "give each thread's data cache lines of its own (align to 128 bytes), or add up in a local variable."
        }
        (Cause::Sharing, _) => "keep a copy for each thread and combine them at the end, as a reduction does.",
        (Cause::Locks, _) => {
            "do the work before taking the lock, take it less often, or split the data among several locks."
        }
        (Cause::Imbalance, _) => "split the work into smaller pieces that threads take from a queue, largest first.",
        (Cause::Serial, _) => {
            "parallelize this code or overlap it with the parallel part; more threads will not help until then."
        }
        (_, Some(Detail::Quota)) => {
            "raise the cgroup's CPU limit (docker --cpus, a pod's limits.cpu), or run no more threads than it pays for."
        }
        (_, Some(Detail::Steal)) => {
            "move to a quieter host or dedicated cores; on a burstable instance, check its CPU credits."
        }
        (Cause::CpuStarved, _) => {
            "look for other programs that use its CPUs (top), and for threads pinned to the same one."
        }
        (Cause::PageFaults, _) => {
            "reuse buffers instead of allocating them anew, keep freed memory (MALLOC_TRIM_THRESHOLD_, MALLOC_MMAP_THRESHOLD_), or use huge pages."
        }
        (Cause::Syscalls, _) => {
            "make fewer and larger calls: buffer reads and writes, and keep results instead of asking again."
        }
        (_, Some(Detail::Sleep)) => "wait for the event itself instead of sleeping, or shorten the sleep.",
        (_, Some(Detail::Disk)) => {
            "sync less often, read and write in larger sequential pieces, or overlap the I/O with other work."
        }
        (_, Some(Detail::Pipe)) => {
            "the other end sets the pace: diagnose that, or the whole pipeline with sh -c '...'."
        }
        (_, Some(Detail::Network)) => {
            "the peer or the network sets the pace: batch or overlap requests, cache replies, or diagnose the peer."
        }
        (Cause::Waiting, _) => "find what should wake it; if nothing will, it is stopped or deadlocked.",
        (Cause::Communication, _) => {
            "send fewer and larger messages, overlap them with work (MPI_Isend, MPI_Iallreduce), or give each rank more to do."
        }
        (Cause::Idle, _) => "watch it again while it is under load.",
        (Cause::Inconclusive, _) => "let it be sampled. The last line says what stood in the way.",
        (Cause::Overhead, _) => {
            "make the pieces larger: fewer and longer parallel regions, a larger chunk size, or threads that are kept."
        }
        (Cause::ExtraWork, _) => {
            "look for work that every thread repeats. If there is none, the cores are slower when all are busy: SMT, a lower clock, or a VM's shared cores."
        }
        (Cause::Nothing, _) => "make the code itself faster; `stallscope diagnose` says what limits it.",
    };
    advice.into()
}
