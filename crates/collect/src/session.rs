//! One watch from start to end: a single thread that wakes to drain, look and sample.

use std::rc::Rc;
use std::time::{Duration, Instant};

use procfs::process::Process;
use stallscope_evidence::{Counters, Ending, OffCpu, Recording, Run, Source, Usage};
use stallscope_machine::{Arch, Machine};
use stallscope_profile::{Recorder, SAMPLING_WINDOW_NS};

use crate::child::{self, Child, GRACE};
use crate::clock::{Clock, Jitter, MILLISECOND, PromptWaking, nanoseconds, own_cpu_ns};
use crate::counting::Counting;
use crate::descriptors::DescriptorLimit;
use crate::os::Poller;
use crate::os::limits::LimitWatch;
use crate::precise::Precise;
use crate::regions::RegionWatch;
use crate::rerun::Job;
use crate::sampler::Sampler;
use crate::signals::{Received, Signals};
use crate::subject::{Subject, find_process};
use crate::tasks::Tasks;
use crate::{Error, Options, Target};

const TICK_NS: u64 = 12 * MILLISECOND;
const LONGEST_TICK_NS: u64 = 1000 * MILLISECOND;
/// Looking at threads takes at most one part in this many of one CPU.
const LOOK_COST_DIVISOR: u64 = 80;
/// The smallest ring that an ordinary user gets fills in about 60 ms.
const DRAIN_NS: u64 = 25 * MILLISECOND;
const LIMITS_NS: u64 = 250 * MILLISECOND;

pub struct Watched {
    pub recording: Recording,
    /// The command, if we started one. It may still be running.
    pub child: Option<Child>,
}

#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub elapsed: Duration,
    pub threads: usize,
    pub samples: u64,
}

/// Watches until the program ends, the duration is over, or a signal asks us to stop.
pub fn watch(options: &Options, progress: &mut dyn FnMut(Progress)) -> Result<Watched, Error> {
    watch_job(options, Rc::new(Signals::take_over()?), None, progress)
}

pub(crate) fn watch_job(
    options: &Options,
    signals: Rc<Signals>,
    job: Option<&Job>,
    progress: &mut dyn FnMut(Progress),
) -> Result<Watched, Error> {
    Process::myself().map_err(|_| Error::NoProc)?;
    let earlier_usage = child::usage_of_children();
    // Runs that are compared need neither, and must not be slowed by them.
    let (mut regions, wants_waits) = (job.is_none().then(RegionWatch::offer).flatten(), job.is_none());
    let (mut subject, gate, command) = match &options.target {
        Target::Command(command) => {
            // Orphans become ours, so a program that forks into the background stays in sight.
            let _ = nix::sys::prctl::set_child_subreaper(true);
            let (child, gate) =
                Child::fork_with(command, signals, job, regions.as_ref().map(|it| it.listener.borrow()).as_deref())?;
            (
                Subject::Launched(child),
                Some(gate),
                command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            )
        }
        Target::Process(id) => {
            let (pid, command) = find_process(*id).ok_or(Error::NoProcess(*id))?;
            (Subject::Attached { pid, signals }, None, command)
        }
    };
    // Only after the fork, so that the command keeps its own settings.
    let descriptors = DescriptorLimit::raise();
    let _prompt = PromptWaking::start();
    let from_exec = gate.is_some() && options.delay.is_zero();
    let mut choice = Sampler::choose(options.source, subject.pid(), from_exec)?;
    let counting = matches!(choice.0, Sampler::Perf(_)).then(Counting::prepare).flatten();
    let start_counting = |pid| counting.as_ref()?.start(pid, from_exec, descriptors.limit);
    let mut meter = options.delay.is_zero().then(|| start_counting(subject.pid())).flatten();
    let mut off_cpu = wants_waits.then(OffCpu::default);
    let mut enrich = |sampler: &mut Sampler, pid| {
        let Sampler::Perf(perf) = sampler else { return };
        perf.precise = counting.as_ref().and_then(|it| Precise::open(&it.host, pid, from_exec, descriptors.limit));
        if let Some(off_cpu) = &mut off_cpu {
            off_cpu.without_bpf = perf.sum_waits(pid, from_exec).err();
        }
    };
    if options.delay.is_zero() {
        enrich(&mut choice.0, subject.pid());
    }
    let mut clock = Clock::start();
    if !options.delay.is_zero() {
        // That was only to refuse an impossible choice before the job starts.
        choice.0 = Sampler::None;
    }
    regions.iter_mut().for_each(RegionWatch::start);
    gate.map_or(Ok(()), child::Gate::open)?;
    let goes_on = subject.wait_out(options.delay);
    if !options.delay.is_zero() && goes_on {
        choice = Sampler::choose(options.source, subject.pid(), false)?;
        meter = start_counting(subject.pid());
        enrich(&mut choice.0, subject.pid());
        clock = Clock::start();
    }

    let (sampler, source_reason) = choice;
    let root = if let Subject::Attached { pid, .. } = subject { pid } else { std::process::id() };
    let poller = Poller::new(root, matches!(sampler, Sampler::Perf(_)), descriptors.limit as usize / 4);
    let (tasks, mut recorder, limits) = (Tasks::default(), Recorder::new(Arch::HOST), LimitWatch::start());
    regions.iter().for_each(|regions| regions.label(clock, &mut recorder));
    let mut session = Session { subject, sampler, clock, poller, tasks, recorder, limits, off_cpu, notes: Vec::new() };
    if goes_on {
        if from_exec {
            session.tasks.ensure(session.subject.pid(), session.subject.pid(), &mut session.recorder);
        } else {
            session.poller.join(&mut session.tasks, &mut session.recorder);
        }
        session.run(options.duration.map_or(u64::MAX, nanoseconds), progress);
    } else {
        session
            .notes
            .push("The delay was not over when the run ended, so nothing was watched. Shorten --delay.".into());
    }
    let counters = counting.as_ref().zip(meter).and_then(|(counting, meter)| counting.finish(meter, clock.now()));
    session.notes.extend(regions.into_iter().flat_map(|regions| regions.finish(&mut session.recorder)));
    Ok(session.finish(command, source_reason, earlier_usage.filter(|_| from_exec), counters))
}

