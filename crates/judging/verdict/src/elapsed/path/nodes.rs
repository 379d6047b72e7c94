//! The nodes of the graph of waits. Each is one thread or one team, with what it did in each moment.

use std::collections::BTreeMap;

use stallscope_evidence::{ThreadId, Wait};

use super::run::Run;
use crate::charge::Charge;
use crate::elapsed::moment::{Part, Waited};
use crate::elapsed::shares::Divider;
use crate::elapsed::team::Team;
use crate::elapsed::{Ledger, starvation, waits};
use crate::order::Order;
use crate::{Cause, Detail};

pub(super) type NodeId = usize;

pub(super) struct Node<'a> {
    /// This is the oldest of its threads.
    pub first: ThreadId,
    pub process: ThreadId,
    pub team: Option<&'a Team>,
    pub start_ns: u64,
    /// It is the end of the run for one that outlived it.
    pub end_ns: u64,
    /// They are in order of time, with the index of each one's moment.
    pub spells: Vec<(usize, Spell<'a>)>,
}

pub(super) enum Spell<'a> {
    Alone(&'a Part),
    /// The ledger has the team's own share of the moment, and `outside` is the rest.
    InTeam {
        ledger: Box<Ledger>,
        outside: f64,
        parts: Vec<&'a Part>,
    },
}

pub(super) struct Nodes<'a> {
    pub all: Vec<Node<'a>>,
    of_thread: Vec<NodeId>,
}

impl<'a> Nodes<'a> {
    pub fn new(run: Run<'a>, teams: &'a [Team]) -> Self {
        let recording = run.recording;
        let (mut all, mut of_thread, mut of_team) = (Vec::<Node>::new(), Vec::new(), BTreeMap::new());
        for (index, lifetime) in recording.ties.lifetimes.iter().enumerate() {
            let (first, start_ns) = (ThreadId::new(index), lifetime.start_ns);
            let team = teams.iter().position(|team| team.counts(first));
            let id = team.map_or(all.len(), |team| *of_team.entry(team).or_insert(all.len()));
            if id == all.len() {
                let (process, team) = (recording.process_of(first), team.map(|team| &teams[team]));
                all.push(Node { first, process, team, start_ns, end_ns: 0, spells: Vec::new() });
            }
            all[id].end_ns = all[id].end_ns.max(lifetime.end_ns.unwrap_or(recording.elapsed_ns()));
            of_thread.push(id);
        }
        for (index, moment) in run.moments.iter().enumerate() {
            for part in moment.parts.iter().filter(|part| part.lived() > 0.0) {
                let node = &mut all[of_thread[part.thread.index()]];
                node.spells.extend(node.team.is_none().then_some((index, Spell::Alone(part))));
            }
        }
        for (&team, &id) in &of_team {
            all[id].spells = spells_of_team(run, &teams[team]);
        }
        Self { all, of_thread }
    }

    pub fn of(&self, thread: ThreadId) -> NodeId {
        self.of_thread[thread.index()]
    }
}

fn spells_of_team<'a>(run: Run<'a>, team: &'a Team) -> Vec<(usize, Spell<'a>)> {
    let mut divider = Divider::new(run.recording, run.stalls, run.roles, team, run.policy);
    let spells = run.moments.iter().enumerate().filter_map(|(index, moment)| {
        let parts = Vec::from_iter(moment.parts.iter().filter(|part| team.counts(part.thread) && part.lived() > 0.0));
        let mut ledger = Box::<Ledger>::default();
        let outside = (!parts.is_empty())
            .then(|| divider.divide_within_team(&moment.of_threads(|it| team.counts(it)), 1.0, &mut ledger))?;
        Some((index, Spell::InTeam { ledger, outside, parts }))
    });
    spells.collect()
}

