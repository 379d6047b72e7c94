//! Tells the threads that do the program's work from its helpers, and a server from a batch job.

use std::collections::BTreeMap;

use stallscope_evidence::{ModuleId, Recording, State, ThreadId, Wait};

use super::moments::{Moment, Part};
use super::work::Work;
use crate::places::is_runtime_library;
use crate::runtime::Roles;
use crate::sorting::grouped;
use crate::stalls::Stalls;

/// A thread's part of the work done while it lived, against the busiest thread's. With the first
/// it is a worker if it runs the same code as another, and with the second whatever it runs.
const SMALLEST_PARTS: [f64; 2] = [0.015, 0.15];
/// The threads must exist side by side for this share of the run to count as parallel.
const BRIEFEST_OVERLAP: f64 = 0.015;
/// Of a thread's work, for it to be running a virtual machine's program.
const LEAST_GENERATED: f64 = 0.005;

pub(super) struct Team {
    members: Vec<bool>,
    /// Threads that only sleep and send requests, in a server that makes its own load.
    pacers: Vec<bool>,
    /// Threads that wait for work to arrive.
    handlers: Vec<bool>,
    pub lanes: usize,
    /// Whether members run the same code, yet only ever one at a time.
    pub takes_turns: bool,
    pub is_server: bool,
    /// Whether the other members do so little, and so wait for work, that they may be mere helpers.
    pub may_be_helpers: bool,
}

/// One thread's whole run, in nanoseconds.
#[derive(Clone, Default)]
struct Life {
    lived: f64,
    useful: f64,
    /// The useful time of each moment's busiest thread.
    busiest: f64,
    sleeping: f64,
    parked: f64,
    listening: f64,
    /// A child, or a pipe.
    awaiting: f64,
    /// All programs call the C library, so its code comes with the program that called it.
    by_code: BTreeMap<(usize, Option<ModuleId>), f64>,
    in_region: f64,
    in_generated_code: f64,
}

impl Team {
    pub fn find(recording: &Recording, running: &Stalls, roles: &Roles, moments: &[Moment]) -> Self {
        let lives = lives(recording, running, roles, moments);
        let busiest = (0..lives.len()).max_by(|&a, &b| lives[a].useful.total_cmp(&lives[b].useful)).unwrap_or(0);
        let generated_share = |life: &Life| life.in_generated_code / life.useful.max(1.0);
        let is_generated = |life: &Life| generated_share(life) > 0.3;
        let does = |life: &Life, part: f64| life.useful > 0.0 && life.useful >= part * life.busiest;
        let runners = grouped(
            lives
                .iter()
                .filter(|life| does(life, SMALLEST_PARTS[0]))
                .flat_map(|life| life.by_code.keys().map(|&code| (code, ()))),
        );
        let shares_code = |life: &Life| {
            let shared =
                life.by_code.iter().filter(|(code, _)| runners.get(code).is_some_and(|threads| threads.len() > 1));
            shared.map(|(_, time)| time).sum::<f64>() > 0.4 * life.useful
        };
        let members = lives.iter().enumerate().map(|(thread, life)| match () {
            () if thread == busiest => true,
            // A virtual machine's compilers and collectors are helpers, however busy.
            () if is_generated(&lives[busiest]) && !is_generated(life) => false,
            // So too when its program spends most of the time in the machine's own library.
            () if generated_share(&lives[busiest]) > LEAST_GENERATED
                && generated_share(life) < 0.1 * generated_share(&lives[busiest])
                && life.in_region == 0.0 =>
            {
                false
            }
            () if does(life, SMALLEST_PARTS[1]) && recording.threads[thread].pid == recording.threads[busiest].pid => {
                true
            }
            () if life.sleeping > 0.5 * life.lived && !does(life, SMALLEST_PARTS[1]) => false,
            () if life.in_region > SMALLEST_PARTS[0] * life.busiest => true,
            () => does(life, SMALLEST_PARTS[0]) && shares_code(life),
        });
        let members: Vec<bool> = members.collect();
        let shares_code =
            lives.iter().zip(&members).filter(|&(life, &is_member)| is_member && shares_code(life)).count() > 1;

        let is_openmp = lives[busiest].in_region > 0.0;
        let takes_turns =
            (shares_code || recording.samples.is_empty()) && !is_openmp && runs_one_at_a_time(moments, roles);

        let elapsed = recording.elapsed_ns() as f64;
        let waits_for_work = |life: &Life| life.listening + life.parked > 0.1 * life.lived;
        let handlers: Vec<bool> = lives.iter().map(|life| waits_for_work(life) || life.lived < 0.2 * elapsed).collect();
        let pacers: Vec<bool> =
            lives.iter().map(|life| life.sleeping > 0.3 * life.lived && !waits_for_work(life)).collect();
        let is_server = is_server(recording, &lives, &handlers, &pacers, moments);
        // Several that last and wait on pipes are a pool. One alone is a parent, which only starts the workers.
        let lasts = |thread: usize| members[thread] && lives[thread].lived > 0.2 * elapsed;
        let is_pool = (0..lives.len()).filter(|&thread| lasts(thread)).count() > 1;
        let is_parent = |thread: usize| !is_pool && lasts(thread) && lives[thread].awaiting > 0.5 * lives[thread].lived;
        let workers = Vec::from_iter((0..lives.len()).map(|thread| members[thread] && !is_parent(thread)));
        let mut others = (0..lives.len()).filter(|&thread| workers[thread] && thread != busiest).map(|it| &lives[it]);
        let may_be_helpers =
            !is_openmp && others.all(|life| !does(life, SMALLEST_PARTS[1]) && life.parked > 0.5 * life.lived);
        Self { lanes: lanes(recording, &workers), may_be_helpers, members, pacers, handlers, takes_turns, is_server }
    }

