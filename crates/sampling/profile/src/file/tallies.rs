//! Adds up all samples by call stack, on all cores. Memory grows with the distinct stacks alone.

use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use indexmap::IndexSet;
use stallscope_evidence::profile::{Call, Origin, Profile, SampledEvent, Tally};
use stallscope_evidence::{CallId, Filter, Frame, FrameId, Module, OFF_CPU_EVENT};
use stallscope_perf_data::{Error, flag, kind, records, sample_bit};

use super::SampleFile;
use super::chain::{Chains, Step};
use super::events::Readings;
use super::history::{KERNEL, SCRIPTS};
use super::leaves::{self, Leaf, Leaves, Setting};
use super::parts::Records;
use crate::library::Library;
use crate::parallel;

const MOST_CALLS: usize = 64 << 20;
/// What a worker remembers on its own is bounded, since every worker may see every stack.
const MOST_REMEMBERED: usize = 1 << 17;

type Set<T> = IndexSet<T, foldhash::fast::RandomState>;

/// What a profile tells apart. Each costs time and memory.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    pub callers: bool,
    /// And inlined functions.
    pub lines: bool,
    pub cpus: bool,
}

#[derive(Default)]
struct Tree {
    frames: Set<Frame>,
    calls: Set<Call>,
    samples: u64,
    unreadable: u64,
    /// The events that took samples of their own.
    leaders: Set<usize>,
}

/// One worker's way into the tree.
#[derive(Default)]
struct Shortcuts {
    known: HashMap<(u64, u64), CallId>,
    /// The stack before, outermost first. The next mostly begins alike.
    latest: Vec<(Step, CallId)>,
}

const USER_ONLY: &str = "Time in the kernel is left out: only user code was sampled, so the shares are of that.";

const NO_FRAME_POINTERS: &str = "Most callers are unknown, as in code that has no frame pointers. Record with `--call-graph dwarf`, or \
    build with `-fno-omit-frame-pointer`.";

impl SampleFile {
    pub fn profile(&self, filter: &Filter, detail: Detail) -> Result<Profile, Error> {
        self.check(filter, detail.cpus)?;
        let (stream, tree) = (Mutex::new(self.records()?), Mutex::new(Tree::default()));
        let needs_order = self.events().iter().any(|event| event.attr.samples(sample_bit::READ));
        let workers = if needs_order { 1 } else { parallel::workers().min(1 + self.survey.samples as usize / 5000) };
        let outcomes = parallel::run(workers, || self.add_up(&stream, &tree, filter, detail));
        let leaves = leaves::unite(outcomes.into_iter().collect::<Result<_, Error>>()?);

        let Tree { frames, calls, samples, unreadable, leaders } = std::mem::take(&mut *lock(&tree));
        let (frames, calls, tallies) = graft(&frames, &calls, leaves);
        let events = self.sampled_events().into_iter().enumerate();
        let mut profile = Profile {
            command: self.command(),
            cpu: self.header.features.cpu_name.clone(),
            span_ns: self.survey.span_ns.clone(),
            events: events.map(|(index, event)| SampledEvent { is_read: !leaders.contains(&index), ..event }).collect(),
            metrics: self.circumstances.metrics.clone(),
            samples: if *filter == Filter::default() { self.survey.samples } else { samples },
            lost: self.survey.lost,
            throttled: self.survey.throttled,
            notes: self.notes(),
            has_stacks: self
                .events()
                .iter()
                .any(|it| it.attr.samples(sample_bit::CALLCHAIN) && (it.name == OFF_CPU_EVENT) == filter.off_cpu)
                || !self.circumstances.scripts.is_empty() && !filter.native,
            modules: self.library.entries.iter().map(|entry| entry.module.clone()).collect(),
            tasks: self.history.tasks.clone(),
            tallies,
            calls,
            spots: self.library.spots(&frames, detail.lines),
        };
        let mut sampled = self.events().iter().filter(|event| event.name != OFF_CPU_EVENT && !event.attr.is_dummy());
        let is_user_only =
            sampled.clone().next().is_some() && sampled.all(|event| event.attr.has(flag::EXCLUDE_KERNEL));
        profile.notes.extend((is_user_only && !filter.off_cpu).then(|| USER_ONLY.into()));
        profile.notes.extend(are_callers_lost(&profile).then(|| NO_FRAME_POINTERS.into()));
        profile.notes.extend((unreadable > 0).then(|| format!("Samples that are damaged and left out: {unreadable}.")));
        profile.notes.extend(
            self.library.gaps(&module_shares(&profile), true, &profile.command).iter().map(ToString::to_string),
        );
        Ok(profile)
    }

