//! The loop of a watch: a single thread that wakes to drain, look and sample.

use std::time::Duration;

use stallscope_evidence::{Gap, Obstacle, OffCpu};
use stallscope_process::child::Child;
use stallscope_process::clock::{Clock, GRACE, Jitter, MILLISECOND, own_cpu_ns};
use stallscope_process::signals::Received;
use stallscope_profile::{Recorder, SAMPLING_WINDOW_NS};

use crate::access::explain_perf_refusal;
use crate::budget::Budget;
use crate::os::Poller;
use crate::os::limits::LimitWatch;
use crate::sampler::Sampler;
use crate::subject::Subject;
use crate::tasks::Tasks;

const TICK_NS: u64 = 12 * MILLISECOND;
const LONGEST_TICK_NS: u64 = 1000 * MILLISECOND;
/// Looking at threads takes at most one part in this many of one CPU.
const LOOK_COST_DIVISOR: u64 = 80;
/// The smallest ring that an ordinary user gets fills in about 60 ms.
const DRAIN_NS: u64 = 25 * MILLISECOND;
const LIMITS_NS: u64 = 250 * MILLISECOND;

pub(crate) struct Session {
    pub subject: Subject,
    pub sampler: Sampler,
    pub clock: Clock,
    pub poller: Poller,
    pub tasks: Tasks,
    pub recorder: Recorder,
    pub limits: LimitWatch,
    pub off_cpu: Option<OffCpu>,
    pub notes: Vec<Gap>,
    /// Runs that are held against each other have none, since they must be watched alike.
    pub budget: Option<Budget>,
}

impl Session {
    pub fn run(&mut self, deadline_ns: u64, progress: &mut dyn FnMut(Progress)) {
        let mut jitter = Jitter::default();
        let (mut next_tick_ns, mut next_limits_ns, mut look_cost_ns) = (TICK_NS / 2, 0, 0);
        let mut interrupted = false;
        while !interrupted && self.subject.child().is_none_or(|child| child.ending.is_none()) {
            let now_ns = self.clock.now();
            if now_ns >= deadline_ns {
                break;
            }
            let next_sampling_ns = self.sample(now_ns);
            if now_ns >= next_tick_ns {
                let cpu_before_ns = own_cpu_ns();
                self.tick(now_ns);
                self.keep_budget(now_ns);
                if self.tasks.get(self.subject.pid()).is_none() && self.subject.ending().is_some() {
                    break;
                }
                // The first looks open files and load unwind tables, and say little about later ones.
                look_cost_ns = (7 * look_cost_ns
                    + (own_cpu_ns() - cpu_before_ns).min(4 * look_cost_ns + TICK_NS / LOOK_COST_DIVISOR))
                    / 8;
                let length_ns = TICK_NS.max(look_cost_ns * LOOK_COST_DIVISOR).max(self.recorder.tick_length_ns() / 2);
                next_tick_ns = now_ns + (length_ns.min(LONGEST_TICK_NS) as f64 * (0.5 + jitter.draw())) as u64;
                if now_ns >= next_limits_ns {
                    next_limits_ns = now_ns + now_ns.clamp(TICK_NS, LIMITS_NS).max(length_ns * 4);
                    self.limits.look(&self.tasks);
                    let (threads, samples) = (self.tasks.iter().count(), self.recorder.samples_seen());
                    progress(Progress { elapsed: Duration::from_nanos(now_ns), threads, samples });
                }
            }
            let wake_ns = next_tick_ns.min(next_sampling_ns).min(deadline_ns);
            interrupted = self.wait(Duration::from_nanos(wake_ns.saturating_sub(self.clock.now())));
        }
        if let Sampler::Perf(perf) = &self.sampler {
            perf.flush();
        }
        let end_ns = self.clock.now();
        match &mut self.sampler {
            Sampler::Perf(perf) => {
                perf.drain(self.clock, end_ns, &mut self.tasks, &mut self.recorder);
                perf.harvest_waits(true, &mut self.recorder);
            }
            Sampler::Ptrace(ptrace) => ptrace.stop(self.clock, &mut self.tasks, &mut self.recorder),
            Sampler::None => {}
        }
        self.tick(end_ns);
        if interrupted && self.subject.child().is_some() {
            self.subject.wait_out(GRACE);
        }
    }