    /// Whether the thread's waits slow the program down.
    pub fn counts(&self, thread: ThreadId) -> bool {
        if self.is_server {
            self.handlers[thread.index()] && !self.pacers[thread.index()]
        } else {
            self.members[thread.index()]
        }
    }
}

fn lives(recording: &Recording, running: &Stalls, roles: &Roles, moments: &[Moment]) -> Vec<Life> {
    let mut lives = vec![Life::default(); recording.threads.len()];
    let is_common = Vec::from_iter(recording.modules.iter().map(|module| is_runtime_library(&module.path)));
    for moment in moments {
        let useful = |part: &Part| part.useful_amount() * moment.length_ns;
        let busiest = moment.parts.iter().map(useful).fold(0.0, f64::max);
        for part in &moment.parts {
            let life = &mut lives[part.thread.index()];
            let lived = (part.running + part.queued + part.waited(|_| true)).min(1.0);
            life.lived += lived * moment.length_ns;
            life.useful += useful(part);
            life.busiest += busiest * lived;
            life.sleeping += part.waited(|wait| matches!(wait, Wait::Sleep | Wait::TimedCondition)) * moment.length_ns;
            life.awaiting += part.waited(|wait| matches!(wait, Wait::Child | Wait::Pipe)) * moment.length_ns;
            life.parked +=
                part.waited(|wait| matches!(wait, Wait::Condition | Wait::TimedCondition)) * moment.length_ns;
            life.listening +=
                part.waited(|wait| matches!(wait, Wait::Requests | Wait::RequestsOrReply)) * moment.length_ns;
            for (index, time) in part.useful().filter_map(|work| Some((work.sample?, work.amount * moment.length_ns))) {
                let sample = &recording.samples[index];
                let leaf = recording.frames_of(sample.stack).next().map(|leaf| leaf.module.index());
                // A thread without samples borrows others', which say nothing of another program's code.
                let [own, lender] = [part.thread, sample.thread].map(|thread| &recording.threads[thread.index()]);
                if let Some(code) =
                    running.samples[index].code.filter(|_| own.pid == lender.pid || own.name == lender.name)
                {
                    let program = recording.images[sample.image.index()].mappings.first().map(|it| it.module);
                    let caller = program.filter(|_| leaf.is_some_and(|module| is_common[module]));
                    *life.by_code.entry((code, caller)).or_default() += time;
                }
                let is_generated = leaf.is_some_and(|module| recording.modules[module].generated);
                life.in_generated_code += if is_generated { time } else { 0.0 };
            }
            let in_region =
                |work: &&Work| work.sample.is_some_and(|index| roles.at(recording.samples[index].stack).region);
            life.in_region +=
                part.work.iter().filter(in_region).map(|work| work.amount).sum::<f64>() * moment.length_ns;
        }
    }
    lives
}

