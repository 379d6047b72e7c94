//! Samples taken in the kernel: system calls and page faults.

use stallscope_evidence::{Context, Recording};
use stallscope_machine::Arch;

use super::claims::Claims;
use crate::points::{Point, Points};
use crate::{Cause, Clue};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    Yield,
    /// mmap, munmap, brk, mremap or madvise.
    Mapping,
    Other,
}

impl Call {
    pub fn of(points: &Points, point: &Point) -> Option<Self> {
        Some(match (points.recording.run.machine.cpu.arch, point.syscall?) {
            (Arch::X86_64, Some(24)) | (Arch::Arm64, Some(124)) => Self::Yield,
            (Arch::X86_64, Some(9 | 11 | 12 | 25 | 28)) | (Arch::Arm64, Some(214..=216 | 222 | 233)) => Self::Mapping,
            _ => Self::Other,
        })
    }
}

pub(super) fn charge(claims: &mut Claims) {
    let Claims { points, policy, .. } = *claims;
    let touches = claims.clue(Clue::FirstTouch);
    let maps = claims.clue(Clue::MapsMemory);
    for (index, point) in points
        .all
        .iter()
        .enumerate()
        .filter(|(_, point)| point.sample.context == Context::Kernel || point.syscall.is_some())
    {
        let faults = || fault_rate(points.recording, point);
        match Call::of(points, point) {
            _ if !claims.is_open(index) => continue,
            Some(Call::Mapping) if faults() > policy.churning_faults => {
                claims.charge(index, Cause::PageFaults, maps, true)
            }
            Some(_) => claims.charge(index, Cause::Syscalls, None, true),
            None if faults() > 0.0 && point.position.is_some() => {
                claims.charge(index, Cause::PageFaults, touches, true)
            }
            None if faults() > policy.churning_faults => claims.charge(index, Cause::PageFaults, None, false),
            // An interrupt, or a process being built or torn down.
            None => claims.charge(index, Cause::Syscalls, None, false),
        };
    }
}

/// The thread's faults a second around the time of a sample. Its last ones go uncounted when it
/// exits, so the process's total stands in for a thread that was never seen to fault.
fn fault_rate(recording: &Recording, point: &Point) -> f64 {
    const TICKS_AROUND: usize = 3;
    /// A thread that ran for less may have ended before any look counted its faults.
    const UNCOUNTED_US: u64 = 15_000;
    let ticks = &recording.ticks;
    let now = ticks.partition_point(|tick| tick.end_ns < point.sample.time_ns);
    let around = &ticks[now.saturating_sub(TICKS_AROUND)..ticks.len().min(now + TICKS_AROUND)];
    let slices = around.iter().filter_map(|tick| {
        let position = tick.slices.binary_search_by_key(&point.sample.thread, |slice| slice.thread).ok()?;
        Some(&tick.slices[position])
    });
    let (faults, running_us) =
        slices.fold((0, 1), |(faults, time), slice| (faults + slice.faults, time + slice.running_us));
    let (faults, running_us) = match recording.run.usage {
        Some(usage) if faults == 0 && running_us < UNCOUNTED_US => {
            (usage.faults, usage.user_us.saturating_add(usage.system_us).max(1))
        }
        _ => (faults, running_us),
    };
    faults as f64 * 1e6 / running_us as f64
}
