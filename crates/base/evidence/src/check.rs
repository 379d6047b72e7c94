//! The rules that let readers of a recording index its tables without checking.

use crate::{Recording, ThreadId, Ties};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Inconsistency(&'static str);

/// Over a century. Sums of times below this cannot overflow.
const LONGEST_NS: u64 = 1 << 62;

impl Recording {
    pub fn check(&self) -> Result<(), Inconsistency> {
        let require = |holds: bool, broken| if holds { Ok(()) } else { Err(Inconsistency(broken)) };
        let registers = self.run.machine.cpu.arch.register_count();

        let mapped = self.images.iter().flat_map(|image| &image.mappings).map(|mapping| mapping.module);
        let frames = self.frames.iter().copied().chain(self.hardware.frames()).chain(self.frames_of_sightings());
        let mut modules = frames.map(|frame| frame.module).chain(mapped);
        require(modules.all(|id| id.index() < self.modules.len()), "a frame or mapping names a missing module")?;
        require(
            self.stacks.iter().flatten().all(|id| id.index() < self.frames.len()),
            "a stack names a missing frame",
        )?;

        require(self.samples.is_sorted_by_key(|sample| sample.time_ns), "samples are out of order")?;
        for sample in &self.samples {
            require(sample.thread.index() < self.threads.len(), "a sample names a missing thread")?;
            require(sample.image.index() < self.images.len(), "a sample names a missing process")?;
            require(sample.stack.index() < self.stacks.len(), "a sample names a missing stack")?;
            require(sample.registers.len() == registers, "a sample has the wrong number of registers")?;
            require(sample.time_ns < LONGEST_NS, "a sample's time is impossible")?;
        }

        let mut labels = self.samples.iter().filter_map(|sample| sample.region);
        require(labels.all(|region| (region as usize) < self.regions.len()), "a sample names a missing region")?;
        let mut waits = self.off_cpu.iter().flat_map(|it| &it.rows).filter_map(|row| row.stack);
        require(waits.all(|stack| stack.index() < self.stacks.len()), "a wait names a missing stack")?;

        for access in &self.hardware.accesses {
            require(access.thread.index() < self.threads.len(), "an access names a missing thread")?;
            require(access.image.index() < self.images.len(), "an access names a missing process")?;
        }

        require(self.ticks.is_sorted_by_key(|tick| tick.end_ns), "the timeline is out of order")?;
        require(self.elapsed_ns() < LONGEST_NS, "the elapsed time is impossible")?;
        for slice in self.ticks.iter().flat_map(|tick| &tick.slices) {
            require(slice.thread.index() < self.threads.len(), "the timeline names a missing thread")?;
            let largest = slice.running_us.max(slice.queued_us).max(slice.system_us).max(slice.faults);
            require(largest < 1 << 48, "a thread's time is impossible")?;
            let has_call = slice.state.call().is_none_or(|call| call.index() < self.ties.calls.len());
            require(has_call, "the timeline names a missing call")?;
            if let Some(stack) = slice.state.stack() {
                require(stack.index() < self.stacks.len(), "the timeline names a missing stack")?;
            }
        }

        let (Ties { lifetimes, calls, switches, futex_wakes, parked }, threads) = (&self.ties, self.threads.len());
        require(lifetimes.len() == threads || lifetimes.is_empty() && calls.is_empty(), "a thread has no lifetime")?;
        for (index, lifetime) in lifetimes.iter().enumerate() {
            // So no chain of them can go in a circle.
            let is_earlier = |other: Option<ThreadId>| other.is_none_or(|other| other.index() < index);
            require(is_earlier(lifetime.leader) && is_earlier(lifetime.starter), "a thread is older than its parent")?;
            require(lifetime.start_ns.max(lifetime.end_ns.unwrap_or(0)) < LONGEST_NS, "a lifetime is impossible")?;
        }
        let in_calls = calls.iter().flat_map(|call| call.threads());
        let mut named =
            in_calls.chain(switches.iter().map(|it| it.thread)).chain(futex_wakes.iter().map(|it| it.thread));
        require(named.all(|thread| thread.index() < threads), "a wait names a missing thread")?;
        let mut images = calls.iter().filter_map(|call| call.futex()?.image);
        require(images.all(|image| image.index() < self.images.len()), "a wait names a missing process")?;
        require(switches.is_sorted_by_key(|switch| switch.time_ns), "switches are out of order")?;
        require(parked.is_sorted_by_key(|it| it.time_ns), "parked tasks are out of order")?;
        require(parked.iter().all(|it| it.stack.index() < self.stacks.len()), "a task names a missing stack")?;
        require(futex_wakes.is_sorted(), "wakings are out of order")?;
        require(self.run.limits.steal.is_none_or(|steal| (0.0..=1.0).contains(&steal)), "steal time is impossible")
    }
}
