//! Each cause in plain words.

use stallscope_evidence::{Source, State, Wait};

use super::Facts;
use crate::cause::Class;
use crate::units::{bytes, count, percent, rounded};
use crate::{Cause, Detail, Finding, placement};

/// A title, and the words that follow a share of the time.
pub(crate) fn phrase(Class { cause, detail }: Class) -> (&'static str, &'static str) {
    match (cause, detail) {
        (_, Some(Detail::Bandwidth)) => ("Memory-bound", "goes to streaming data from memory"),
        (_, Some(Detail::Capacity)) => ("Short of memory", "goes to waiting for pages that were pushed out"),
        (_, Some(Detail::Latency)) => ("Memory-bound", "goes to waiting for scattered data"),
        (_, Some(Detail::Tlb)) => ("Memory-bound", "goes to misses of the TLB"),
        (_, Some(Detail::Numa)) => ("Memory-bound", "goes to memory, much of it on another NUMA node"),
        (Cause::Memory, _) => ("Memory-bound", "goes to waiting for memory"),
        (_, Some(Detail::Division)) => ("Compute-bound", "goes to the core's own work, mostly division"),
        (_, Some(Detail::Dependency)) => ("Compute-bound", "goes to chains of dependent instructions"),
        (_, Some(Detail::Atomics)) => ("Compute-bound", "goes to the core's own work, mostly atomic instructions"),
        (_, Some(Detail::Denormals)) => {
            ("Compute-bound", "goes to floating point that is as slow as on denormal numbers")
        }
        (Cause::Compute, _) => ("Compute-bound", "goes to the core's own work"),
        (Cause::Branches, _) => ("Branch-bound", "goes to mispredicted branches"),
        (Cause::Frontend, _) => ("Front-end-bound", "goes to fetching and decoding code"),
        (_, Some(Detail::False)) => ("False sharing", "goes to cache lines moving between cores"),
        (Cause::Sharing, _) => ("True sharing", "goes to shared data moving between cores"),
        (Cause::Locks, _) => ("Lock contention", "goes to waiting for a lock"),
        (Cause::Imbalance, _) => ("Load imbalance", "goes to threads waiting for a slower one"),
        (Cause::Serial, _) => ("Serial code", "has one thread working and the others idle"),
        (_, Some(Detail::Quota)) => ("Starved of CPU", "goes to being throttled by a CPU quota"),
        (_, Some(Detail::Steal)) => ("Starved of CPU", "is taken by the hypervisor"),
        (Cause::CpuStarved, _) => ("Starved of CPU", "goes to threads queueing for a CPU"),
        (Cause::PageFaults, _) => ("Page faults", "goes to the kernel providing pages"),
        (Cause::Syscalls, _) => ("System calls", "is spent in the kernel"),
        (_, Some(Detail::Sleep)) => ("Waiting", "is spent asleep"),
        (_, Some(Detail::Disk)) => ("Waiting", "goes to the disk"),
        (_, Some(Detail::Pipe)) => ("Waiting", "goes to the other end of a pipe"),
        (_, Some(Detail::Network)) => ("Waiting", "goes to the other end of a socket"),
        (Cause::Waiting, _) => ("Waiting", "is spent blocked, on nothing that can be seen from outside"),
        (Cause::Communication, _) => ("Communication", "is spent inside MPI"),
        (Cause::Idle, _) => ("Idle", "goes to waiting for work to arrive"),
        (Cause::Inconclusive, _) => ("Inconclusive", "is spent running code that was not sampled"),
        (Cause::Overhead, _) => ("Runtime overhead", "goes to starting, waking and scheduling threads"),
        (Cause::ExtraWork, _) => ("Extra work", "goes to work that fewer threads do not have"),
        (Cause::Nothing, _) => ("It scales well", "is lost"),
    }
}

pub(super) fn summary(facts: Facts, Class { cause, detail }: Class, share: f64) -> String {
    let (title, rest) = match (cause, detail) {
        (Cause::PageFaults | Cause::Syscalls, _) if facts.ledger.churns => (
            "Short-lived processes",
            if cause == Cause::Syscalls {
                "goes to starting and ending them"
            } else {
                "goes to their first page faults"
            },
        ),
        (_, Some(Detail::Pipe)) if mostly_waits_on(facts, Wait::Terminal) => {
            ("Waiting", "goes to input from the terminal")
        }
        (Cause::Waiting, None) if mostly_waits_on(facts, Wait::Stopped) => {
            ("Waiting", "is spent stopped by a signal or a debugger")
        }
        (Cause::Inconclusive, _) if matches!(facts.recording.run.source, Source::File(_)) => {
            ("Inconclusive", "goes to something that this recording does not show")
        }
        _ => phrase(Class { cause, detail }),
    };
    match serving_share(facts, cause) {
        Some(serving) => format!("{title}: {} of its serving time {rest}.", percent(share / serving)),
        None => format!("{title}: {} of the time {rest}.", percent(share)),
    }
}