    /// Does what the source needs now, and returns when it next needs us.
    fn sample(&mut self, now_ns: u64) -> u64 {
        match &mut self.sampler {
            Sampler::Perf(perf) => {
                perf.drain(self.clock, now_ns, &mut self.tasks, &mut self.recorder);
                perf.harvest_waits(false, &mut self.recorder);
                if !perf.switches {
                    self.tasks.forget_switches();
                }
                let wanted = self.recorder.wants_samples_at(now_ns);
                perf.set_sampling(wanted);
                let next_window_ns = (now_ns + 1).next_multiple_of(SAMPLING_WINDOW_NS);
                let changes = self.recorder.wants_samples_at(next_window_ns) != wanted;
                (now_ns + DRAIN_NS).min(if changes { next_window_ns } else { u64::MAX })
            }
            Sampler::Ptrace(ptrace) => {
                ptrace.drain(self.clock, &mut self.tasks, &mut self.recorder);
                now_ns + DRAIN_NS
            }
            Sampler::None => u64::MAX,
        }
    }

    /// Closes or opens the events, when the budget says so.
    fn keep_budget(&mut self, now_ns: u64) {
        let (Sampler::Perf(perf), Some(budget)) = (&mut self.sampler, &mut self.budget) else { return };
        let was_resting = budget.is_resting();
        budget.take_tick(now_ns, self.tasks.used, perf.announced);
        match (was_resting, budget.is_resting()) {
            (false, true) => {
                // Sums of a part of the run would pass for those of all of it.
                if perf.waits.take().is_some() {
                    self.off_cpu = Some(OffCpu { without_bpf: Some(Obstacle::BpfTooCostly), ..OffCpu::default() });
                    self.recorder.off_cpu = Default::default();
                }
                perf.drain(self.clock, self.clock.now(), &mut self.tasks, &mut self.recorder);
                perf.close();
            }
            (true, false) => {
                if let Err(error) = perf.reopen(self.poller.root) {
                    budget.rest_to_the_end();
                    // A program that has just ended leaves nothing unsampled.
                    let why = (error.raw_os_error() != Some(libc::ESRCH))
                        .then(|| explain_perf_refusal(&error, self.subject.pid()));
                    return self.notes.extend(why.map(Gap::Unsampled));
                }
                let processes = self.tasks.iter().filter(|task| task.tid == task.pid).map(|task| task.pid);
                processes.filter(|&pid| self.poller.interpreters.has(pid)).for_each(|pid| perf.scripts.watch(pid));
            }
            _ => return,
        }
        self.poller.set_announced(perf.is_open(), &mut self.tasks, &mut self.recorder);
    }

    fn tick(&mut self, now_ns: u64) {
        for pid in self.recorder.take_new_interpreters() {
            let is_readable = self.poller.find_interpreter(pid);
            if let (true, Sampler::Perf(perf)) = (is_readable, &mut self.sampler)
                && perf.is_open()
            {
                perf.scripts.watch(pid);
            }
        }
        self.poller.poll(now_ns, &mut self.tasks, &mut self.recorder);
        for pid in self.tasks.tick(now_ns, &mut self.recorder) {
            self.recorder.exit(pid);
            self.poller.forget(pid);
        }
    }

    /// True if a signal asks us to end.
    fn wait(&mut self, timeout: Duration) -> bool {
        let received = match self.subject.child() {
            Some(child) => child.listen(timeout, self.clock),
            None => self.subject.signals().wait(timeout),
        };
        if received == Some(Received::Child) {
            self.subject.child().into_iter().for_each(Child::reap);
        }
        received == Some(Received::End)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub elapsed: Duration,
    pub threads: usize,
    pub samples: u64,
}
