//! Waits for things outside the program.

use stallscope_evidence::{Limits, Wait};

use super::moment::Waited;
use crate::cause::Class;
use crate::charge::{Charge, Site};
use crate::{Cause, Detail};

/// When nothing runs, every thread waits for something. The first of these is taken for the reason:
/// a thread seldom waits for a disk to pass the time, and often sleeps to.
pub(super) const BY_BLAME: [Wait; 11] = [
    Wait::Collector,
    Wait::Device,
    Wait::AddressSpace,
    Wait::Paging,
    Wait::Disk,
    Wait::Reply,
    Wait::Stopped,
    Wait::Terminal,
    Wait::Pipe,
    Wait::Sleep,
    Wait::TimedCondition,
];

/// Whether a worker in this wait is losing time even while others run. At a pipe or a condition it
/// may only be waiting for them.
pub(super) fn holds_up_a_worker(wait: Wait) -> bool {
    matches!(
        wait,
        Wait::Collector | Wait::Device | Wait::AddressSpace | Wait::Paging | Wait::Disk | Wait::Reply | Wait::Sleep
    )
}

pub(crate) fn class_of_wait(wait: Wait, limits: &Limits) -> Class {
    match wait {
        Wait::Paging if limits.peak_swapped_bytes > 0 || limits.hit_memory_limit => Detail::Capacity.into(),
        Wait::Paging | Wait::Disk => Detail::Disk.into(),
        Wait::AddressSpace => Cause::PageFaults.into(),
        Wait::Collector => Cause::Gc.into(),
        Wait::Device => Detail::Device.into(),
        Wait::Reply => Detail::Network.into(),
        Wait::Pipe | Wait::Terminal => Detail::Pipe.into(),
        Wait::Sleep | Wait::TimedCondition => Detail::Sleep.into(),
        Wait::Lock => Cause::Locks.into(),
        Wait::Requests | Wait::RequestsOrReply => Cause::Idle.into(),
        Wait::Condition | Wait::Join | Wait::Child | Wait::Stopped | Wait::Unknown => Cause::Waiting.into(),
    }
}

pub(super) fn charge(waited: &Waited, limits: &Limits) -> Charge {
    let class = class_of_wait(waited.wait, limits);
    let sure = waited.wait != Wait::TimedCondition && class != Cause::Waiting.into();
    let site = waited.stack.map(|stack| Site { stack, just_before: false });
    Charge { class, site, clue: None, process: waited.process, sure }
}