impl<'a> Node<'a> {
    /// Returns the index of its last spell up to a moment, or else of its first.
    pub fn spell_at(&self, moment: usize) -> Option<usize> {
        let later = self.spells.partition_point(|(index, _)| *index <= moment);
        (!self.spells.is_empty()).then(|| later.saturating_sub(1))
    }

    pub fn lives_at(&self, time_ns: u64) -> bool {
        self.start_ns < time_ns && time_ns <= self.end_ns
    }
}

impl<'a> Spell<'a> {
    pub fn parts(&self) -> &[&'a Part] {
        match self {
            Self::Alone(part) => std::slice::from_ref(part),
            Self::InTeam { parts, .. } => parts,
        }
    }

    /// Returns the part of the moment for which it lived.
    pub fn lived(&self) -> f64 {
        self.parts().iter().map(|part| part.lived()).fold(0.0, f64::max)
    }

    pub fn demand(&self) -> f64 {
        self.parts().iter().map(|part| part.running + part.collected() + part.queued).sum()
    }

    /// Returns its time that leads to no other node: on a CPU, queueing for one, or at a lock.
    pub fn own(&self, run: Run) -> Vec<(Charge, f64)> {
        let part = match self {
            Self::InTeam { ledger, .. } => {
                return ledger.entries.iter().map(|(&charge, &share)| (charge, share)).collect();
            }
            Self::Alone(part) => part,
        };
        let limits = &run.recording.run.limits;
        let steal = starvation::steal(limits, run.policy);
        let work = part.work.iter().chain(&part.collecting).filter(|work| work.charge.class.cause != Cause::Imbalance);
        let locks = part.waits.iter().filter(|waited| waited.wait == Wait::Lock);
        let process = part.work.first().and_then(|work| work.charge.process);
        let starved =
            [(starvation::of_queueing(limits, run.policy), part.queued), (Detail::Steal, part.running * steal)];
        let own = work.map(|work| (work.charge, work.amount * (1.0 - steal)));
        let own = own.chain(locks.map(|waited| (waits::charge(waited, limits), waited.amount)));
        own.chain(starved.map(|(detail, amount)| (Charge { process, ..Charge::unplaced(detail) }, amount))).collect()
    }

    /// Returns the rest of its time, the longest wait first.
    pub fn waits(&self) -> Vec<(ThreadId, Waited)> {
        let of_part = |part: &&'a Part| {
            let part: &'a Part = part;
            part.waits.iter().filter(|waited| waited.wait != Wait::Lock).map(|waited| (part.thread, *waited))
        };
        let mut all = Vec::from_iter(self.parts().iter().flat_map(of_part));
        match self {
            // A thread that spins alone waits for something, as if it slept.
            Self::Alone(part) => {
                let spins = || part.work.iter().filter(|work| work.charge.class.cause == Cause::Imbalance);
                all.extend(spins().next().map(|work| {
                    let (stack, amount) = (work.charge.site.map(|site| site.stack), spins().map(|it| it.amount).sum());
                    (
                        part.thread,
                        Waited { wait: Wait::Condition, stack, call: None, process: work.charge.process, amount },
                    )
                }));
            }
            // Members that are parked wait for those that are held up, or that wait for a pipe or a time.
            Self::InTeam { outside, .. } => {
                let rank = |it: &Waited| {
                    usize::from(!waits::holds_up_a_worker(it.wait)) + usize::from(!waits::BY_BLAME.contains(&it.wait))
                };
                let mut left = *outside;
                for own in 0..=2 {
                    let sum: f64 = all.iter().filter(|(_, it)| rank(it) == own).map(|(_, it)| it.amount).sum();
                    let taken = left.min(sum);
                    all.iter_mut().filter(|(_, it)| rank(it) == own).for_each(|(_, it)| it.amount *= taken / sum);
                    left -= taken;
                }
            }
        }
        all.retain(|(_, waited)| waited.amount > 0.0);
        all.order_by(|a, b| b.1.amount.total_cmp(&a.1.amount));
        all
    }
}
