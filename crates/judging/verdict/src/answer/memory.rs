//! Whether memory is the limit, which is answered whatever the verdict.

use super::grounds::Grounds;
use crate::charge::Charge;
use crate::counters::Agreement;
use crate::order::{Order, grouped};
use crate::significance::Precision;
use crate::sorting::median;
use crate::stalls::Stalls;
use crate::{Cause, Finding, MemoryReading, Spent, WorkingSet};

const STRETCHES: u64 = 10;
const MOST_THREADS: usize = 16;
/// A smaller working set is a few variables, and not worth naming.
const SMALLEST_SET: u64 = 4096;

pub(super) fn reading(grounds: Grounds, verdict: Cause, findings: &[Finding]) -> MemoryReading {
    let Grounds { recording, stalls, ledger, policy, agreement, .. } = grounds;
    let part_of = |is: fn(&Charge) -> bool| {
        stalls.samples.iter().filter(|it| is(&it.charge)).count() as f64 / stalls.samples.len().max(1) as f64
    };
    let stalled = part_of(|charge| charge.class.cause == Cause::Memory);
    let blind = part_of(|charge| charge.class.cause == Cause::Compute && !charge.sure);
    let by_share = MemoryReading::by_share(verdict, findings, policy);
    match verdict {
        Cause::Memory | Cause::Inconclusive => by_share,
        _ if ledger.share_of(Cause::Inconclusive) > policy.large_share => MemoryReading::Unknown,
        Cause::Compute if blind > policy.blind_part && agreement != Agreement::Agree(Cause::Compute) => {
            MemoryReading::NotRuledOut { part: blind }
        }
        Cause::Sharing => MemoryReading::InAnotherCore,
        _ if matches!(verdict.spent(), Spent::OnTeammates | Spent::InQueue) && stalled > policy.hidden_memory => {
            MemoryReading::BehindWaits { part: stalled }
        }
        // What the program does with the little CPU that it gets says little of how it would run with enough.
        Cause::CpuStarved => MemoryReading::BehindStarvation,
        Cause::Compute if by_share == MemoryReading::NoLimit => {
            let fits = |size: &u64| {
                recording.run.machine.caches.level2.is_some_and(|cache| (SMALLEST_SET..cache).contains(size))
            };
            larger_working_set(stalls).filter(fits).map_or(by_share, |bytes| MemoryReading::FitsCaches { bytes })
        }
        _ => by_share,
    }
}

/// Returns a size that most of the samples' working sets stay below.
fn larger_working_set(stalls: &Stalls) -> Option<u64> {
    const MOST: f64 = 0.8;
    let mut sizes = Vec::from_iter(stalls.samples.iter().filter_map(|sample| sample.working_set));
    sizes.sort_unstable();
    sizes.get((sizes.len() as f64 * MOST) as usize).copied()
}

pub(super) fn working_sets(Grounds { recording, stalls, .. }: Grounds) -> Vec<WorkingSet> {
    let length_ns = recording.elapsed_ns() / STRETCHES + 1;
    let sized = recording
        .samples
        .iter()
        .zip(&stalls.samples)
        .filter_map(|(sample, judged)| Some((sample.thread, (sample.time_ns / length_ns, judged.working_set?))));
    let mut threads: Vec<_> = grouped(sized).into_iter().collect();
    threads.order_by_key(|(_, sizes)| std::cmp::Reverse(sizes.len()));
    let seconds = |stretch: u64| (stretch as f64 * length_ns as f64 / 1e6).round() / 1e3;
    let sets = threads.into_iter().take(MOST_THREADS).flat_map(|(thread, sizes)| {
        let tid = recording.threads[thread.index()].tid;
        grouped(sizes).into_iter().filter(|(_, sizes)| Precision::Rough.is_met_by(sizes.len())).filter_map(
            move |(stretch, sizes)| {
                Some(WorkingSet {
                    tid,
                    from_seconds: seconds(stretch),
                    to_seconds: seconds(stretch + 1),
                    bytes: median(sizes)?,
                })
            },
        )
    });
    sets.collect()
}
