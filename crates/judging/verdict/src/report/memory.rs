//! Whether memory is the limit, which is answered whatever the verdict.

use super::Facts;
use crate::counters::Agreement;
use crate::sorting::{grouped, median};
use crate::units::{bytes, percent};
use crate::{Bandwidth, Cause, MemoryAnswer, Verdict, WorkingSet, placement};

const STRETCHES: u64 = 10;
const MOST_THREADS: usize = 16;

pub(super) fn answer(facts: Facts, verdict: &Verdict, bandwidth: Option<Bandwidth>) -> MemoryAnswer {
    let share = facts.ledger.share_of(Cause::Memory);
    let samples = &facts.running.samples;
    let part = |count: usize| count as f64 / samples.len().max(1) as f64;
    let on_cpu = part(samples.iter().filter(|sample| sample.charge.class.cause == Cause::Memory).count());
    let blind = part(
        samples.iter().filter(|sample| sample.charge.class.cause == Cause::Compute && !sample.charge.sure).count(),
    );
    let hidden =
        matches!(verdict.cause, Cause::Serial | Cause::Imbalance | Cause::Locks | Cause::CpuStarved) && on_cpu > 0.25;
    let mut sizes: Vec<u64> = samples.iter().filter_map(|sample| sample.working_set).collect();
    sizes.sort_unstable();
    let typical =
        sizes.get(sizes.len() * 4 / 5).copied().filter(|&size| verdict.cause == Cause::Compute && size >= 4096);

    let plainly = |cause| {
        let MemoryAnswer { is_limit, summary, .. } = MemoryAnswer::by_share(cause, share);
        (is_limit, summary)
    };
    let (is_limit, summary) = match verdict.cause {
        Cause::Memory | Cause::Inconclusive => plainly(verdict.cause),
        _ if facts.ledger.share_of(Cause::Inconclusive) > 0.3 => plainly(Cause::Inconclusive),
        Cause::Compute if blind > 0.4 && facts.agreement != Agreement::Agree(Cause::Compute) => {
            (None, format!("Memory may also be a limit: {} of the samples cannot rule it out.", percent(blind)))
        }
        Cause::Sharing => (Some(false), "Main memory is not the limit: the data is in another core's cache.".into()),
        // What the program does with the little CPU that it gets says little of how it would run with enough.
        Cause::CpuStarved if !hidden => {
            (Some(false), "Memory is not the first limit. Run it with enough CPU to see whether it is the next.".into())
        }
        _ if hidden => (
            Some(false),
            format!(
                "Memory is not the first limit, but the code that runs waits for it in {} of the samples.",
                percent(on_cpu)
            ),
        ),
        _ if share >= 0.1 => plainly(verdict.cause),
        _ => {
            match typical.filter(|&size| facts.recording.run.machine.caches.level2.is_some_and(|cache| size < cache)) {
                Some(size) => (
                    Some(false),
                    format!("Memory is not the limit: the data in use (about {}) fits the core's caches.", bytes(size)),
                ),
                None => plainly(verdict.cause),
            }
        }
    };
    let remote_share = placement::remote_share(&facts.recording.run.limits.placement);
    MemoryAnswer { is_limit, summary, working_sets: working_sets(facts), bandwidth, remote_share }
}

fn working_sets(Facts { recording, running, .. }: Facts) -> Vec<WorkingSet> {
    let length_ns = recording.elapsed_ns() / STRETCHES + 1;
    let sized = recording
        .samples
        .iter()
        .zip(&running.samples)
        .filter_map(|(sample, judged)| Some((sample.thread, (sample.time_ns / length_ns, judged.working_set?))));
    let mut threads: Vec<_> = grouped(sized).into_iter().collect();
    threads.sort_by_key(|(_, sizes)| std::cmp::Reverse(sizes.len()));
    let seconds = |stretch: u64| (stretch as f64 * length_ns as f64 / 1e6).round() / 1e3;
    let sets = threads.into_iter().take(MOST_THREADS).flat_map(|(thread, sizes)| {
        let tid = recording.threads[thread.index()].tid;
        grouped(sizes).into_iter().filter(|(_, sizes)| sizes.len() >= 8).filter_map(move |(stretch, sizes)| {
            Some(WorkingSet {
                tid,
                from_seconds: seconds(stretch),
                to_seconds: seconds(stretch + 1),
                bytes: median(sizes)?,
            })
        })
    });
    sets.collect()
}