    pub fn notes(&self) -> Vec<String> {
        let is_unfinished = self.circumstances.machine.is_some() && self.circumstances.ending.is_none();
        let unfinished = is_unfinished.then(|| "`record` did not finish; this covers what it wrote.".into());
        self.survey
            .notes(&self.header)
            .into_iter()
            .chain(unfinished)
            .chain(self.circumstances.notes.iter().map(ToString::to_string))
            .collect()
    }

    fn add_up(
        &self,
        stream: &Mutex<Records>,
        tree: &Mutex<Tree>,
        filter: &Filter,
        detail: Detail,
    ) -> Result<Vec<Leaf>, Error> {
        let (mut chains, mut shortcuts, mut readings) =
            (Chains::new(self, filter), Shortcuts::default(), Readings::default());
        let (mut chunk, mut latest, mut leaves, mut samples, mut unreadable) =
            (Vec::new(), None, Leaves::default(), 0, 0);
        let (events, mut leads) = (&self.header.events, vec![false; self.events().len()]);
        while lock(stream).next_chunk(&mut chunk)? {
            for raw in records(&chunk).filter(|raw| raw.kind == kind::SAMPLE) {
                let read = events.sample(raw).and_then(|read| Some((self.history.find(&read.1, &mut latest)?, read)));
                let Some((at, (event, mut sample))) = read else {
                    unreadable += 1;
                    continue;
                };
                if !self.keeps(filter, &sample, at) {
                    readings.each_period(events, event, &sample, |_, _| {});
                    continue;
                }
                if !detail.callers {
                    (sample.chain, sample.stack) = Default::default();
                }
                let steps = chains.of(&sample, &events.all[event].attr, at.space);
                // Even without callers, time in native code counts for the script's line that called it.
                let line =
                    || steps.iter().position(|it| it.space == SCRIPTS && it.address % Module::SCRIPT_FUNCTION_SPAN > 0);
                let steps = if detail.callers { steps } else { &steps[..=line().unwrap_or(0)] };
                let (caller, task) = (shortcuts.follow(&steps[1..], self, tree), at.task);
                let (cpu, is_exact) = (sample.cpu.filter(|_| detail.cpus).map(|cpu| cpu as u16), sample.is_exact);
                (samples, leads[event]) = (samples + 1, true);
                readings.each_period(events, event, &sample, |event, period| {
                    leaves.add(steps[0], Setting { caller, task, cpu, event: event as u16, is_exact }, period, self)
                });
            }
            if lock(tree).calls.len() + leaves.distinct() > MOST_CALLS {
                return Err(Error::TooLarge("64 million distinct calls"));
            }
        }
        let (leaves, mut tree) = (leaves.finish(self), lock(tree));
        tree.leaders.extend((0..leads.len()).filter(|&event| leads[event]));
        (tree.samples, tree.unreadable) = (tree.samples + samples, tree.unreadable + unreadable);
        Ok(leaves)
    }

    /// Without frame pointers, a chain is mostly data that lies in no code. Each such word would make a stack of its own, so all become 0.
    #[inline]
    pub(super) fn address_of(&self, step: Step) -> u64 {
        let is_astray = step.is_return && step.space != KERNEL && !self.history.has_code_at(step.space, step.address);
        if is_astray { 0 } else { step.address }
    }
}

