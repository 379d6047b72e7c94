//! Samples added up by call stack. Unlike a `Recording` it counts every sample, and is never saved.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use stallscope_runtimes::CPYTHON;

use crate::{CallId, Frame, FrameId, Module, Recording, SourceFrame, Thread, ThreadId};

#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub command: Vec<String>,
    pub cpu: Option<String>,
    /// From the first sample to the last, on the recording's clock.
    pub span_ns: Range<u64>,
    pub events: Vec<SampledEvent>,
    pub metrics: Vec<Metric>,
    /// Sample records. One that reads a group counts for each of its events.
    pub samples: u64,
    pub lost: u64,
    pub throttled: u64,
    pub notes: Vec<String>,
    pub has_stacks: bool,
    /// Only their paths and build IDs are filled in.
    pub modules: Vec<Module>,
    pub spots: Vec<Spot>,
    /// A tree of all stacks, in which a caller comes before its callees.
    pub calls: Vec<Call>,
    pub tasks: Vec<Task>,
    pub tallies: Vec<Tally>,
}

#[derive(Clone, Debug, Default)]
pub struct SampledEvent {
    pub name: String,
    /// Its usual name, such as `cycles`, without PMU or modifiers.
    pub generic_name: String,
    /// The same for events that count the same part of the work, and so can be divided.
    pub scope: String,
    pub lacks_kernel: bool,
    /// Whether its periods are nanoseconds.
    pub is_clock: bool,
    /// Whether a sample of it stands for time, as of a clock or of cycles.
    pub is_time: bool,
    /// Whether it is only read when another event is sampled.
    pub is_read: bool,
    /// The share of the time for which it had a counter, if that is known.
    pub coverage: Option<f64>,
}

/// What `record -M` was asked for. It is saved in the file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub unit: String,
    pub scale: f64,
    /// For each input of the formula, its place among the file's events.
    pub events: Vec<usize>,
    /// As `Formula::encode` writes it.
    pub formula: String,
}

/// An address in the code, and what is known of it.
#[derive(Clone, Debug)]
pub struct Spot {
    pub frame: Frame,
    /// The bounds of its function, which even a stripped file may give.
    pub function: Option<Range<u64>>,
    /// Innermost inlined function first.
    pub source: Box<[SourceFrame]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub caller: Option<CallId>,
    /// An index into `spots`.
    pub spot: FrameId,
}

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub thread: Thread,
    pub process: String,
}

#[derive(Clone, Copy, Debug)]
pub struct Tally {
    pub origin: Origin,
    pub samples: u64,
    /// The events that the samples stand for.
    pub period: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub call: CallId,
    /// An index into `tasks`.
    pub task: ThreadId,
    /// None unless it was recorded and asked for.
    pub cpu: Option<u16>,
    pub event: u16,
    /// Whether the samples are on the instruction that caused them, and not after it.
    pub is_exact: bool,
}

/// A function's machine code, for reading beside its source. That of a script has no code, and each line for an instruction.
#[derive(Clone, Debug)]
pub struct Listing {
    pub start: Frame,
    pub arch: stallscope_machine::Arch,
    pub code: Vec<u8>,
    pub instructions: Vec<Listed>,
    /// The files that could be read, by the path in `Listed::source`.
    pub files: HashMap<std::sync::Arc<str>, SourceFile>,
    /// Those that are here, but may be private or no source at all.
    pub withheld: std::collections::HashSet<std::sync::Arc<str>>,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub address: u64,
    pub text: String,
    pub source: Vec<SourceFrame>,
}

#[derive(Clone, Debug)]
pub struct SourceFile {
    pub lines: Vec<String>,
    pub is_newer_than_binary: bool,
}

/// One event of one sample, with its code named.
pub struct Single<'a> {
    pub thread: &'a str,
    pub event: usize,
    pub period: u64,
    pub level: Option<crate::Level>,
    pub has_stack: bool,
    /// Innermost first, and never empty.
    pub frames: &'a [std::rc::Rc<Label>],
}

