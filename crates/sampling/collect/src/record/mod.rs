//! Samples a command, processes or CPUs into a perf.data.

pub(crate) mod open_events;
mod output_file;
mod preamble;
mod scripts;
mod spe;
mod summary;
mod waits;

pub use summary::Summary;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use open_events::OpenEvents;
use output_file::OutputFile;
use stallscope_evidence::profile::Metric;
use stallscope_evidence::{Ending, Gap};
use stallscope_machine::{Machine, online_cpus};
use stallscope_perf_data::Writer;
use stallscope_pmu::{Host, SamplePlan};
use stallscope_process::child::Child;
use stallscope_process::clock::GRACE;
use stallscope_process::descriptors::DescriptorLimit;
use stallscope_process::signals::{Received, Signals};
use stallscope_process::{Error, numbered_entries};
use stallscope_profile::Circumstances;
use stallscope_stat::reach::Reach;
use stallscope_stat::target::Target;
use waits::{Waits, process_of};

use crate::access;

/// The most that a killed `record` loses. It is also how long a container's files may go unnoticed.
const LONGEST_ROUND: Duration = Duration::from_millis(100);
const FIRST_ROUND: Duration = Duration::from_millis(10);
/// A ring holds about this long of samples, within the bounds below for each and for all.
const RING_SECONDS: f64 = 0.25;
const RING_BYTES: [usize; 2] = [512 << 10, 8 << 20];
const ALL_RINGS_BYTES: usize = 128 << 20;

pub struct Options {
    pub plan: SamplePlan,
    pub metrics: Vec<Metric>,
    pub target: Target,
    /// With another target, it only sets for how long to sample.
    pub command: Vec<OsString>,
    pub duration: Option<Duration>,
    /// It is empty, and is written at any offset.
    pub file: File,
    /// The name of the file, for messages.
    pub path: PathBuf,
    /// zstd's level.
    pub compression: Option<i32>,
    /// For each CPU.
    pub ring_bytes: Option<usize>,
    pub off_cpu: bool,
}

/// Filled in as far as the run gets.
#[derive(Default)]
pub struct Outcome {
    pub summary: Option<Summary>,
    /// The command, which may still be running.
    pub child: Option<Child>,
}

/// The target must have passed its `check`. `has_started` is called once it is certain that there will be a recording.
pub fn record(host: &Host, options: &Options, has_started: impl FnOnce(), outcome: &mut Outcome) -> Result<(), Error> {
    let Options { plan, target, path, .. } = options;
    let signals = Rc::new(Signals::take_over()?);
    let forked =
        (!options.command.is_empty()).then(|| Child::fork(&options.command, Rc::clone(&signals))).transpose()?;
    let (child, gate) = forked.unzip();
    // Only after the fork, so that the command keeps its own settings.
    let _descriptors = DescriptorLimit::raise();

    let (pid, at_exec) = (child.as_ref().map(|child| child.pid), *target == Target::Command);
    let samplers = &mut plan.samplers.clone();
    let mut waits = options.off_cpu.then(|| Waits::start(target, samplers));
    let ring_bytes = options.ring_bytes.unwrap_or_else(|| ring_bytes(&options.plan));
    let (open_events, is_whole) =
        target.attach(pid, |subject| OpenEvents::open(samplers, &subject, at_exec, ring_bytes));
    let whose = target.ids().first().copied().or(pid).unwrap_or(std::process::id());
    let refusal = |error| Error::Impossible(format!("cannot sample: {}", access::explain_perf_refusal(&error, whose)));
    let mut open_events = open_events.map_err(refusal)?;
    let machine = Machine::here(crate::skid_record::recall);
    let (features, mut described) = (preamble::features(host, &machine, samplers), open_events.described()?);
    described.extend(options.off_cpu.then(|| Waits::described(&samplers[0])));
    let mut circumstances = circumstances(options, machine, whose);
    // What can be done before the program starts does not compete with it.
    let features = features.into_iter().chain([circumstances.section()?]).collect();
    let trailer = preamble::trailer(samplers);
    let kernel_mappings = preamble::kernel_mappings(&trailer);
    let writer =
        options.file.try_clone().and_then(|file| Writer::create(file, &described, features, options.compression));
    let writer = writer.map_err(|error| {
        Error::Impossible(format!(
            "cannot write {}: {}; make room, or choose another place",
            path.display(),
            error.kind()
        ))
    })?;
    waits.iter_mut().for_each(|waits| waits.watch(target, pid));
    if !at_exec {
        open_events.set_enabled(true)?;
    }
    let reach = pid.filter(|_| at_exec).and_then(Reach::watch);
    gate.map_or(Ok(()), |gate| gate.open())?;
    outcome.child = child;
    has_started();

    let mut output = OutputFile::new(writer, waits);
    output.round.extend(kernel_mappings);
    // The processes of a whole machine are not ours to give timers to.
    output.scripts = (!matches!(target, Target::Cpus(_) | Target::AllThreads)).then(Default::default);
    for pid in running_processes(target) {
        output.scripts.iter_mut().for_each(|scripts| scripts.look_at(pid));
        let with_data = samplers.iter().any(|sampler| sampler.layout.tracks_data);
        output.round.extend(preamble::process(pid, with_data, &mut output.keeper, &trailer));
    }

    let followed = follow(options, &signals, &mut outcome.child, &mut open_events, &mut output);
    let _ = open_events.set_enabled(false);
    let (coverage, lost): (Vec<_>, Vec<u64>) = open_events.totals(circumstances.is_of_cpus).into_iter().unzip();
    let written = followed.and_then(|()| output.advance(&mut open_events, true)).and_then(|()| {
        output.note_lost(lost.iter().sum(), &trailer);
        output.advance(&mut open_events, false)
    });
    let shared =
        samplers.iter().zip(&coverage).filter_map(|(sampler, share)| Some((sampler, share.filter(|&it| it < 0.95)?)));
    let shared = shared.map(|(sampler, share)| Gap::Multiplexed { event: sampler.event.name.clone(), share });
    let is_detached = reach.zip(outcome.child.as_ref()).is_some_and(|(reach, command)| reach.is_lost(command));
    let detached = is_detached.then_some(Gap::Detached);
    let notes = Vec::from_iter(shared.chain((!is_whole).then_some(Gap::MissedThreads)).chain(detached));
    let stopped = written.is_err().then_some(Gap::FileCouldNotGrow);
    circumstances.notes = notes.iter().cloned().chain(stopped).collect();
    circumstances.coverage = coverage;
    circumstances.ending =
        Some(outcome.child.as_ref().and_then(|child| child.ending).filter(|_| at_exec).unwrap_or(Ending::Gone));
    let (mut summary, closed) = output.finish(circumstances);
    summary.notes.extend(notes.iter().map(Gap::to_string));
    outcome.summary = Some(summary);
    written.and(closed).map_err(|error| {
        Error::Impossible(format!(
            "cannot write more to {}: {}. What it holds can be read",
            path.display(),
            error.kind()
        ))
    })
}

