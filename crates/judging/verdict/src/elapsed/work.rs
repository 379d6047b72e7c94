//! Spreads a thread's time on the CPU over its samples, and accounts for kernel time that has none.

use std::collections::BTreeSet;
use std::ops::Range;

use stallscope_evidence::{BEFORE_REST_NS, Context, Recording, Slice, Source, State, ThreadId};

use crate::charge::{Charge, Site};
use crate::order::set_of;
use crate::significance::Precision;
use crate::stalls::Stalls;
use crate::{Cause, Policy};

#[derive(Clone, Copy)]
pub(crate) struct Work {
    pub charge: Charge,
    pub sample: Option<usize>,
    /// A fraction of the moment.
    pub amount: f64,
}

/// What the kernel counted for a thread during a moment.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counted {
    pub running_ns: f64,
    pub system_ns: f64,
    pub faults: f64,
    /// Whether it began and ended within the moment, so that its faults and system time are missing.
    pub is_brief: bool,
}

pub(crate) struct WorkSplitter<'a> {
    pub recording: &'a Recording,
    pub policy: &'a Policy,
    stalls: &'a Stalls,
    by_thread: Vec<Vec<usize>>,
    everyone: Vec<usize>,
    sampled_processes: BTreeSet<ThreadId>,
    /// What the run's totals have beyond the looks at its threads.
    pub unseen: Counted,
    /// The running time of threads that ended before any look or sample found them.
    unlooked_ns: f64,
}

impl Work {
    pub fn is_useful(&self) -> bool {
        !self.charge.is_busy_waiting()
    }
}

impl<'a> WorkSplitter<'a> {
    pub fn new(recording: &'a Recording, stalls: &'a Stalls, policy: &'a Policy) -> Self {
        let mut by_thread = vec![Vec::new(); recording.threads.len()];
        for (index, sample) in recording.samples.iter().enumerate() {
            by_thread[sample.thread.index()].push(index);
        }
        let slices = || recording.ticks.iter().flat_map(|tick| &tick.slices);
        let beyond = |total: u64, seen: fn(&Slice) -> u64| {
            (total as f64 - slices().map(|slice| seen(slice) as f64).sum::<f64>()).max(0.0)
        };
        let unseen = recording.run.usage.map_or_else(Counted::default, |usage| Counted {
            running_ns: 1e3 * beyond(usage.user_us.saturating_add(usage.system_us), |slice| slice.running_us),
            system_ns: 1e3 * beyond(usage.system_us, |slice| slice.system_us),
            faults: beyond(usage.faults, |slice| slice.faults),
            is_brief: true,
        });
        let unlooked =
            slices().filter(|slice| slice.state == State::Exited && slice.faults == 0 && slice.system_us == 0);
        let unlooked_ns = unseen.running_ns + 1e3 * unlooked.map(|slice| slice.running_us as f64).sum::<f64>();
        Self {
            recording,
            policy,
            stalls,
            by_thread,
            everyone: (0..recording.samples.len()).collect(),
            sampled_processes: set_of(recording.samples.iter().map(|sample| recording.process_of(sample.thread))),
            unseen,
            unlooked_ns,
        }
    }

    fn rest_around(&self, during: &Range<u64>) -> Option<&Range<u64>> {
        let (rests, middle) = (&self.recording.run.rests_ns, during.start.midpoint(during.end));
        rests.get(rests.partition_point(|it| it.end < middle)).filter(|it| it.start <= middle)
    }

