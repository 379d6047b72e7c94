//! Charges each stretch of the path to the nodes that its waits lead to.

use std::ops::Range;

use super::batches::Batches;
use super::branches::Branch;
use super::edges::Basis;
use super::nodes::{Nodes, Spell};
use super::run::Run;
use crate::charge::Charge;
use crate::elapsed::ledger::{Ledger, Leg, Path};
use crate::order::grouped;
use crate::sorting::heaviest;
use crate::{Cause, Spent};

pub(super) struct Blame<'a> {
    pub run: Run<'a>,
    pub nodes: &'a Nodes<'a>,
    pub batches: &'a Batches<'a>,
    pub ledger: &'a mut Ledger,
    pub path: &'a mut Path,
    /// This division has this weight among those that are added up.
    pub weight: f64,
    /// The latest comes first.
    pub legs: Vec<Leg>,
    /// Each team that the path goes through has its share of it.
    pub teams: Vec<(usize, f64)>,
}

/// How the path got to a node.
#[derive(Clone, Copy, Default)]
struct Way {
    is_guessed: bool,
    first_wait: Option<Charge>,
}

impl Blame<'_> {
    pub fn take(&mut self, during: Range<u64>, moment: usize, branch: &Branch) {
        let share = self.weight * (during.end - during.start) as f64 / self.run.recording.elapsed_ns() as f64;
        let mut charged = Vec::new();
        self.descend(branch, share, moment, Way::default(), &mut charged);
        let by_process = grouped(charged.iter().filter_map(|(charge, share)| Some((charge.process?, *share))));
        // Among workers that are about as busy, the path stays with one.
        let later = self.legs.last().map(|leg| leg.process);
        let weighed = by_process
            .iter()
            .map(|(&it, shares)| (it, shares.iter().sum::<f64>() * if Some(it) == later { 2.0 } else { 1.0 }));
        let process = heaviest(weighed).unwrap_or(self.nodes.all[branch.node].process);
        let cause = heaviest(charged.iter().map(|(charge, share)| (charge.class.cause, *share)));
        self.legs.extend(cause.map(|cause| Leg { from_ns: during.start, to_ns: during.end, process, cause }));
    }

    fn descend(&mut self, branch: &Branch, share: f64, moment: usize, way: Way, charged: &mut Vec<(Charge, f64)>) {
        let (node, passed) = (&self.nodes.all[branch.node], share * branch.passed(self.run.policy));
        let waiting: f64 = branch.hops.iter().map(|hop| hop.amount).sum();
        for hop in branch.hops.iter().filter(|hop| hop.amount > 0.0) {
            let is_guessed = way.is_guessed || matches!(hop.basis, Basis::Guess | Basis::Polling);
            let first_wait = way.first_wait.or(matches!(hop.basis, Basis::Known | Basis::Guess).then_some(hop.wait));
            self.descend(&hop.to, passed * hop.amount / waiting, moment, Way { is_guessed, first_wait }, charged);
        }

        let (kept, own) = (share - passed, branch.own.iter().map(|(_, amount)| amount).sum::<f64>());
        if kept <= 0.0 || own <= 0.0 {
            return;
        }
        let (vacant, cause) = self.batches.vacancy(node.process, moment).unwrap_or((0.0, Cause::Serial));
        for &(charge, amount) in branch.own.iter().filter(|(_, amount)| *amount > 0.0) {
            let is_work = charge.class.is_in_core() || charge.class.spent() == Spent::Unknown;
            let (all, part) = (kept * amount / own, if is_work { vacant } else { 0.0 });
            let as_vacancy = Charge { class: cause.into(), clue: None, sure: true, ..charge };
            self.path.few_steps += all * part;
            for (charge, share) in
                [(charge, all * (1.0 - part)), (as_vacancy, all * part)].into_iter().filter(|it| it.1 > 0.0)
            {
                self.ledger.add(share, charge);
                *self.path.guessed.entry(charge.class.cause).or_default() += share * f64::from(way.is_guessed);
                way.first_wait
                    .into_iter()
                    .for_each(|wait| *self.path.awaited.entry((charge.class.cause, wait)).or_default() += share);
                charged.push((charge, share));
            }
        }
        self.path.beside_work += kept * branch.beside_work / own;
        let spell = &node.spells[branch.spell].1;
        let (working, on_locks, idle_pool) = match spell {
            Spell::InTeam { ledger, .. } => (ledger.working, ledger.on_locks, ledger.idle_pool),
            Spell::Alone(part) => {
                let on_locks =
                    branch.own.iter().filter(|(it, _)| it.class.cause == Cause::Locks).map(|(_, amount)| amount);
                (part.useful_amount(), on_locks.sum(), 0.0)
            }
        };
        self.ledger.working += kept * working;
        self.ledger.on_locks += kept * on_locks;
        self.ledger.idle_pool += kept * idle_pool;
        self.teams.extend(node.team.map(|_| (branch.node, kept)));
    }
}
