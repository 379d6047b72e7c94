//! Finds the fork-join teams. Their threads wait for each other in turn, so the path goes through a team as a whole.

use std::collections::{BTreeMap, BTreeSet};

use stallscope_evidence::{FrameId, Recording, StackId, ThreadId, Wait};

use super::run::Run;
use super::wakers::Wakers;
use crate::Policy;
use crate::elapsed::lives::Life;
use crate::elapsed::tasks;
use crate::elapsed::team::Team;
use crate::order::{Order, grouped, set_of};
use crate::places::is_system;
use crate::significance::Precision;

/// The threads of smaller programs are followed one by one.
const MOST_TEAMS: usize = 16;

/// Returns at most one team for each program, with the processes that it forked.
pub(super) fn find(run: Run, wakers: &Wakers, policy: &Policy) -> Vec<Team> {
    let recording = run.recording;
    let mut programs = Vec::<ThreadId>::new();
    for (index, lifetime) in recording.ties.lifetimes.iter().enumerate() {
        let origin = lifetime.leader.or(lifetime.starter.filter(|_| lifetime.is_fork));
        programs.push(origin.map_or(ThreadId::new(index), |origin| programs[origin.index()]));
    }
    let families = grouped(programs.iter().enumerate().map(|(index, program)| (*program, index)));
    let mut families = Vec::from_iter(families.into_values().filter(|threads| threads.len() > 1));
    let work = |threads: &[usize]| threads.iter().map(|&it| run.lives[it].useful + run.lives[it].meeting).sum::<f64>();
    families.order_by(|a, b| work(b).total_cmp(&work(a)));
    families.iter().take(MOST_TEAMS).filter_map(|threads| team_among(run, wakers, threads, policy)).collect()
}

fn team_among(run: Run, wakers: &Wakers, threads: &[usize], policy: &Policy) -> Option<Team> {
    let Run { recording, roles, .. } = run;
    let busiest = threads.iter().copied().max_by(|&a, &b| run.lives[a].useful.total_cmp(&run.lives[b].useful))?;
    let is_held_up = |life: &Life| life.held_up > policy.mostly * life.lived && life.in_region == 0.0;
    let (entries, mut lives) = (entries(run, threads), vec![Life::default(); run.lives.len()]);
    for &thread in threads {
        // A thread that waits for something else while these work is not one of them, whatever code it runs.
        if !is_held_up(&run.lives[thread])
            || run.lives[busiest].held_up > policy.notable_share * run.lives[busiest].lived
        {
            let (own, other) = (entries.get(&thread), entries.get(&busiest));
            let life = &run.lives[thread];
            let is_pooled =
                thread != busiest && own.is_some() && own == other && life.parked > policy.mostly * life.lived;
            lives[thread] = Life { is_pooled, ..life.clone() };
        }
    }
    let carriers = carriers(run, threads, busiest);
    carriers.iter().for_each(|&thread| lives[thread] = Life { is_pooled: true, ..run.lives[thread].clone() });
    let moments =
        Vec::from_iter(run.moments.iter().map(|it| it.of_threads(|thread| lives[thread.index()].lived > 0.0)));
    let mut team = Team::find(recording, &lives, roles, &moments, policy);
    team.is_server = false;
    if carriers.len() > 1 {
        team.takes_turns = false;
        team.lanes = team.lanes.min(tasks::lanes(recording, run.stalls, roles, &moments, policy));
        return Some(team);
    }

    let members = || threads.iter().filter(|&&it| team.counts(ThreadId::new(it))).map(|&it| &lives[it]);
    let longest = members().map(|life| life.lived).fold(0.0, f64::max);
    let works = members().map(|life| life.useful).sum::<f64>() > policy.large_share * longest;
    let meets = members().map(|life| life.meeting).sum::<f64>() > policy.notable_share * longest;
    // Threads that did a little and then stayed parked are the main thread's helpers, unless it was seen to wait for them.
    let is_main = recording.ties.lifetimes[busiest].leader.is_none();
    let works = works && !(team.may_be_helpers && is_main && lives[busiest].parked + lives[busiest].joining == 0.0);
    if members().count() < 2 || !(meets || works && team.shares_work) {
        return None;
    }

    let (mut parked, mut fed) = (0.0, 0.0);
    for part in moments.iter().flat_map(|moment| &moment.parts).filter(|part| team.counts(part.thread)) {
        for waited in part.waits.iter().filter(|it| matches!(it.wait, Wait::Condition | Wait::TimedCondition)) {
            let known =
                wakers.seen(part.thread, waited).map_or_else(|| wakers.at_futex(part.thread, waited), |it| it.0);
            let all = if known.is_empty() { wakers.by_timing(part.thread) } else { &known };
            // A thread that only starts and stops the team does not feed it.
            let feeds = |waker: &ThreadId| {
                !team.counts(*waker) && Precision::Rough.is_met_by(run.lives[waker.index()].wakeful_moments)
            };
            (parked, fed) = (parked + waited.amount, fed + waited.amount * f64::from(all.iter().any(feeds)));
        }
    }
    team.is_fed = fed > policy.mostly * parked && !meets;
    Some(team)
}

