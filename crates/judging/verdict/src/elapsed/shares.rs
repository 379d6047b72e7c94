//! Divides one moment.
//!
//! With N lanes, a wait of w threads takes w / (N - 1) of the moment: the time for which the team
//! would be down to one thread, were the waiting all in one stretch. That is Amdahl's serial
//! fraction, and it reaches 1 when the threads achieve no more than one alone would.

use stallscope_evidence::{Recording, Thread, Wait};

use super::moment::{Moment, Part, Waited};
use super::outside::Outside;
use super::overlap::Overlap;
use super::team::Team;
use super::work::Work;
use super::{Ledger, starvation, waits};
use crate::charge::Charge;
use crate::roles::Roles;
use crate::stalls::Stalls;
use crate::{Cause, Detail, Policy};

pub(crate) struct Divider<'a> {
    recording: &'a Recording,
    roles: &'a Roles,
    policy: &'a Policy,
    pub team: &'a Team,
    overlap: Overlap,
    /// For each thread, this is how much longer than the others it has waited for locks.
    arrears_ns: Vec<f64>,
}

/// A moment's totals, in threads. Time in the run queue counts as what the thread went on to do.
struct Load {
    /// The part of `useful` that had a CPU.
    working: f64,
    useful: f64,
    on_locks: f64,
    outside: f64,
    running: f64,
    queued: f64,
}

/// Fractions of a moment.
#[derive(Default)]
struct Split {
    locks: f64,
    outside: f64,
    vacant: f64,
    working: f64,
    idle: f64,
}

impl<'a> Divider<'a> {
    pub fn new(
        recording: &'a Recording,
        stalls: &Stalls,
        roles: &'a Roles,
        team: &'a Team,
        policy: &'a Policy,
    ) -> Self {
        let overlap = Overlap::find(recording, stalls, roles, team, policy);
        Self { recording, roles, policy, team, overlap, arrears_ns: vec![0.0; recording.threads.len()] }
    }

    /// `weight` is the moment's share of the run.
    pub fn divide(&mut self, moment: &Moment, weight: f64, ledger: &mut Ledger) {
        let outside = self.divide_within_team(moment, weight, ledger);
        Outside { recording: self.recording, team: self.team, policy: self.policy }
            .charge(moment, outside, weight, ledger);
    }

    /// Returns the part of the moment that is left, in which the team waits for something outside it.
    pub fn divide_within_team(&mut self, moment: &Moment, weight: f64, ledger: &mut Ledger) -> f64 {
        let (mut load, collected) = (self.load(moment), moment.parts.iter().map(Part::collected).sum::<f64>());
        // A collector on the team's own threads costs the lanes that it takes. While the team is paused, its waits say so.
        let taken = collected.min(self.team.lanes as f64 - load.useful - load.outside - load.on_locks).max(0.0);
        (load.useful, load.working, load.running) = (load.useful + taken, load.working + taken, load.running + taken);
        let split = if self.team.is_server { split_for_server(&load) } else { self.split_for_job(moment, &load) };
        ledger.working += weight * load.working;
        ledger.running += weight * load.running;
        ledger.queued += weight * load.queued;
        ledger.on_locks += weight * load.on_locks;

        let steal = starvation::steal(&self.recording.run.limits, self.policy);
        let unserved = load.queued / (load.running + load.queued).max(f64::MIN_POSITIVE);
        // Spinning for a thread that has no CPU is starvation too.
        let waits_unserved =
            if load.queued > self.policy.mostly && unserved > self.policy.badly_starved { 1.0 } else { unserved };
        let starved = split.working * unserved + split.vacant * waits_unserved;
        ledger
            .add(weight * starved, Charge::unplaced(starvation::of_queueing(&self.recording.run.limits, self.policy)));
        ledger.add(weight * split.working * (1.0 - unserved) * steal, Charge::unplaced(Detail::Steal));

        let collecting = moment.parts.iter().flat_map(|part| &part.collecting);
        let useful = moment.parts.iter().flat_map(Part::useful).map(|work| (work.charge, work.amount));
        let useful = useful.chain(collecting.map(|work| (work.charge, work.amount * taken / collected)));
        ledger.spread(weight * split.working * (1.0 - unserved) * (1.0 - steal), useful);
        ledger.spread(weight * split.locks, self.lock_waits(moment));
        let late = self.settle_arrears(moment, split.vacant);
        ledger.add(weight * late * (1.0 - waits_unserved), Charge::unplaced(Cause::Locks));
        self.charge_vacancy(moment, weight * (split.vacant - late) * (1.0 - waits_unserved), ledger);
        let listening =
            moment.waits().filter(|(_, waited)| matches!(waited.wait, Wait::Requests | Wait::RequestsOrReply));
        let listening = listening.map(|(_, waited)| (self.charge_of(waited), waited.amount));
        ledger.spread(weight * split.idle, listening.chain([(Charge::unplaced(Cause::Idle), 1e-9)]));
        split.outside
    }

