//! Page faults inside large reads. The kernel takes them while it fills a buffer that was never touched, so their samples look like the call's.

use stallscope_evidence::Calls;

use super::calls::{READS, transfers};
use super::claims::Claims;
use crate::order::grouped;
use crate::{Cause, Clue};

const PAGE_BYTES: f64 = 4096.0;

pub(super) fn charge(claims: &mut Claims) {
    let (points, policy) = (claims.points, claims.policy);
    let (recording, touches) = (points.recording, claims.clue(Clue::FirstTouch));
    let mut totals = vec![(0.0, 0.0); recording.threads.len()];
    for slice in recording.ticks.iter().flat_map(|tick| &tick.slices) {
        let (faults, running_us) = &mut totals[slice.thread.index()];
        (*faults, *running_us) = (*faults + slice.faults as f64, *running_us + slice.running_us as f64);
    }
    let are_large = |it: &Calls| it.count > 0 && it.bytes as f64 >= policy.large_call_bytes * it.count as f64;
    for (thread, own) in grouped(points.all.iter().enumerate().map(|(index, point)| (point.sample.thread, index))) {
        let reads = transfers(recording, points.all[own[0]].sample).map(|it| it.reads);
        let Some(reads) = reads.filter(are_large) else { continue };
        let cause = |index: usize| claims.charges[index].map(|charge| charge.class.cause);
        let call = |index: usize| recording.run.machine.cpu.arch.call_name(points.all[index].syscall??);
        let is_reading =
            |&it: &usize| cause(it) == Some(Cause::Syscalls) && call(it).is_some_and(|it| READS.contains(&it));
        let reading = Vec::from_iter(own.iter().copied().filter(is_reading));
        let in_kernel =
            own.iter().filter(|&&it| matches!(cause(it), Some(Cause::PageFaults | Cause::Syscalls))).count();
        let ((faults, running_us), pages) = (totals[thread.index()], reads.bytes as f64 / PAGE_BYTES);
        // A fault costs the same in a read as elsewhere, so the kernel's other time bounds how many were taken outside the reads.
        let (outside, ratio) = ((in_kernel - reading.len()) as f64 / reading.len().max(1) as f64, policy.fault_to_copy);
        let fresh = ((faults / pages - outside / ratio) / (1.0 + outside)).clamp(0.0, 1.0);
        // A device or a file system may have more to do than to copy.
        let reading_us = running_us * reading.len() as f64 / own.len() as f64;
        let part = (fresh * ratio / (1.0 + fresh * ratio)).min(fresh * pages * policy.usual_fault_us / reading_us);
        claims.charge_part(&reading, part, Cause::PageFaults, touches, true);
    }
}