/// Returns the threads of the busiest one's process among which a runtime moves its tasks, if it has such a runtime.
/// Any of them may do the waiting for all.
fn carriers(run: Run, threads: &[usize], busiest: usize) -> BTreeSet<usize> {
    let (recording, process) = (run.recording, run.recording.process_of(ThreadId::new(busiest)));
    let sampled = recording.samples.iter().map(|sample| (sample.thread, sample.stack));
    let blocked =
        recording.ticks.iter().flat_map(|tick| &tick.slices).filter_map(|it| Some((it.thread, it.state.stack()?)));
    let in_tasks = sampled
        .chain(blocked)
        .filter(|&(thread, stack)| run.roles.at(stack).task && recording.process_of(thread) == process);
    let mut all = set_of(in_tasks.map(|(thread, _)| thread.index()));
    all.extend((!all.is_empty()).then_some(process.index()));
    all.retain(|thread| threads.binary_search(thread).is_ok());
    all
}

/// This is the program's own function in which a thread started, and the frames that called it.
type Entry<'a> = (&'a str, &'a [FrameId]);

fn entries<'a>(run: Run<'a>, threads: &[usize]) -> BTreeMap<usize, Entry<'a>> {
    let Run { recording, roles, .. } = run;
    let slices = recording.ticks.iter().flat_map(|tick| &tick.slices);
    let blocked = slices.filter_map(|slice| Some((slice.thread, slice.state.stack()?)));
    let mut deepest = BTreeMap::<usize, StackId>::new();
    for (thread, stack) in blocked.chain(recording.samples.iter().map(|sample| (sample.thread, sample.stack))) {
        if threads.binary_search(&thread.index()).is_ok() && !roles.at(stack).task {
            let kept = deepest.entry(thread.index()).or_insert(stack);
            *kept = std::cmp::max_by_key(*kept, stack, |it| recording.stacks[it.index()].len());
        }
    }
    deepest.into_iter().filter_map(|(thread, stack)| Some((thread, entry(recording, stack)?))).collect()
}

/// An interpreter starts all its threads alike, and a stack that ends outside the C library is cut short. The closures of
/// one function share a name, and are told apart by their callers, or not at all.
fn entry(recording: &Recording, stack: StackId) -> Option<Entry<'_>> {
    let frames = &recording.stacks[stack.index()];
    let module_of = |depth: usize| recording.module(recording.frames[frames[depth].index()].module);
    is_system(module_of(frames.len().checked_sub(1)?), None).then_some(())?;
    let mut outermost = (0..frames.len()).rev().flat_map(|depth| {
        let source = module_of(depth).source_at(recording.frames[frames[depth].index()].address);
        source.iter().rev().map(Some).chain(source.is_empty().then_some(None)).map(move |source| (depth, source))
    });
    let (depth, source) = outermost.find(|&(depth, source)| !is_system(module_of(depth), source))?;
    let is_own = stallscope_runtimes::runtime_of(&module_of(depth).path).is_none();
    Some((source?.function.as_deref().filter(|name| is_own && *name != "operator()")?, &frames[depth + 1..]))
}
