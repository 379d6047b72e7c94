//! Follows one node's waits at one time, to the work and the outside waits that they lead to.

use foldhash::HashMap;
use stallscope_evidence::{ThreadId, Timeout, Wait};

use super::edges::{Basis, Edges, Present};
use super::nodes::NodeId;
use super::polling::Relation;
use super::run::Run;
use crate::charge::Charge;
use crate::elapsed::moment::Waited;
use crate::elapsed::waits;
use crate::{Cause, Detail, Policy};

/// No chain of waits is followed further.
const DEEPEST: usize = 64;

/// Amounts are parts of the time for which the node lived in the moment.
pub(super) struct Branch {
    pub node: NodeId,
    pub spell: usize,
    /// This time leads to no other node.
    pub own: Vec<(Charge, f64)>,
    pub hops: Vec<Hop>,
    /// This part of its time sleeps beside a busy thread that may be the real job.
    pub beside_work: f64,
    has_run: bool,
    /// This is its longest wait for an earlier node that a timeout could end.
    timed: Option<(Charge, u64)>,
    /// Its waits lead back to the node at this depth.
    back_to: Option<usize>,
    /// For this part of the time, it or a node behind it has something else to do than to wait for those before it.
    pace: f64,
    /// It is the pace, with less for what is seldom the reason of a wait.
    suspicion: f64,
}

pub(super) struct Hop {
    pub wait: Charge,
    pub basis: Basis,
    pub amount: f64,
    pub to: Branch,
}

pub(super) struct Search<'a> {
    pub edges: &'a Edges<'a>,
    pub present: &'a Present,
    pub time_ns: u64,
    /// Whether the first node was seen to run at this time, so that it cannot be waiting for a child.
    pub is_awake: bool,
    /// Each has the depth at which it was met.
    pub visited: HashMap<NodeId, usize>,
}