pub struct Label {
    /// In the file, or as mapped where there is none.
    pub offset: u64,
    /// Its name, and how far into it the address lies.
    pub symbol: Option<(String, u64)>,
    pub module: String,
}

impl Profile {
    /// Keeps either the samples of blocked time or all others, since the two do not add up. False if it has none of those.
    pub fn choose_off_cpu(&mut self, is_wanted: bool) -> bool {
        let Some(event) = self.events.iter().position(|event| event.name == crate::OFF_CPU_EVENT) else { return false };
        self.tallies.retain(|tally| (usize::from(tally.origin.event) == event) == is_wanted);
        if is_wanted {
            self.events[event].is_clock = true;
            (self.samples, self.metrics) = (self.tallies.iter().map(|tally| tally.samples).sum(), Vec::new());
        }
        true
    }

    /// The stack that ends in a call, innermost first.
    pub fn stack(&self, call: CallId) -> impl Iterator<Item = FrameId> {
        let calls = std::iter::successors(Some(call), |call| self.calls[call.index()].caller);
        calls.map(|call| self.calls[call.index()].spot)
    }

    pub fn leaf(&self, tally: &Tally) -> &Spot {
        &self.spots[self.calls[tally.origin.call.index()].spot.index()]
    }

    /// Returns the innermost frame of a script that has a line. What that line calls natively counts as its own time.
    pub fn script_line(&self, tally: &Tally) -> Option<FrameId> {
        self.stack(tally.origin.call).find(|spot| {
            let spot = &self.spots[spot.index()];
            spot.function.is_some() && self.module(spot).is_script()
        })
    }

    pub fn has_scripts(&self) -> bool {
        self.modules.iter().any(Module::is_script)
    }

    pub fn module(&self, spot: &Spot) -> &Module {
        &self.modules[spot.frame.module.index()]
    }

    /// Of the samples that `diagnose` kept, each of which stands for an equal part of the CPU time.
    pub fn of(recording: &Recording, filter: &crate::Filter) -> Self {
        let span_ns = 0..recording.elapsed_ns();
        let keeps = |sample: &crate::Sample| {
            filter.keeps_time(&span_ns, sample.time_ns)
                && filter.keeps_thread(&recording.threads[sample.thread.index()])
        };
        let identity = |module: &Module| Module {
            path: module.path.clone(),
            build_id: module.build_id.clone(),
            generated: module.generated,
            ..Module::default()
        };
        let mut modules = Vec::from_iter(recording.modules.iter().map(identity));
        let mut spots = Vec::from_iter(recording.frames.iter().map(|&frame| {
            let module = recording.module(frame.module);
            let function = module.code_at(frame.address).filter(|_| !module.generated);
            let function = function.map(|(start, code)| start..start.saturating_add(code.len() as u64));
            let function = function.or(module.script_function_at(frame.address));
            Spot { frame, function, source: module.source_at(frame.address).into() }
        }));
        let unknown = [FrameId::new(spots.len())];
        let frame = Frame { module: crate::ModuleId::new(modules.len()), address: 0 };
        spots.push(Spot { frame, function: None, source: Box::default() });
        modules.push(Module { path: Module::UNKNOWN.into(), ..Module::default() });
        // What an interpreter does for a line is that line's own time, as is the code that was generated for it.
        let parts = Vec::from_iter(spots.iter().map(|spot| {
            let module = &modules[spot.frame.module.index()];
            (module.is_script(), module.generated || CPYTHON.owns(module.file_name()))
        }));

        let (mut calls, mut known) = (Vec::new(), HashMap::new());
        let tallies = Vec::from_iter(
            recording.samples.iter().zip(periods(recording)).filter(|(sample, _)| keeps(sample)).filter_map(
                |(sample, period)| {
                    let stack = Some(&recording.stacks[sample.stack.index()][..]).filter(|stack| !stack.is_empty());
                    let stack = stack.unwrap_or(&unknown);
                    let is_scripted = !filter.native && stack.iter().any(|spot| parts[spot.index()].0);
                    let is_shown = |spot: &&FrameId| match parts[spot.index()] {
                        (is_script, _) if !is_scripted => !is_script,
                        (_, runs_scripts) => !runs_scripts,
                    };
                    let call = stack.iter().rev().filter(is_shown).fold(None, |caller, &spot| {
                        Some(*known.entry(Call { caller, spot }).or_insert_with_key(|call| {
                            calls.push(*call);
                            CallId::new(calls.len() - 1)
                        }))
                    })?;
                    let origin = Origin { call, task: sample.thread, cpu: None, event: 0, is_exact: false };
                    Some(Tally { origin, samples: 1, period })
                },
            ),
        );
        let leaders: HashMap<u32, &str> =
            recording.threads.iter().filter(|one| one.pid == one.tid).map(|one| (one.pid, &*one.name)).collect();
        let task = |thread: &Thread| Task {
            process: leaders.get(&thread.pid).copied().unwrap_or(&thread.name).into(),
            thread: thread.clone(),
        };
        let (name, is_clock) = (String::from("cpu-clock"), true);
        let clock = SampledEvent { generic_name: name.clone(), name, is_clock, is_time: true, ..Default::default() };
        Self {
            command: recording.run.command.clone(),
            cpu: recording.run.machine.cpu.name.clone(),
            span_ns,
            events: vec![clock],
            has_stacks: true,
            samples: tallies.len() as u64,
            lost: recording.run.lost_samples,
            tasks: recording.threads.iter().map(task).collect(),
            modules,
            spots,
            calls,
            tallies,
            ..Self::default()
        }
    }
}

