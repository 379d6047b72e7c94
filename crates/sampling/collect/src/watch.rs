//! How a watch starts, and how what it saw becomes a recording.

use std::collections::BTreeMap;
use std::rc::Rc;

use procfs::process::Process;
use stallscope_evidence::{Counters, Ending, Gap, Obstacle, OffCpu, Recording, Run, Source, Usage};
use stallscope_machine::{Arch, Machine};
use stallscope_process::child::{self, Child};
use stallscope_process::clock::{Clock, PromptWaking, nanoseconds};
use stallscope_process::descriptors::{DescriptorLimit, check_spare};
use stallscope_process::signals::Signals;
use stallscope_process::{Error, Job, helper};
use stallscope_profile::Recorder;
use stallscope_stat::Counting;

use crate::budget::Budget;
use crate::os::Poller;
use crate::os::limits::LimitWatch;
use crate::precise::Precise;
use crate::ptrace::Start;
use crate::regions::RegionWatch;
use crate::sampler::{Sampler, Stage};
use crate::scripts;
use crate::session::Session;
use crate::subject::{Subject, find_process};
use crate::tasks::Tasks;
use crate::{Options, Progress, Target};

pub struct Watched {
    pub recording: Recording,
    /// The command, if we started one. It may still be running.
    pub child: Option<Child>,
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
    helper::reap_ended();
    let earlier_usage = child::usage_of_children();
    // Runs that are compared need neither, and must not be slowed by them.
    let (mut regions, wants_waits) = (job.is_none().then(RegionWatch::offer).flatten(), options.wants_waits);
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
    let stage = if gate.is_some() { Stage::BeforeExec { delay: options.delay } } else { Stage::Running };
    let mut choice = Sampler::choose(options.source, subject.pid(), stage)?;
    // A command can be traced safely only from its start, so that tracer stays on through a delay.
    let traces_command = gate.is_some() && matches!(choice.0, Sampler::Ptrace(_));
    let chooses_again = !options.delay.is_zero() && !traces_command;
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
    if chooses_again {
        // That was only to refuse an impossible choice before the job starts.
        choice.0 = Sampler::None;
    }
    regions.iter_mut().for_each(RegionWatch::start);
    gate.map_or(Ok(()), child::Gate::open)?;
    let goes_on = subject.wait_out(options.delay);
    if !options.delay.is_zero() && goes_on {
        if chooses_again {
            choice = Sampler::choose(options.source, subject.pid(), Stage::Running)?;
        }
        meter = start_counting(subject.pid());
        enrich(&mut choice.0, subject.pid());
        clock = Clock::start();
    }

    let (sampler, source_reason) = choice;
    let root = if let Subject::Attached { pid, .. } = subject { pid } else { std::process::id() };
    let poller = Poller::new(root, matches!(sampler, Sampler::Perf(_)), descriptors.limit as usize / 4);
    let (tasks, mut recorder, limits) =
        (Tasks::default(), Recorder::new(Arch::HOST, options.debuginfod.clone()), LimitWatch::start());
    regions.iter().for_each(|regions| regions.label(clock, &mut recorder));
    let (notes, budget) = (Vec::new(), job.is_none().then(Budget::default));
    let mut session = Session { subject, sampler, clock, poller, tasks, recorder, limits, off_cpu, notes, budget };
    if goes_on {
        if from_exec {
            session.tasks.ensure(session.subject.pid(), session.subject.pid(), &mut session.recorder);
        } else {
            session.poller.join(&mut session.tasks, &mut session.recorder);
        }
        session.run(options.duration.map_or(u64::MAX, nanoseconds), progress);
    } else {
        session.notes.push(Gap::DelayNotOver);
    }
    let counters = counting.as_ref().zip(meter).and_then(|(counting, meter)| counting.finish(meter, clock.now()));
    session.notes.extend(regions.into_iter().flat_map(|regions| regions.finish(&mut session.recorder)));
    Ok(session.finish(command, source_reason, earlier_usage.filter(|_| from_exec), counters))
}

impl Session {
    fn finish(
        mut self,
        command: Vec<String>,
        mut source_reason: Option<Obstacle>,
        earlier_usage: Option<(Usage, u64)>,
        mut counters: Option<Counters>,
    ) -> Watched {
        let ending = self.subject.ending().unwrap_or(Ending::StillRunning);
        let mut limits = self.limits.finish();
        let usage = earlier_usage.filter(|_| ending != Ending::StillRunning).and_then(child::usage_since);
        limits.peak_resident_bytes = limits.peak_resident_bytes.max(usage.map_or(0, |(_, resident)| resident));

        let left_running =
            self.tasks.iter().find(|task| !task.vanished && task.pid != self.subject.pid()).map(|task| task.pid);
        if let Some(pid) = left_running.filter(|&pid| ending != Ending::StillRunning && find_process(pid).is_some()) {
            self.notes.push(Gap::LeftRunning { pid });
        }
        if check_spare(3).is_err() {
            self.notes.push(Gap::NoDescriptors);
        }
        let (mut source, mut lost_samples, mut sampled_until_ns) = (self.sampler.source(), 0, BTreeMap::new());
        self.notes.extend(self.poller.interpreters.note());
        let mut has_cut_stacks = self.poller.interpreters.has_cut_stacks;
        let why_unsampled = match std::mem::replace(&mut self.sampler, Sampler::None) {
            Sampler::Perf(perf) => {
                self.notes.extend(perf.scripts.notes());
                self.notes.extend(self.budget.as_ref().and_then(Budget::note));
                has_cut_stacks |= perf.scripts.has_cut_stacks;
                (lost_samples, sampled_until_ns) = (perf.lost, perf.detached_ns);
                self.off_cpu.iter_mut().zip(perf.waits).for_each(|(off_cpu, waits)| off_cpu.lost = waits.tracer.lost());
                (!sampled_until_ns.is_empty()).then_some(Obstacle::Detached)
            }
            Sampler::Ptrace(ptrace) => {
                has_cut_stacks |= ptrace.has_cut_stacks;
                sampled_until_ns = ptrace.released_at();
                self.notes.extend((ptrace.start == Start::AtRisk).then_some(Gap::AttachedAtRisk));
                ptrace.why_released()
            }
            Sampler::None => None,
        };
        self.notes.extend(has_cut_stacks.then(scripts::note_of_cut_stacks));
        match why_unsampled {
            Some(why) if !self.tasks.were_mostly_sampled() => {
                source_reason = match source {
                    Source::Ptrace => source_reason.and_then(|reason| Obstacle::all([reason, why])),
                    _ => Some(why),
                };
                (source, counters) = (Source::Os, None);
                self.recorder.forget_samples();
            }
            why => self.notes.extend(why.map(Gap::Unsampled)),
        }

        let machine = Machine::here(crate::skid_record::recall);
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
            sampled_until_ns,
            rests_ns: self.budget.map(|budget| budget.rests_ns).unwrap_or_default(),
            counters,
            ranks: self.poller.ranks.finish(),
        };
        let child = if let Subject::Launched(child) = self.subject { Some(child) } else { None };
        Watched { recording: self.recorder.finish(run, self.off_cpu), child }
    }
}