impl Search<'_> {
    /// Each node is visited once, so a wait for one that came before is left out, and cycles end.
    pub fn branch(&mut self, node: NodeId, depth: usize) -> Option<Branch> {
        let (run, spells) = (self.edges.run, &self.edges.nodes.all[node].spells);
        let index = self.edges.nodes.all[node].spell_at(self.present.moment)?;
        (depth == 0 || spells[index].0 == self.present.moment && depth < DEEPEST).then_some(())?;
        (!self.visited.contains_key(&node)).then(|| self.visited.insert(node, depth))?;
        let spell = &spells[index].1;
        let is_brief = run.recording.threads[self.edges.nodes.all[node].first.index()].pid == 0;
        let lived = if is_brief { 1.0 } else { spell.lived() };
        let own = Vec::from_iter(spell.own(run).into_iter().map(|(charge, amount)| (charge, amount / lived)));
        let mut branch = Branch {
            node,
            spell: index,
            own,
            hops: Vec::new(),
            beside_work: 0.0,
            has_run: spell.demand() > 0.0,
            timed: None,
            back_to: None,
            pace: 0.0,
            suspicion: 0.0,
        };
        let waits = Vec::from_iter(
            spell.waits().into_iter().map(|(thread, it)| (thread, Waited { amount: it.amount / lived, ..it })),
        );
        let charge_of = |waited: &Waited| waits::charge(waited, &run.recording.run.limits);
        let mut unexplained = Vec::new();
        for (thread, waited) in &waits {
            let left = self.follow(*thread, waited, &mut branch, depth);
            let is_outside =
                waits::BY_BLAME.contains(&waited.wait) || depth == 0 && charge_of(waited).class.cause == Cause::Idle;
            // A process that waits for a child has one, even if no look found it.
            let has_unseen_child =
                run.call_of(waited).is_some_and(|it| it.name.as_deref().is_some_and(|it| it.starts_with("wait")))
                    && !self.edges.has_only_sleeping_children(*thread, self.present, self.time_ns);
            let charge = if has_unseen_child { Charge::unplaced(Cause::Inconclusive) } else { charge_of(waited) };
            if is_outside { &mut branch.own } else { &mut unexplained }.push((charge, left));
            if depth == 0
                && waited.wait == Wait::Sleep
                && !self.edges.related(*thread, waited, self.present, Relation::Unclear).is_empty()
            {
                branch.beside_work += left;
            }
        }
        // Nothing in sight ends these waits: a signal will, or a process that we cannot see, or nothing.
        let is_stuck = unexplained.iter().map(|(_, amount)| amount).sum::<f64>() > run.policy.mostly;
        if depth == 0 && (is_stuck && !self.is_awake || branch.total() == 0.0) {
            branch.own.append(&mut unexplained);
        }
        branch.weigh(run.policy);
        Some(branch)
    }

    /// Adds what it can of a wait to the branch's hops, and returns the amount that no node explains.
    fn follow(&mut self, thread: ThreadId, waited: &Waited, branch: &mut Branch, depth: usize) -> f64 {
        let (run, mut is_for_earlier_node) = (self.edges.run, false);
        for candidates in self.edges.candidates(thread, waited, self.present, self.time_ns) {
            let (basis, others) = (candidates.basis, candidates.nodes.iter().filter(|&&node| node != branch.node));
            if basis == Basis::Exit && depth == 0 && self.is_awake {
                return 0.0;
            }
            let earlier = others.clone().filter_map(|node| self.visited.get(node).copied()).min();
            let mut back_to = earlier.filter(|_| basis == Basis::Known);
            let taken = branch.hops.iter().position(|hop| candidates.nodes.contains(&hop.to.node));
            // A wait for a node that in turn waits for an earlier one is a wait for that one.
            let mut pass_on = |other: &Branch| {
                let passed = other.back_to.filter(|&at| at < depth && basis == Basis::Known);
                back_to = back_to.into_iter().chain(passed).min();
            };
            taken.inspect(|&hop| pass_on(&branch.hops[hop].to));
            let hop = taken.or_else(|| {
                let found = others.filter_map(|&node| self.branch(node, depth + 1)).inspect(&mut pass_on);
                // One that waits for the sleeper, or for nothing, is not what the sleeper waits for.
                let least = if basis == Basis::Polling { run.policy.sure_part } else { f64::MIN_POSITIVE };
                let to = found.filter(|it| it.pace >= least).max_by(|a, b| a.suspicion.total_cmp(&b.suspicion))?;
                branch.hops.push(Hop {
                    wait: waits::charge(waited, &run.recording.run.limits),
                    basis,
                    amount: 0.0,
                    to,
                });
                Some(branch.hops.len() - 1)
            });
            is_for_earlier_node |= back_to.is_some();
            branch.back_to = branch.back_to.into_iter().chain(back_to).min();
            if let Some(hop) = hop.map(|hop| &mut branch.hops[hop]) {
                // A wait for a busy thread may time out many times before that thread ends it.
                let keeps_waiting = waited.wait == Wait::TimedCondition && hop.to.suspicion >= run.policy.sure_part;
                let covered = waited.amount * if keeps_waiting { 1.0 } else { candidates.covers };
                // It may also keep a pace of its own, and merely be signalled now and then.
                if keeps_waiting && candidates.covers < run.policy.mostly {
                    hop.basis = Basis::Guess;
                }
                hop.time_out(covered, timeout_us(run, waited), run.policy);
                let room =
                    if basis == Basis::Exit { 1.0 } else { run.policy.explained_wait * hop.to.pace - hop.amount };
                let amount = covered.min(room).max(0.0);
                hop.amount += amount;
                return if is_for_earlier_node && depth > 0 { 0.0 } else { waited.amount - amount };
            }
            if is_for_earlier_node && depth > 0 && waited.wait != Wait::Condition {
                break;
            }
        }
        // An event loop that also awaits a reply from outside the job is not waiting for its client.
        let awaits_stranger =
            waited.wait == Wait::Reply && run.call_of(waited).is_some_and(|it| it.ends().any(|it| it.peers.is_empty()));
        if !is_for_earlier_node || depth == 0 || awaits_stranger {
            return waited.amount;
        }
        let sleep =
            Charge { class: Detail::Sleep.into(), sure: false, ..waits::charge(waited, &run.recording.run.limits) };
        let expires =
            timeout_us(run, waited).filter(|&length_us| self.edges.polling.may_expire(thread, waited, length_us));
        branch.timed = branch.timed.or(expires.map(|length_us| (sleep, length_us)));
        0.0
    }
}