/// Returns the CPU time that each sample stands for. ptrace samples the start of a run more often than the rest.
fn periods(recording: &Recording) -> Vec<u64> {
    /// Its samples come in bursts, so each gets the mean of this many.
    const STRETCH: usize = 24;
    let cpu_ns = |ticks: &[crate::Tick]| {
        ticks
            .iter()
            .flat_map(|tick| &tick.slices)
            .fold(0u64, |sum, slice| sum.saturating_add(slice.running_us))
            .saturating_mul(1000)
    };
    let rests = Vec::from_iter(recording.run.rests_ns.iter().map(|rest| {
        let ends = [rest.start, rest.end].map(|time_ns| recording.ticks.partition_point(|tick| tick.end_ns <= time_ns));
        (rest, cpu_ns(recording.ticks.get(ends[0]..ends[1]).unwrap_or_default()))
    }));
    let sampled_ns = rests.iter().fold(cpu_ns(&recording.ticks), |all, (_, rested_ns)| all.saturating_sub(*rested_ns));
    let mean = (sampled_ns / recording.samples.len().max(1) as u64).max(1);
    let (mut periods, mut by_thread) = (vec![mean; recording.samples.len()], HashMap::<_, Vec<_>>::new());
    for (index, sample) in recording.samples.iter().enumerate() {
        by_thread.entry(sample.thread).or_default().extend(sample.running_ns.map(|running_ns| (index, running_ns)));
    }
    for samples in by_thread.values() {
        for stretch in
            (0..samples.len()).step_by(STRETCH).map(|first| &samples[first..samples.len().min(first + STRETCH + 1)])
        {
            let period = stretch[stretch.len() - 1].1.saturating_sub(stretch[0].1) / (stretch.len() as u64 - 1).max(1);
            // A long run is sampled in windows, and no sample stands for the time between two.
            stretch
                .iter()
                .filter(|_| stretch.len() > STRETCH)
                .for_each(|&(index, _)| periods[index] = period.clamp(1, mean.saturating_mul(4)));
        }
    }
    for (rest, rested_ns) in rests {
        let ends = [rest.start.saturating_sub(crate::BEFORE_REST_NS), rest.end];
        let [first, end] = ends.map(|time_ns| recording.samples.partition_point(|sample| sample.time_ns < time_ns));
        for period in periods.get_mut(first..end).unwrap_or_default() {
            *period = period.saturating_add(rested_ns / (end - first) as u64);
        }
    }
    periods
}
