//! Tells the threads that do the program's work from its helpers, and a server from a batch job.

use stallscope_evidence::{Awaited, Ending, Recording, Side, Slice, State, ThreadId, Wait};

use super::lives::Life;
use super::moment::{Moment, Part};
use crate::Policy;
use crate::order::grouped;
use crate::roles::Roles;
use crate::significance::Precision;

#[derive(PartialEq)]
pub(crate) struct Team {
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
    /// Whether the members are threads of one process that run the same code.
    pub is_alike: bool,
    /// Whether nothing shows the members to be stages, each with a task of its own.
    pub shares_work: bool,
    /// Whether a thread outside it hands it its work.
    pub is_fed: bool,
}

impl Team {
    pub fn find(recording: &Recording, lives: &[Life], roles: &Roles, moments: &[Moment], policy: &Policy) -> Self {
        let busiest = (0..lives.len()).max_by(|&a, &b| lives[a].useful.total_cmp(&lives[b].useful)).unwrap_or(0);
        let generated_share = |life: &Life| life.in_generated_code / life.useful.max(1.0);

        let does = |life: &Life, part: f64| life.useful > 0.0 && life.useful >= part * life.busiest;
        let runners = grouped(
            lives
                .iter()
                .filter(|life| does(life, policy.least_alike_worker))
                .flat_map(|life| life.by_code.keys().map(|&code| (code, ()))),
        );
        let shares_code = |life: &Life| {
            let shared =
                life.by_code.iter().filter(|(code, _)| runners.get(code).is_some_and(|threads| threads.len() > 1));
            shared.map(|(_, time)| time).sum::<f64>() > policy.shared_code * life.useful
        };
        let members = lives.iter().enumerate().map(|(thread, life)| match () {
            () if thread == busiest || life.is_pooled => true,
            // A virtual machine's compilers and collectors are helpers, however busy.
            () if generated_share(&lives[busiest]) > policy.least_generated
                && generated_share(life) < policy.least_worker * generated_share(&lives[busiest])
                && life.in_region == 0.0 =>
            {
                false
            }
            () if does(life, policy.least_worker)
                && recording.threads[thread].pid == recording.threads[busiest].pid =>
            {
                true
            }
            () if life.sleeping > policy.mostly * life.lived && !does(life, policy.least_worker) => false,
            () if life.in_region > policy.least_alike_worker * life.busiest => true,
            () => does(life, policy.least_alike_worker) && shares_code(life),
        });
        let members: Vec<bool> = members.collect();
        let shares_code =
            lives.iter().zip(&members).filter(|&(life, &is_member)| is_member && shares_code(life)).count() > 1;

        let has_pool = lives.iter().any(|life| life.is_pooled);
        let is_openmp = lives[busiest].in_region > 0.0;
        let takes_turns =
            (shares_code || recording.samples.is_empty()) && !is_openmp && runs_one_at_a_time(moments, roles, policy);

        let elapsed = recording.elapsed_ns() as f64;
        let waits_for_work = |life: &Life| life.listening + life.parked > policy.awaits_work * life.lived;
        let handlers = Vec::from_iter(lives.iter().enumerate().map(|(thread, life)| {
            waits_for_work(life)
                || life.lived < policy.lasting * elapsed
                || roles.serves_one_client(ThreadId::new(thread))
        }));
        let pacers = Vec::from_iter(lives.iter().enumerate().map(|(thread, life)| {
            life.sleeping > policy.paces * life.lived
                && !waits_for_work(life)
                && !roles.serves_one_client(ThreadId::new(thread))
        }));
        let is_server = is_server(recording, lives, &handlers, &pacers, moments, policy);
        // Several that last and wait on pipes are a pool. One alone is a parent, which only starts the workers.
        let lasts = |thread: usize| members[thread] && lives[thread].lived > policy.lasting * elapsed;
        let is_pool = (0..lives.len()).filter(|&thread| lasts(thread)).count() > 1;
        let is_parent =
            |thread: usize| !is_pool && lasts(thread) && lives[thread].awaiting > policy.mostly * lives[thread].lived;
        let workers = Vec::from_iter((0..lives.len()).map(|thread| members[thread] && !is_parent(thread)));
        let mut others = (0..lives.len()).filter(|&thread| workers[thread] && thread != busiest).map(|it| &lives[it]);
        let may_be_helpers = !is_openmp
            && !has_pool
            && !meet_at_barrier(moments.iter(), roles)
            && others.all(|life| !does(life, policy.least_worker) && life.parked > policy.mostly * life.lived);
        let is_one_process = (0..lives.len())
            .filter(|&it| workers[it])
            .all(|it| recording.threads[it].pid == recording.threads[busiest].pid);
        Self {
            lanes: lanes(recording, &workers, roles, policy),
            is_alike: (shares_code || is_openmp || has_pool) && is_one_process,
            shares_work: shares_code || is_openmp || has_pool || recording.samples.is_empty(),
            is_fed: false,
            may_be_helpers,
            members,
            pacers,
            handlers,
            takes_turns,
            is_server,
        }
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

/// Whether, in the moments when several threads get work done, they together do no more than one.
/// They then wait for a lock of some kind: an interpreter's, a semaphore or a ticket.
fn runs_one_at_a_time(moments: &[Moment], roles: &Roles, policy: &Policy) -> bool {
    let mixed = moments.iter().filter(|moment| moment.is_shared_out(policy) && !moment.has_exits);
    let at_barrier = meet_at_barrier(mixed.clone(), roles);
    let totals: Vec<f64> = mixed.map(|moment| moment.parts.iter().map(Part::useful_amount).sum()).collect();
    !at_barrier
        && Precision::Least.is_met_by(totals.len())
        && totals.iter().sum::<f64>() < policy.one_thread * totals.len() as f64
}

fn meet_at_barrier<'a>(moments: impl Iterator<Item = &'a Moment>, roles: &Roles) -> bool {
    let mut waits = moments.flat_map(|moment| &moment.parts).flat_map(|part| &part.waits);
    waits.any(|waited| waited.stack.is_some_and(|stack| roles.at(stack).barrier))
}

/// The most members that were there to work at the same time, as far as CPUs allow.
fn lanes(recording: &Recording, members: &[bool], roles: &Roles, policy: &Policy) -> usize {
    let at_hand =
        |slice: &Slice| slice.state != State::Exited && !matches!(roles.wait_of(slice), Some(Wait::Join | Wait::Child));
    let counts = recording
        .ticks
        .iter()
        .map(|tick| tick.slices.iter().filter(|slice| members[slice.thread.index()] && at_hand(slice)).count());
    let mut counts: Vec<usize> = counts.collect();
    counts.sort_unstable();
    let sustained =
        counts.iter().nth_back((counts.len() as f64 * policy.brief_peak).ceil() as usize).copied().unwrap_or(1);
    let limits = &recording.run.limits;
    let quota = limits.quota.map_or(usize::MAX, |quota| quota.cpus.ceil() as usize);
    sustained.min(limits.cpus as usize).min(quota).max(1)
}

/// A server's work is done by threads that wait for it, and it arrives from outside: through a
/// socket, or from a thread that does little but keep time.
fn is_server(
    recording: &Recording,
    lives: &[Life],
    handlers: &[bool],
    pacers: &[bool],
    moments: &[Moment],
    policy: &Policy,
) -> bool {
    let elapsed = recording.elapsed_ns() as f64;
    let useful =
        |chosen: &[bool]| lives.iter().zip(chosen).filter(|(_, is)| **is).map(|(life, _)| life.useful).sum::<f64>();
    let all: f64 = lives.iter().map(|life| life.useful).sum();
    if lives.iter().any(|life| life.listening > policy.awaits_work * elapsed)
        && !has_own_clients(recording, pacers, policy)
    {
        return useful(handlers) > policy.handled * all || all < policy.smallest_finding * elapsed;
    }
    let quiet = moments.iter().map(|moment| {
        (1.0 - moment.parts.iter().map(|part| part.running + part.queued).sum::<f64>()).max(0.0) * moment.length_ns
    });
    let pool = lives
        .iter()
        .zip(&recording.threads)
        .filter(|(life, _)| life.parked > policy.lasting * elapsed && life.useful > policy.least_alike_worker * all);
    let pool = Vec::from_iter(pool.map(|(_, thread)| thread.pid));
    let is_paced = pacers.iter().zip(&recording.threads).any(|(&paces, thread)| paces && pool.contains(&thread.pid));
    // A pool that only computes what it is handed, in a run that ends, has nothing but its pacer to blame.
    let handling = lives.iter().zip(handlers).zip(pacers).filter(|((_, handles), paces)| **handles && !**paces);
    let delays: f64 = handling.map(|((life, _), _)| life.meeting + life.held_up).sum();
    let is_job = !recording.ties.calls.is_empty()
        && recording.run.ending != Ending::StillRunning
        && delays < policy.large_share * all;
    pool.len() >= 2
        && !is_job
        && is_paced
        && useful(pacers) < policy.handled * all
        && quiet.sum::<f64>() > policy.lasting * elapsed
}

/// Whether the requests come from threads of the job that ask again as soon as they are answered. The job then ends
/// when those are done, as any other does.
fn has_own_clients(recording: &Recording, pacers: &[bool], policy: &Policy) -> bool {
    let (mut has_clients, mut accepted, mut from_outside) = (false, 0.0, 0.0);
    for slice in recording.ticks.iter().flat_map(|tick| &tick.slices) {
        for object in slice.state.call().iter().flat_map(|call| &recording.ties.calls[call.index()].objects) {
            let Awaited::Socket { side, ends, .. } = object else { continue };
            let is_own_channel = *side == Side::Unnamed && ends.peers.contains(&recording.process_of(slice.thread));
            match side {
                Side::Accepted => {
                    (accepted, from_outside) = (accepted + 1.0, from_outside + f64::from(ends.peers.is_empty()))
                }
                Side::Listening => {}
                _ if ends.peers.is_empty() || is_own_channel => {}
                _ if pacers[slice.thread.index()] => return false,
                _ => has_clients = true,
            }
        }
    }
    has_clients && recording.run.ending != Ending::StillRunning && from_outside <= policy.large_share * accepted
}