struct Session {
    subject: Subject,
    sampler: Sampler,
    clock: Clock,
    poller: Poller,
    tasks: Tasks,
    recorder: Recorder,
    limits: LimitWatch,
    off_cpu: Option<OffCpu>,
    notes: Vec<String>,
}

impl Session {
    fn run(&mut self, deadline_ns: u64, progress: &mut dyn FnMut(Progress)) {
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
                if self.tasks.get(self.subject.pid()).is_none() && self.subject.ending().is_some() {
                    break;
                }
                // The first looks open files and load unwind tables, and say little about later ones.
                look_cost_ns = (7 * look_cost_ns
                    + (own_cpu_ns() - cpu_before_ns).min(4 * look_cost_ns + TICK_NS / LOOK_COST_DIVISOR))
                    / 8;
                let length_ns = TICK_NS.max(look_cost_ns * LOOK_COST_DIVISOR).max(self.recorder.tick_length_ns() / 2);
                next_tick_ns = now_ns + (length_ns.min(LONGEST_TICK_NS) as f64 * (0.5 + jitter.next())) as u64;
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
        self.release_threads();
        let end_ns = self.clock.now();
        if let Sampler::Perf(perf) = &mut self.sampler {
            perf.drain(self.clock, end_ns, &mut self.tasks, &mut self.recorder);
            perf.harvest_waits(true, &mut self.recorder);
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
                if now_ns >= ptrace.schedule.next_round_ns {
                    ptrace.start_round(now_ns, &mut self.tasks, &self.recorder);
                }
                self.take_quick_stops();
                if let Sampler::Ptrace(ptrace) = &self.sampler { ptrace.schedule.next_round_ns } else { u64::MAX }
            }
            Sampler::None => u64::MAX,
        }
    }

    /// A thread on another CPU stops within microseconds. Catching it awake spares it our wake-up,
    /// and yielding lets one that shares our CPU get to its stop.
    fn take_quick_stops(&mut self) {
        const PATIENCE_NS: u64 = 60_000;
        let started_ns = self.clock.now();
        while matches!(&self.sampler, Sampler::Ptrace(ptrace) if ptrace.awaits_stops())
            && self.clock.now() - started_ns < PATIENCE_NS
        {
            std::thread::yield_now();
            self.take_statuses();
        }
    }

    fn tick(&mut self, now_ns: u64) {
        self.poller.poll(now_ns, &mut self.tasks, &mut self.recorder);
        for pid in self.tasks.tick(now_ns, &mut self.recorder) {
            self.recorder.exit(pid);
            self.poller.forget(pid);
            if let Sampler::Ptrace(ptrace) = &mut self.sampler {
                ptrace.forget(pid);
            }
        }
    }

    /// True if a signal asks us to end.
    fn wait(&mut self, timeout: Duration) -> bool {
        let received = match self.subject.child() {
            Some(child) => child.listen(timeout, self.clock),
            None => self.subject.signals().wait(timeout),
        };
        match received {
            None => {}
            Some(Received::Child) => self.take_statuses(),
            Some(Received::Suspend) => {
                self.release_threads();
                self.subject.signals().suspend();
            }
            Some(end) => {
                self.subject.pass_on(end);
                return true;
            }
        }
        false
    }

    fn take_statuses(&mut self) {
        while let Some((pid, status)) = child::next_status() {
            if let Some(child) = self.subject.child() {
                child.notice(pid, status);
            }
            if let Sampler::Ptrace(ptrace) = &mut self.sampler {
                ptrace.notice(pid, status, self.clock, &mut self.recorder);
            }
        }
    }

    /// A thread that has not stopped in time, as on a hung disk, is let go when it does or we exit.
    fn release_threads(&mut self) {
        let started = Instant::now();
        while let Sampler::Ptrace(ptrace) = &mut self.sampler
            && ptrace.recall()
            && started.elapsed() < GRACE / 4
        {
            std::thread::sleep(Duration::from_micros(200));
            self.take_statuses();
        }
    }

    fn finish(
        mut self,
        command: Vec<String>,
        mut source_reason: Option<String>,
        earlier_usage: Option<(Usage, u64)>,
        counters: Option<Counters>,
    ) -> Watched {
        let ending = self.subject.ending().unwrap_or(Ending::StillRunning);
        let mut limits = self.limits.finish();
        let usage = earlier_usage.filter(|_| ending != Ending::StillRunning).and_then(child::usage_since);
        limits.peak_resident_bytes = limits.peak_resident_bytes.max(usage.map_or(0, |(_, resident)| resident));

        let left_running =
            self.tasks.iter().find(|task| !task.vanished && task.pid != self.subject.pid()).map(|task| task.pid);
        if let Some(pid) = left_running.filter(|&pid| ending != Ending::StillRunning && find_process(pid).is_some()) {
            self.notes
                .push(format!("It left process {pid} running. To watch that, use `stallscope diagnose -p {pid}`."));
        }
        let (mut source, mut lost_samples) = (self.sampler.source(), 0);
        match std::mem::replace(&mut self.sampler, Sampler::None) {
            Sampler::Perf(perf) => {
                lost_samples = perf.lost;
                self.off_cpu.iter_mut().zip(perf.waits).for_each(|(off_cpu, waits)| off_cpu.lost = waits.tracer.lost());
            }
            Sampler::Ptrace(ptrace) if ptrace.skipped_unsafe && self.recorder.samples_seen() == 0 => {
                source = Source::Os;
                source_reason = source_reason.map(|reason| format!("{reason}, and the program uses ptrace itself"));
            }
            _ => {}
        }

        let mut machine = Machine::read("/".as_ref(), Arch::HOST);
        machine.cpu.passed_skid_check = crate::doctor::recall_skid_check(&machine.cpu);
        let usage = usage.map(|(totals, _)| totals);
        let run = Run {
            command,
            ending,
            machine,
            source,
            source_reason,
            notes: self.notes,
            usage,
            limits,
            lost_samples,
            counters,
            ranks: self.poller.ranks.finish(),
        };
        let child = if let Subject::Launched(child) = self.subject { Some(child) } else { None };
        Watched { recording: self.recorder.finish(run, self.off_cpu), child }
    }
}