    fn load(&self, moment: &Moment) -> Load {
        let sum = |amount: &dyn Fn(&Part) -> f64| moment.parts.iter().map(amount).sum::<f64>();
        let demanded = |part: &Part, amount: f64| {
            if part.running > 0.0 { amount * (1.0 + part.queued / part.running) } else { part.queued }
        };
        let of_kind = |kind: Wait| {
            sum(&|part| if self.team.counts(part.thread) { part.waited(|wait| wait == kind) } else { 0.0 })
        };
        let outside = waits::BY_BLAME.into_iter().filter(|&wait| waits::holds_up_a_worker(wait)).map(of_kind);
        Load {
            useful: sum(&|part| demanded(part, part.useful_amount())),
            working: sum(&Part::useful_amount),
            on_locks: self.lock_waits(moment).map(|(_, amount)| amount).sum(),
            // A server's tiers wait for each other, so their waits overlap.
            outside: if self.team.is_server { outside.fold(0.0, f64::max) } else { outside.sum() },
            running: sum(&|part| part.running),
            queued: sum(&|part| part.queued),
        }
    }

    fn split_for_job(&self, moment: &Moment, load: &Load) -> Split {
        let lanes = self.team.lanes as f64;
        let others = (lanes - 1.0).max(1.0);
        let free = (lanes - load.useful).max(0.0);
        let wasted = (lanes - load.working).max(0.0);
        // Waiting for a lock costs nothing while other threads fill every CPU.
        let contenders = load.useful + load.on_locks + load.outside;
        let locks = (load.on_locks / (contenders - 1.0).max(others)).min(wasted / others).min(1.0);

        let waits_outside = moment
            .waits()
            .any(|(_, waited)| waits::BY_BLAME.contains(&waited.wait) && waited.amount > self.policy.negligible);
        let quiet = if waits_outside || self.team.is_fed || lanes < 2.0 || load.useful < self.policy.negligible {
            (1.0 - load.useful).max(0.0)
        } else {
            0.0
        };
        let outside = quiet.max(load.outside.min(free) / lanes) * (1.0 - locks);
        let unused = (free - load.on_locks - load.outside.max(lanes * quiet)).max(0.0);
        let vacant = if lanes < 2.0 { 0.0 } else { (unused / others).min(1.0 - locks - outside) };
        Split { locks, outside, vacant, working: (1.0 - locks - outside - vacant).max(0.0), idle: 0.0 }
    }