/// Whether, in the moments when several threads get work done, they together do no more than one.
/// They then wait for a lock of some kind: an interpreter's, a semaphore or a ticket.
fn runs_one_at_a_time(moments: &[Moment], roles: &Roles) -> bool {
    let mixed = moments.iter().filter(|moment| moment.is_shared_out() && !moment.has_exits);
    let at_barrier = mixed
        .clone()
        .flat_map(|moment| &moment.parts)
        .flat_map(|part| &part.waits)
        .any(|waited| waited.stack.is_some_and(|stack| roles.at(stack).barrier));
    let totals: Vec<f64> = mixed.map(|moment| moment.parts.iter().map(Part::useful_amount).sum()).collect();
    !at_barrier && totals.len() >= 3 && totals.iter().sum::<f64>() < 1.1 * totals.len() as f64
}

/// The most members that were there to work at the same time, as far as CPUs allow.
fn lanes(recording: &Recording, members: &[bool]) -> usize {
    let at_hand = |state| !matches!(state, State::Exited | State::Blocked(Wait::Join | Wait::Child, _));
    let counts = recording
        .ticks
        .iter()
        .map(|tick| tick.slices.iter().filter(|slice| members[slice.thread.index()] && at_hand(slice.state)).count());
    let mut counts: Vec<usize> = counts.collect();
    counts.sort_unstable();
    let sustained =
        counts.iter().nth_back((counts.len() as f64 * BRIEFEST_OVERLAP).ceil() as usize).copied().unwrap_or(1);
    let limits = &recording.run.limits;
    let quota = limits.quota.map_or(usize::MAX, |quota| quota.cpus.ceil() as usize);
    sustained.min(limits.cpus as usize).min(quota).max(1)
}

/// A server's work is done by threads that wait for it, and it arrives from outside: through a
/// socket, or from a thread that does little but keep time.
fn is_server(recording: &Recording, lives: &[Life], handlers: &[bool], pacers: &[bool], moments: &[Moment]) -> bool {
    let elapsed = recording.elapsed_ns() as f64;
    let useful =
        |chosen: &[bool]| lives.iter().zip(chosen).filter(|(_, is)| **is).map(|(life, _)| life.useful).sum::<f64>();
    let all: f64 = lives.iter().map(|life| life.useful).sum();
    if lives.iter().any(|life| life.listening > 0.1 * elapsed) {
        return useful(handlers) > 0.3 * all || all < 0.01 * elapsed;
    }
    let quiet = moments.iter().map(|moment| {
        (1.0 - moment.parts.iter().map(|part| part.running + part.queued).sum::<f64>()).max(0.0) * moment.length_ns
    });
    let pool = lives
        .iter()
        .zip(&recording.threads)
        .filter(|(life, _)| life.parked > 0.2 * elapsed && life.useful > 0.02 * all);
    let pool = Vec::from_iter(pool.map(|(_, thread)| thread.pid));
    let is_paced = pacers.iter().zip(&recording.threads).any(|(&paces, thread)| paces && pool.contains(&thread.pid));
    pool.len() >= 2 && is_paced && useful(pacers) < 0.25 * all && quiet.sum::<f64>() > 0.2 * elapsed
}