    /// A rest lasts for as long as the program does what it did before, so later samples say nothing of it.
    fn standing_for<'b>(&self, samples: &'b [usize], during: &Range<u64>) -> &'b [usize] {
        let Some(rest) = self.rest_around(during) else { return self.nearest(samples, during) };
        let earlier = &samples[..samples.partition_point(|&it| self.recording.samples[it].time_ns < rest.end)];
        self.nearest(earlier, &(rest.start.saturating_sub(BEFORE_REST_NS)..rest.start))
    }

    pub fn work(&self, thread: ThreadId, during: Range<u64>, mut counted: Counted) -> Vec<Work> {
        if counted.running_ns <= 0.0 {
            return Vec::new();
        }
        let until_ns = self.recording.run.sampled_until_ns.get(&self.recording.threads[thread.index()].tid);
        let own =
            if until_ns.is_some_and(|&it| it <= during.start) { &[][..] } else { &self.by_thread[thread.index()] };
        if own.is_empty() && counted.is_brief {
            let part = (counted.running_ns / self.unlooked_ns.max(1.0)).min(1.0);
            counted.system_ns += self.unseen.system_ns * part;
            counted.faults += self.unseen.faults * part;
            if self.mostly_starts_up() {
                counted.system_ns = counted.running_ns;
            }
        }
        // Timers reach every thread, so one without samples was thinned out, or was among the briefer
        // of its kind. If hardly any is sampled, the rest say nothing about it.
        let is_typical = self.everyone.len() as f64 * 1e6 * self.policy.typical_gap_ms > self.unlooked_ns;
        let may_borrow = own.is_empty() && is_typical && matches!(self.recording.run.source, Source::Perf { .. });
        // A program that starts during a rest has nothing in common with those that were sampled.
        let is_stranger = || !counted.is_brief && !self.sampled_processes.contains(&self.recording.process_of(thread));
        let may_borrow = may_borrow && !(self.rest_around(&during).is_some() && is_stranger());
        let samples = self.standing_for(if may_borrow { &self.everyone } else { own }, &during);
        let in_kernel = |&index: &usize| {
            self.recording.samples[index].context == Context::Kernel || self.stalls.samples[index].follows_syscall
        };
        let (kernel, user): (Vec<usize>, Vec<usize>) = samples.iter().copied().partition(in_kernel);
        let by_samples = counted.running_ns * kernel.len() as f64 / samples.len().max(1) as f64;
        let kernel_ns = match self.recording.run.source {
            Source::Perf { kernel_samples: true } if !samples.is_empty() => by_samples,
            Source::Ptrace => self.kernel_time_under_ptrace(counted, samples),
            _ => counted.system_ns.min(counted.running_ns).max(by_samples),
        };

        let length_ns = (during.end - during.start) as f64;
        let (mut work, process) = (Vec::new(), self.process_of(thread));
        let mut spread = |time_ns: f64, over: &[usize], instead: Option<Cause>, otherwise: Cause| {
            let amount = time_ns / length_ns / over.len().max(1) as f64;
            let placed = over.iter().map(|&index| {
                let own = self.stalls.samples[index].charge;
                let site = own.site.map(|site| Site { just_before: true, ..site });
                let charge = instead.map_or(own, |cause| Charge { site, ..Charge::unplaced(cause) });
                Work { charge: Charge { process, ..charge }, sample: Some(index), amount }
            });
            let unplaced = over.is_empty().then_some(Work {
                charge: Charge { process, ..Charge::unplaced(otherwise) },
                sample: None,
                amount,
            });
            work.extend(placed.chain(unplaced).filter(|_| time_ns > 0.0));
        };
        spread(counted.running_ns - kernel_ns, &user, None, Cause::Inconclusive);
        if self.recording.run.source == (Source::Perf { kernel_samples: true }) && !samples.is_empty() {
            spread(kernel_ns, &kernel, None, Cause::Syscalls);
            return work;
        }

        // System time comes as one total, of which the faults can explain only so much.
        let is_fault = |&index: &usize| self.stalls.samples[index].charge.class.cause == Cause::PageFaults;
        let (faulting, calling): (Vec<usize>, Vec<usize>) = kernel.iter().copied().partition(is_fault);
        let fault_cost_us = if calling.is_empty() && !samples.is_empty() {
            self.policy.huge_fault_us
        } else {
            self.policy.small_fault_us
        };
        let faults_ns = match self.recording.run.source {
            Source::Ptrace if !faulting.is_empty() => kernel_ns * faulting.len() as f64 / kernel.len() as f64,
            _ => kernel_ns.min(counted.faults * 1e3 * fault_cost_us),
        };
        if self.recording.run.source == Source::Ptrace && !faulting.is_empty() {
            spread(faults_ns, &faulting, None, Cause::PageFaults);
        } else {
            spread(
                faults_ns,
                if user.is_empty() { &faulting } else { &user },
                Some(Cause::PageFaults),
                Cause::PageFaults,
            );
        }
        spread(kernel_ns - faults_ns, &calling, None, Cause::Syscalls);
        work
    }

    pub fn is_in_background(&self, work: &Work) -> bool {
        work.sample.is_some_and(|sample| self.stalls.samples[sample].is_in_background)
    }

    /// Returns None where the evidence does not tell processes apart.
    pub fn process_of(&self, thread: ThreadId) -> Option<ThreadId> {
        let is_known = !self.recording.ties.lifetimes.is_empty() && self.recording.threads[thread.index()].pid != 0;
        is_known.then(|| self.recording.process_of(thread))
    }

    /// Stopping at calls draws samples to them, so those in the kernel show where it is entered but not for how long.
    /// The kernel's own count lacks its entries and exits, after which a pending interrupt lands in user code.
    fn kernel_time_under_ptrace(&self, counted: Counted, samples: &[usize]) -> f64 {
        let user = || samples.iter().filter(|&&index| self.recording.samples[index].context == Context::User);
        let returning = user().filter(|&&index| self.stalls.samples[index].follows_syscall).count();
        let system_ns = counted.system_ns.min(counted.running_ns);
        system_ns + (counted.running_ns - system_ns) * returning as f64 / user().count().max(1) as f64
    }

    /// Whether the unseen threads fault so densely that they can do little but start and end. Their
    /// system time is no guide, since few live until a clock tick.
    fn mostly_starts_up(&self) -> bool {
        self.unseen.faults * 1e3 * self.policy.start_up_fault_gap_us > self.unlooked_ns
    }

    /// Whether starting threads and processes is a notable part of the run.
    pub fn churns(&self) -> bool {
        self.mostly_starts_up() && self.unlooked_ns > self.policy.large_share * self.recording.elapsed_ns() as f64
    }

    /// The samples during a stretch, and as many around it as it takes to have a few.
    fn nearest<'s>(&self, samples: &'s [usize], during: &Range<u64>) -> &'s [usize] {
        let time = |position: usize| self.recording.samples[samples[position]].time_ns;
        let first_from =
            |time_ns: u64| samples.partition_point(|&index| self.recording.samples[index].time_ns < time_ns);
        let (mut first, mut end) = (first_from(during.start), first_from(during.end));
        while end - first < Precision::Rough.samples().min(samples.len()) {
            let earlier_is_nearer =
                end == samples.len() || first > 0 && during.start - time(first - 1) < time(end) - during.end;
            if earlier_is_nearer { first -= 1 } else { end += 1 }
        }
        &samples[first..end]
    }
}