/// The leading finding's summary, and how idle a server was.
pub(super) fn headline(facts: Facts, leading: &Finding) -> String {
    serving_share(facts, leading.cause).map_or(leading.summary.clone(), |serving| {
        format!("{}; it is idle for {} of the run.", leading.summary.trim_end_matches('.'), percent(1.0 - serving))
    })
}

fn serving_share(facts: Facts, cause: Cause) -> Option<f64> {
    let serving = 1.0 - facts.ledger.share_of(Cause::Idle);
    (facts.ledger.is_server && cause != Cause::Idle && serving < 0.95).then_some(serving)
}

fn mostly_waits_on(facts: Facts, kind: Wait) -> bool {
    let ticks = &facts.recording.ticks;
    let waiting = ticks
        .iter()
        .filter(|tick| tick.slices.iter().any(|slice| matches!(slice.state, State::Blocked(wait, _) if wait == kind)));
    waiting.count() * 2 > ticks.len()
}

/// Evidence about the run or the machine, rather than one place.
pub(super) fn background(facts: Facts, Class { cause, detail }: Class, places: usize) -> Option<String> {
    let Facts { recording, ledger, .. } = facts;
    let (limits, caches) = (&recording.run.limits, &recording.run.machine.caches);
    let elapsed = recording.elapsed_ns() as f64 / 1e9;
    let is_file = matches!(recording.run.source, Source::File(_));
    Some(match (cause, detail) {
        (Cause::Inconclusive, _) if is_file => return super::file::unplaced(facts),
        _ if is_file && cause != Cause::Memory => return None,
        (_, Some(Detail::Capacity)) if limits.peak_swapped_bytes > 0 => {
            format!("Up to {} of it was in swap.", bytes(limits.peak_swapped_bytes))
        }
        (_, Some(Detail::Capacity)) => {
            format!("Its cgroup hit its memory limit, with {} resident.", bytes(limits.peak_resident_bytes))
        }
        (_, Some(Detail::Numa)) => return placement::remote_memory(&limits.placement),
        (Cause::Memory, _) => match (caches.level2, caches.last_level) {
            (Some(own), Some(last))
                if recording.run.machine.measured.as_ref().is_some_and(|it| it.caches.last_level == Some(last)) =>
            {
                format!(
                    "A core's L2 cache holds {}, and a thread was measured to get {} of L3.",
                    bytes(own),
                    bytes(last)
                )
            }
            (Some(own), Some(last)) => {
                format!("A core's L2 cache holds {}, and the last-level cache {}.", bytes(own), bytes(last))
            }
            (Some(own), None) => format!("A core's L2 cache holds {}.", bytes(own)),
            (None, _) => "This machine reports no cache sizes, so an L2 cache of 1 MB is assumed.".into(),
        },
        (Cause::Locks, _) if ledger.on_locks < 0.25 * ledger.share_of(Cause::Locks) => {
            "Its threads run the same code, but only ever one at a time.".into()
        }
        (Cause::Locks, _) => {
            format!("On average {:.2} threads wait for a lock while {:.2} work.", ledger.on_locks, ledger.working)
        }
        (Cause::Imbalance | Cause::Serial, _) => format!(
            "On average {:.1} of {} work. The place is what runs while the others wait.",
            ledger.working,
            count(ledger.lanes, "thread")
        ),
        (_, Some(Detail::Quota)) => {
            let quota = limits.quota?;
            format!(
                "Its cgroup may use {:.2} CPUs, and was throttled in {} of {} periods.",
                quota.cpus, quota.throttled_periods, quota.periods
            )
        }
        (_, Some(Detail::Steal)) => {
            format!("The hypervisor took {} of this machine's busy time.", percent(limits.steal?))
        }
        (Cause::CpuStarved, _) => format!(
            "On average {:.1} threads are ready but not running, with {} to run on.",
            ledger.queued,
            count(limits.cpus as usize, "CPU")
        ),
        (Cause::Communication, _) => {
            "That includes waiting for slower ranks, which one rank alone cannot tell apart.".into()
        }
        (Cause::PageFaults, _) => {
            let faults = recording.run.usage.map_or(0, |usage| usage.faults).max(ledger.faults);
            format!(
                "{}, {} thousand a second.",
                count(faults as usize, "page fault"),
                rounded(faults as f64 / elapsed / 1e3)
            )
        }
        (Cause::Syscalls, _) if recording.run.source != (Source::Perf { kernel_samples: true }) => {
            let weighed =
                " The places are weighed by how often they call, so a rare, slow call may cost more than it shows.";
            format!("This is the system time that page faults do not explain.{}", if places > 1 { weighed } else { "" })
        }
        _ => return None,
    })
}
