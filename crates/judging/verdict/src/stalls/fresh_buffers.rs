//! Page faults inside large reads. The kernel takes them while it fills a buffer that was never touched, so their samples look like the call's.

use stallscope_evidence::ThreadId;

use super::calls::READS;
use super::claims::Claims;
use crate::order::grouped;
use crate::{Cause, Clue};

const PAGE_BYTES: f64 = 4096.0;

pub(super) fn charge(claims: &mut Claims) {
    let (points, policy) = (claims.points, claims.policy);
    let (recording, touches) = (points.recording, claims.clue(Clue::FirstTouch));
    let mut faults = vec![0.0; recording.threads.len()];
    recording.ticks.iter().flat_map(|tick| &tick.slices).for_each(|it| faults[it.thread.index()] += it.faults as f64);
    let large_reads = |thread: ThreadId| {
        let reads = recording.ties.lifetimes.get(thread.index())?.transfers.as_ref()?.reads;
        (reads.count > 0 && reads.bytes as f64 >= policy.large_call_bytes * reads.count as f64).then_some(reads)
    };
    for (thread, own) in grouped(points.all.iter().enumerate().map(|(index, point)| (point.sample.thread, index))) {
        let Some(reads) = large_reads(thread) else { continue };
        let cause = |index: usize| claims.charges[index].map(|charge| charge.class.cause);
        let call = |index: usize| recording.run.machine.cpu.arch.call_name(points.all[index].syscall??);
        let is_reading =
            |&it: &usize| cause(it) == Some(Cause::Syscalls) && call(it).is_some_and(|it| READS.contains(&it));
        let reading = Vec::from_iter(own.iter().copied().filter(is_reading));
        let faulting =
            own.iter().filter(|&&it| cause(it) == Some(Cause::PageFaults) && points.all[it].syscall.is_none());
        // A fault costs the same in a read as outside, so the samples outside say how many of the faults were taken there.
        let (outside, ratio) = (faulting.count() as f64 / reading.len().max(1) as f64, policy.fault_to_copy);
        let faults_per_page = faults[thread.index()] * PAGE_BYTES / reads.bytes as f64;
        let fresh = ((faults_per_page - outside / ratio) / (1.0 + outside)).clamp(0.0, 1.0);
        claims.charge_part(&reading, fresh * ratio / (1.0 + fresh * ratio), Cause::PageFaults, touches, true);
    }
}
