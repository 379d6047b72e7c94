//! What the kernel counts for every thread anyway, and its clocks.

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::{ClockId, clock_gettime};

/// The numbers are part of the region channel's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    CpuNs = 1,
    UserNs,
    SystemNs,
    Faults,
    MinorFaults,
    MajorFaults,
    Switches,
}

impl Figure {
    pub(super) const ALL: [Self; 7] =
        [Self::CpuNs, Self::UserNs, Self::SystemNs, Self::Faults, Self::MinorFaults, Self::MajorFaults, Self::Switches];

    pub(super) fn read(self) -> Option<u64> {
        let usage = || getrusage(UsageWho::RUSAGE_THREAD).ok();
        let count = match self {
            Self::CpuNs => return Some(cpu_ns()),
            Self::UserNs => usage()?.user_time().num_nanoseconds(),
            Self::SystemNs => usage()?.system_time().num_nanoseconds(),
            Self::Faults => usage().map(|it| it.minor_page_faults() + it.major_page_faults())?,
            Self::MinorFaults => usage()?.minor_page_faults(),
            Self::MajorFaults => usage()?.major_page_faults(),
            Self::Switches => usage().map(|it| it.voluntary_context_switches() + it.involuntary_context_switches())?,
        };
        count.try_into().ok()
    }
}

/// CPU time that this thread has used, which unlike elapsed time does not grow while others run.
pub fn cpu_ns() -> u64 {
    read(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

/// The clock of samples and of BPF programs.
#[inline]
pub fn monotonic_ns() -> u64 {
    read(ClockId::CLOCK_MONOTONIC)
}

#[inline]
fn read(clock: ClockId) -> u64 {
    clock_gettime(clock).map_or(0, |time| time.tv_sec() as u64 * 1_000_000_000 + time.tv_nsec() as u64)
}