impl Shortcuts {
    /// Returns the innermost call of `steps`.
    #[inline]
    fn follow(&mut self, steps: &[Step], file: &SampleFile, tree: &Mutex<Tree>) -> Option<CallId> {
        let shared =
            self.latest.iter().zip(steps.iter().rev()).take_while(|((earlier, _), step)| earlier == *step).count();
        self.latest.truncate(shared);
        let mut held = None;
        for &step in steps.iter().rev().skip(shared) {
            let caller = self.latest.last().map(|(_, call)| *call);
            let address = file.address_of(step);
            let key = (address, u64::from(step.space) << 32 | caller.map_or(0, |call| call.index() as u64 + 1));
            let call = *self.known.entry(key).or_insert_with(|| {
                let frame = file.history.locate(step.space, address, &file.library);
                let tree = held.get_or_insert_with(|| lock(tree));
                let spot = FrameId::new(tree.frames.insert_full(frame).0);
                CallId::new(tree.calls.insert_full(Call { caller, spot }).0)
            });
            self.latest.push((step, call));
        }
        if self.known.len() > MOST_REMEMBERED {
            self.known.clear();
        }
        self.latest.last().map(|(_, call)| *call)
    }
}

/// Adds the sorted leaves to the tree of their callers.
fn graft(callers: &Set<Frame>, inner: &Set<Call>, leaves: Vec<Leaf>) -> (Vec<Frame>, Vec<Call>, Vec<Tally>) {
    let (mut frames, mut calls) = (Vec::from_iter(callers.iter().copied()), Vec::from_iter(inner.iter().copied()));
    let mut tallies = Vec::with_capacity(leaves.len());
    for of_frame in leaves.chunk_by(|a, b| a.frame == b.frame) {
        let as_caller = callers.get_index_of(&of_frame[0].frame);
        let spot = FrameId::new(as_caller.unwrap_or_else(|| push(&mut frames, of_frame[0].frame)));
        for of_call in of_frame.chunk_by(|a, b| a.setting.caller == b.setting.caller) {
            let call = Call { caller: of_call[0].setting.caller, spot };
            let known = as_caller.and_then(|_| inner.get_index_of(&call));
            let call = CallId::new(known.unwrap_or_else(|| push(&mut calls, call)));
            tallies.extend(of_call.iter().map(|&Leaf { setting, samples, period, .. }| {
                let Setting { task, cpu, event, is_exact, .. } = setting;
                Tally { origin: Origin { call, task, cpu, event, is_exact }, samples, period }
            }));
        }
    }
    (frames, calls, tallies)
}

fn push<T>(items: &mut Vec<T>, item: T) -> usize {
    items.push(item);
    items.len() - 1
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether most samples are in known code whose caller lies in no code at all.
fn are_callers_lost(profile: &Profile) -> bool {
    let is_lost = |tally: &&Tally| {
        let is_unknown =
            profile.stack(tally.origin.call).map(|it| profile.spots[it.index()].frame.module == Library::UNKNOWN);
        is_unknown.take(2).eq([false, true])
    };
    let samples = |tally: &Tally| tally.samples;
    2 * profile.tallies.iter().filter(is_lost).map(samples).sum::<u64>() > profile.tallies.iter().map(samples).sum()
}

/// For each module, its share of the samples and the share that has no name.
fn module_shares(profile: &Profile) -> Vec<(f64, f64)> {
    let all = profile.tallies.iter().map(|tally| tally.samples).sum::<u64>() as f64;
    let mut shares = vec![(0.0, 0.0); profile.modules.len()];
    for tally in &profile.tallies {
        let (spot, share) = (profile.leaf(tally), tally.samples as f64 / all);
        let sums = &mut shares[spot.frame.module.index()];
        *sums = (sums.0 + share, sums.1 + if spot.source.is_empty() { share } else { 0.0 });
    }
    shares
}