/// Until the target ends, the duration is over, a signal asks us to stop, or the file cannot grow.
fn follow(
    options: &Options,
    signals: &Signals,
    child: &mut Option<Child>,
    open_events: &mut OpenEvents,
    output: &mut OutputFile,
) -> io::Result<()> {
    let (started, ids) = (Instant::now(), options.target.ids());
    let mut limit = options.duration.unwrap_or(Duration::MAX);
    // Without eBPF, stacks come from a look in each round.
    let longest =
        if output.waits.as_ref().and_then(Waits::without_bpf).is_some() { FIRST_ROUND } else { LONGEST_ROUND };
    loop {
        let round = (started.elapsed() / 2).clamp(FIRST_ROUND, longest).min(limit.saturating_sub(started.elapsed()));
        let watched = Vec::from_iter(
            open_events.descriptors().into_iter().chain(output.waits.as_ref().and_then(Waits::descriptor)),
        );
        match (signals.wait_also_for(&watched, round), child.as_mut()) {
            (Some(Received::Child), Some(child)) => child.reap(),
            // The command gets a moment to end, in which a JIT compiler may write its names.
            (Some(Received::End), Some(_)) => limit = limit.min(started.elapsed() + GRACE),
            (Some(Received::End), None) => return Ok(()),
            _ => {}
        }
        let are_gone = !ids.is_empty() && !ids.iter().any(|&id| options.target.is_alive(id));
        if are_gone || started.elapsed() >= limit || child.as_ref().is_some_and(|child| child.ending.is_some()) {
            return Ok(());
        }
        output.advance(open_events, false)?;
    }
}

fn ring_bytes(plan: &SamplePlan) -> usize {
    const PLAIN_SAMPLE_BYTES: u64 = 400;
    let rates = plan.samplers.iter().map(|sampler| {
        let each_second = if sampler.layout.is_frequency { sampler.layout.period } else { 10_000 };
        each_second as f64 * (PLAIN_SAMPLE_BYTES + u64::from(sampler.layout.stack_bytes)) as f64
    });
    let share = ALL_RINGS_BYTES / online_cpus(Path::new("/")).len().max(1);
    ((rates.sum::<f64>() * RING_SECONDS) as usize).min(share).clamp(RING_BYTES[0], RING_BYTES[1]).next_power_of_two()
}

fn running_processes(target: &Target) -> BTreeSet<u32> {
    match target {
        Target::Cpus(_) | Target::AllThreads => numbered_entries("/proc").collect(),
        _ => target.ids().iter().copied().filter_map(process_of).collect(),
    }
}

fn circumstances(options: &Options, machine: Machine, pid: u32) -> Circumstances {
    let typed = options.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let attached = options.target.ids().first().and_then(|&id| crate::subject::find_process(id));
    let allowed = nix::sched::sched_getaffinity(nix::unistd::Pid::from_raw(pid as i32)).ok();
    let is_of_cpus = matches!(options.target, Target::Cpus(_));
    Circumstances {
        command: attached.map_or(typed, |(_, command)| command),
        machine: Some(machine),
        cpus: allowed
            .map(|set| (0..nix::sched::CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true)).count() as u32),
        is_of_cpus,
        metrics: options.metrics.clone(),
        ..Circumstances::default()
    }
}