    fn lock_waits<'m>(&'m self, moment: &'m Moment) -> impl Iterator<Item = (Charge, f64)> + Clone {
        // A thread that gets the lock seldom does too little to look like a worker.
        let contenders = moment.parts.iter().filter(|part| self.team.counts(part.thread) || part.running > 0.0);
        contenders.flat_map(|part| self.lock_waits_of(part))
    }

    fn lock_waits_of<'m>(&'m self, part: &'m Part) -> impl Iterator<Item = (Charge, f64)> + Clone {
        let asleep = part
            .waits
            .iter()
            .filter(|waited| waited.wait == Wait::Lock)
            .map(|waited| (self.charge_of(waited), waited.amount));
        let awake = part
            .work
            .iter()
            .filter(|work| work.charge.class.cause == Cause::Locks)
            .map(|work| (work.charge, work.amount * (1.0 + part.queued / part.running)));
        asleep.chain(awake)
    }

    fn charge_of(&self, waited: &Waited) -> Charge {
        waits::charge(waited, &self.recording.run.limits)
    }

    /// The blame for idle lanes goes to the code that ran meanwhile.
    fn charge_vacancy(&self, moment: &Moment, share: f64, ledger: &mut Ledger) {
        if share <= 0.0 {
            return;
        }
        let members = || moment.parts.iter().filter(|part| self.team.counts(part.thread));
        if self.team.takes_turns && !self.team.is_fed && moment.is_shared_out(self.policy) {
            let spinning = members()
                .flat_map(|part| &part.work)
                .filter(|work| !work.is_useful())
                .map(|work| (work.charge, work.amount));
            // A thread that only waits for the others to end takes no turn.
            let asleep = members()
                .filter(|part| part.running > 0.0)
                .flat_map(|part| &part.waits)
                .filter(|waited| matches!(waited.wait, Wait::Condition | Wait::TimedCondition | Wait::Lock));
            let waiting = spinning.chain(asleep.map(|waited| (self.charge_of(waited), waited.amount)));
            let placed =
                waiting.map(|(charge, amount)| (Charge { class: Cause::Locks.into(), sure: false, ..charge }, amount));
            return ledger
                .spread(share, placed.chain([(Charge { sure: false, ..Charge::unplaced(Cause::Locks) }, 1e-9)]));
        }
        let share = share - self.charge_uneven_faults(moment, share, ledger);
        let is_main = |thread: &Thread| thread.tid == thread.pid;
        let is_before_threads =
            matches!(&moment.parts[..], [only] if is_main(&self.recording.threads[only.thread.index()]));
        let work = members().flat_map(Part::useful).map(|work: &Work| {
            let is = |property: &[bool]| work.sample.is_some_and(|sample| property[sample]);
            let is_handed_over = self.team.takes_turns && self.team.is_fed;
            let cause = if is_handed_over || is(&self.overlap.is_serial) || work.sample.is_none() && is_before_threads {
                Cause::Serial
            } else {
                Cause::Imbalance
            };
            let sure = work.sample.is_some() && !self.team.may_be_helpers;
            // Where the others wait for a thread's page faults, no way of dealing out the work would help.
            // The same holds for a collection, and for a thread that only waits for a device.
            let is_root_cause = matches!(work.charge.class.cause, Cause::PageFaults | Cause::Gc | Cause::Waiting);
            let charge = if is_root_cause {
                work.charge
            } else {
                Charge { class: cause.into(), clue: None, sure, ..work.charge }
            };
            // Serial code is alone by nature, even where it runs too briefly for samples to show it.
            (
                charge,
                work.amount
                    * if is(&self.overlap.is_alone) || cause == Cause::Serial { 1.0 } else { self.policy.negligible },
            )
        });
        ledger.spread(share, work);
        let awaits_job = |it: &&Waited| {
            let is_in_step =
                it.stack.map(|stack| self.roles.at(stack)).is_none_or(|role| role.barrier || role.region || role.task);
            matches!(it.wait, Wait::Condition | Wait::TimedCondition | Wait::Pipe) && !is_in_step
        };
        let parked: f64 = members().flat_map(|part| &part.waits).filter(awaits_job).map(|it| it.amount).sum();
        let unused = self.team.lanes as f64 - members().map(Part::useful_amount).sum::<f64>();
        ledger.idle_pool += share * (parked / unused.max(f64::MIN_POSITIVE)).min(1.0);
    }

    /// Returns how much of the vacancy is due to the slowest member having more page faults than the others. That goes by
    /// the kernel's counts, since without kernel samples a thread that faults looks as if it had left another alone.
    fn charge_uneven_faults(&self, moment: &Moment, share: f64, ledger: &mut Ledger) -> f64 {
        let members = Vec::from_iter(moment.parts.iter().filter(|part| self.team.counts(part.thread)));
        let Some(slowest) = members.iter().max_by(|a, b| a.useful_amount().total_cmp(&b.useful_amount())) else {
            return 0.0;
        };
        let is_fault = |work: &&Work| work.charge.class.cause == Cause::PageFaults;
        let lead = |amount: &dyn Fn(&Part) -> f64| {
            amount(slowest) - members.iter().map(|it| amount(it)).sum::<f64>() / members.len() as f64
        };
        let (in_faults, in_all) =
            (lead(&|it| it.work.iter().filter(is_fault).map(|work| work.amount).sum()), lead(&Part::useful_amount));
        // Threads that wait for each other in turn have a vacancy that no one's lead explains.
        let explained = (in_all * members.len() as f64
            / (self.team.lanes as f64 - members.iter().map(|it| it.useful_amount()).sum::<f64>()))
        .clamp(0.0, 1.0);
        let due = if in_faults > 0.0 && in_all > 0.0 { share * explained * (in_faults / in_all).min(1.0) } else { 0.0 };
        ledger.spread(due, slowest.work.iter().filter(is_fault).map(|work| (work.charge, work.amount)));
        due
    }

    /// A thread that was kept from a lock falls behind and finishes alone, which is still the lock's
    /// doing. Returns how much of the vacancy that explains.
    fn settle_arrears(&mut self, moment: &Moment, vacant: f64) -> f64 {
        let members: Vec<&Part> = moment.parts.iter().filter(|part| self.team.counts(part.thread)).collect();
        let on_locks = |part: &Part| self.lock_waits_of(part).map(|(_, amount)| amount).sum::<f64>();
        let waits: Vec<f64> = members.iter().map(|part| on_locks(part)).collect();
        let (all_waits, working) =
            (waits.iter().sum::<f64>(), members.iter().map(|part| part.useful_amount()).sum::<f64>());
        let mut settled = 0.0;
        for (part, own) in members.iter().zip(&waits) {
            let arrears_ns = &mut self.arrears_ns[part.thread.index()];
            let paid =
                (vacant * part.useful_amount() / working.max(f64::MIN_POSITIVE)).min(*arrears_ns / moment.length_ns);
            let others = (all_waits - own) / (members.len() - 1).max(1) as f64;
            *arrears_ns = (*arrears_ns + (own - others - paid) * moment.length_ns).max(0.0);
            settled += paid;
        }
        settled.min(vacant)
    }
}

/// Only the time in which some request is in hand is judged. The rest is idleness.
fn split_for_server(load: &Load) -> Split {
    let in_hand = load.useful + load.outside;
    let serving = in_hand.max(load.on_locks).min(1.0);
    let locks = (load.on_locks / (in_hand + load.on_locks - 1.0).max(1.0)).min(serving);
    let outside = (serving - locks) * load.outside / in_hand.max(f64::MIN_POSITIVE);
    Split { locks, outside, working: serving - locks - outside, idle: 1.0 - serving, ..Split::default() }
}