fn timeout_us(run: Run, waited: &Waited) -> Option<u64> {
    if let Timeout::AfterUs(length) = run.call_of(waited)?.timeout { Some(length) } else { None }
}

impl Hop {
    /// While two wait for each other, only the shorter of their timeouts can end it. If that is the peer's, it sleeps.
    fn time_out(&mut self, waited: f64, own_timeout_us: Option<u64>, policy: &Policy) {
        let is_mutual = self.amount + waited > policy.explained_wait * self.to.pace;
        let timed =
            self.to.timed.filter(|&(_, length_us)| is_mutual && own_timeout_us.is_none_or(|own| length_us <= own));
        if let Some((sleep, _)) = timed {
            self.to.own.push((sleep, self.amount + waited - self.to.pace));
            self.to.weigh(policy);
        }
    }

    /// Returns how far the node that is waited for sets the waiter's pace. A pipe holds a fast writer back, so there a
    /// far smaller wait shows that the other end is the slower.
    fn takeover(&self, policy: &Policy) -> f64 {
        let is_pipe = self.wait.class.detail == Some(Detail::Pipe) && self.basis == Basis::Known;
        let (least, full) = if is_pipe {
            (policy.smallest_finding, policy.notable_share)
        } else {
            (policy.negligible, policy.large_share)
        };
        ((self.amount - least) / (full - least)).clamp(0.0, 1.0)
    }
}

impl Branch {
    fn total(&self) -> f64 {
        self.own.iter().map(|(_, amount)| amount).sum::<f64>() + self.hops.iter().map(|hop| hop.amount).sum::<f64>()
    }

    fn weigh(&mut self, policy: &Policy) {
        let is_passive = |charge: &Charge| {
            charge.class.detail == Some(Detail::Sleep) || charge.class.cause == Cause::Locks && !self.has_run
        };
        let weight = |charge: &Charge| if is_passive(charge) { policy.idle_sleeper } else { 1.0 };
        let combined = |own: f64, of: fn(&Branch) -> f64| {
            let behind = own + self.hops.iter().map(|hop| hop.amount.min(of(&hop.to))).sum::<f64>();
            self.hops.iter().map(|hop| of(&hop.to) * hop.takeover(policy)).fold(behind, f64::max).min(1.0)
        };
        let own = self.own.iter().map(|(_, amount)| amount).sum();
        let suspected = self.own.iter().map(|(charge, amount)| weight(charge) * amount).sum();
        (self.pace, self.suspicion) = (combined(own, |it| it.pace), combined(suspected, |it| it.suspicion));
    }

    /// Returns the part of its time on the path that it passes on to the nodes behind it.
    ///
    /// That is at least the part for which it waits. But a node that never waits in return sets the pace even while this one
    /// runs, since working faster here would only mean waiting longer.
    pub fn passed(&self, policy: &Policy) -> f64 {
        let waiting: f64 = self.hops.iter().map(|hop| hop.amount).sum();
        if waiting == 0.0 {
            return 0.0;
        }
        let (part, pace) =
            (waiting / self.total(), self.hops.iter().map(|hop| hop.amount * hop.to.pace).sum::<f64>() / waiting);
        part + self.hops.iter().map(|hop| hop.takeover(policy)).sum::<f64>().min(1.0) * (pace - part).max(0.0)
    }
}
