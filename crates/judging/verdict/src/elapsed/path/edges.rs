//! The edges of the graph of waits: which nodes may be the reason for a wait.

use foldhash::HashMap;
use stallscope_evidence::{Awaited, ThreadId, Wait};

use super::nodes::{Node, NodeId, Nodes};
use super::polling::{Polling, Relation};
use super::run::Run;
use super::wakers::Wakers;
use crate::elapsed::moment::{Part, Waited};
use crate::order::{Groups, Order, grouped};

const MOST_CANDIDATES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Basis {
    /// eBPF saw the waking, or both use the same futex, pipe or socket.
    Known,
    /// The wait is for the end of a thread or a process.
    Exit,
    Guess,
    /// It is a guess that the sleeper polls for the other's end.
    Polling,
}

/// One of these nodes is waited for, during `covers` of the wait.
pub(super) struct Candidates {
    pub nodes: Vec<NodeId>,
    pub basis: Basis,
    pub covers: f64,
}

/// The nodes that lived in one moment, the busiest first.
pub(super) struct Present {
    pub moment: usize,
    by_process: Groups<ThreadId, NodeId>,
    by_parent: Groups<ThreadId, NodeId>,
    /// Each thread's place in that order.
    ranks: HashMap<ThreadId, usize>,
    /// This one stands for all the threads that were too brief to be kept apart.
    brief: Option<NodeId>,
}

pub(super) struct Edges<'a> {
    pub run: Run<'a>,
    pub nodes: &'a Nodes<'a>,
    pub wakers: &'a Wakers<'a>,
    pub polling: &'a Polling<'a>,
}

impl Edges<'_> {
    pub fn present(&self, moment: usize) -> Present {
        let recording = self.run.recording;
        let mut parts = Vec::from_iter(self.run.moments[moment].parts.iter().filter(|part| part.lived() > 0.0));
        // One that sleeps or waits for the outside has a job in hand, where the idle threads of a pool wait to be woken.
        let is_idle = |it: &&Waited| matches!(it.wait, Wait::Condition | Wait::TimedCondition | Wait::Requests);
        let idleness = |part: &Part| part.waits.iter().filter(is_idle).map(|it| it.amount).sum::<f64>();
        parts.order_by(|a, b| {
            (b.running + b.queued).total_cmp(&(a.running + a.queued)).then_with(|| idleness(a).total_cmp(&idleness(b)))
        });
        let threads = || parts.iter().map(|part| part.thread);
        let distinct = |mut all: Groups<ThreadId, NodeId>| {
            for nodes in all.values_mut() {
                let mut seen = std::collections::BTreeSet::new();
                nodes.retain(|node| seen.insert(*node));
            }
            all
        };
        Present {
            moment,
            ranks: threads().zip(0..).collect(),
            by_process: distinct(grouped(threads().map(|it| (recording.process_of(it), self.nodes.of(it))))),
            by_parent: distinct(grouped(threads().filter_map(|it| Some((self.parent_of(it)?, self.nodes.of(it)))))),
            brief: threads().find(|it| recording.threads[it.index()].pid == 0).map(|it| self.nodes.of(it)),
        }
    }

    /// Returns the process that started a process. A thread that is not the first of its own has none.
    pub fn parent_of(&self, thread: ThreadId) -> Option<ThreadId> {
        let lifetime = &self.run.recording.ties.lifetimes[thread.index()];
        lifetime.starter.filter(|_| lifetime.leader.is_none()).map(|starter| self.run.recording.process_of(starter))
    }

    /// Returns the candidates, those with the best evidence first.
    pub fn candidates(&self, thread: ThreadId, waited: &Waited, present: &Present, time_ns: u64) -> Vec<Candidates> {
        let process = self.run.recording.process_of(thread);
        let (siblings, children) = (listed(&present.by_process, process), listed(&present.by_parent, process));
        let busiest = |nodes: &[NodeId]| Vec::from_iter(nodes.iter().copied().take(MOST_CANDIDATES));
        let whole = |nodes, basis| Candidates { nodes, basis, covers: 1.0 };
        let ending = |among: &[NodeId]| whole(self.next_to_end(thread, waited, among, present, time_ns), Basis::Exit);
        match waited.wait {
            Wait::Child => return vec![ending(children), whole(busiest(siblings), Basis::Guess)],
            Wait::Join => return vec![ending(siblings), ending(children)],
            // A thread that no look found blocked has nothing but its children to wait for.
            Wait::Unknown if waited.call.is_none() => return vec![ending(children)],
            Wait::Disk | Wait::Paging | Wait::AddressSpace | Wait::Stopped | Wait::Lock => return Vec::new(),
            Wait::Collector | Wait::Device => return Vec::new(),
            _ => {}
        }

        let seen = self.wakers.seen(thread, waited).filter(|_| waited.wait != Wait::Sleep);
        let (mut known, unsure) = self.at_other_ends(thread, waited, present);
        let covers = if known.is_empty() && unsure.is_empty() { seen.as_ref().map_or(1.0, |it| it.1) } else { 1.0 };
        let mut wakers = seen.as_ref().map_or_else(|| self.wakers.at_futex(thread, waited), |it| it.0.clone());
        // Any thread of a large pool may end the wait, and only the one with the job in hand explains it.
        if wakers.len() > MOST_CANDIDATES {
            wakers.order_by_key(|it| present.ranks.get(it).copied().unwrap_or(usize::MAX));
            wakers.truncate(MOST_CANDIDATES);
        }
        known.extend(wakers.into_iter().filter(|_| covers >= self.run.policy.negligible).map(|it| self.nodes.of(it)));
        let mut all = vec![Candidates { nodes: known, basis: Basis::Known, covers }, whole(unsure, Basis::Guess)];
        if self.run.call_of(waited).is_some_and(|call| call.awaits_signals) && waited.wait == Wait::Pipe {
            all.push(ending(children));
        }
        match waited.wait {
            // What eBPF saw is not overruled by a guess.
            Wait::Condition | Wait::Unknown if seen.is_none() => {
                let in_step = self.wakers.by_timing(thread).iter().map(|&other| self.nodes.of(other));
                all.push(whole(in_step.collect(), Basis::Guess));
                all.push(whole([busiest(siblings), busiest(children)].concat(), Basis::Guess));
            }
            Wait::Sleep | Wait::TimedCondition | Wait::Terminal | Wait::Requests => {
                all.push(whole(self.related(thread, waited, present, Relation::Awaits), Basis::Polling))
            }
            _ => {}
        }
        all
    }

    /// Whether the thread's process has children in sight, and they all sleep through the moment.
    pub fn has_only_sleeping_children(&self, thread: ThreadId, present: &Present, time_ns: u64) -> bool {
        let children = listed(&present.by_parent, self.run.recording.process_of(thread));
        !children.is_empty()
            && children.iter().map(|&id| &self.nodes.all[id]).all(|child| {
                let spell = child.spell_at(present.moment).map(|spell| &child.spells[spell].1);
                child.lives_at(time_ns) && spell.is_some_and(|spell| spell.demand() == 0.0)
            })
    }

    /// Returns the threads of a sleeper's process, and its children, that stand in this relation to it.
    pub fn related(&self, thread: ThreadId, waited: &Waited, present: &Present, wanted: Relation) -> Vec<NodeId> {
        let process = self.run.recording.process_of(thread);
        let near =
            [&present.by_process, &present.by_parent].map(|all| listed(all, process).iter().take(MOST_CANDIDATES));
        let is_wanted = |&id: &NodeId| {
            let node = &self.nodes.all[id];
            let spell = node.spell_at(present.moment).map(|spell| &node.spells[spell].1);
            // A child's own threads or children may do its work.
            let is_busy =
                node.process != process || spell.is_some_and(|it| it.demand() > self.run.policy.mostly * it.lived());
            id != self.nodes.of(thread) && self.polling.relation(thread, waited, node, is_busy) == wanted
        };
        near.into_iter().flatten().copied().filter(is_wanted).collect()
    }

    /// Returns the nodes that are known to use the other ends of its pipes and sockets, and those that merely may.
    fn at_other_ends(&self, thread: ThreadId, waited: &Waited, present: &Present) -> (Vec<NodeId>, Vec<NodeId>) {
        let (mut known, mut unsure) = (Vec::new(), Vec::new());
        let Some(call) = self.run.call_of(waited) else { return (known, unsure) };
        for (inode, &peer) in call.ends().flat_map(|ends| ends.peers.iter().map(|peer| (ends.other, peer))) {
            let users = Vec::from_iter(self.wakers.at_inode(inode, peer).filter(|&user| user != thread));
            // Among several objects, one whose other end the process holds itself is only its wake-up channel.
            let is_own = peer == self.run.recording.process_of(thread);
            match listed(&present.by_process, peer) {
                _ if !users.is_empty() => known.extend(users.into_iter().map(|user| self.nodes.of(user))),
                _ if is_own && (call.objects.len() > 1 || waited.wait == Wait::TimedCondition) => {}
                [only] => known.push(*only),
                several => unsure.extend(several.iter().take(MOST_CANDIDATES)),
            }
        }
        (known, unsure)
    }

    /// Returns the node whose end ends the wait. If none ends within the run, it may be any.
    fn next_to_end(
        &self,
        thread: ThreadId,
        waited: &Waited,
        among: &[NodeId],
        present: &Present,
        time_ns: u64,
    ) -> Vec<NodeId> {
        let is_there = |&id: &NodeId| id != self.nodes.of(thread) && self.nodes.all[id].lives_at(time_ns);
        let named = self.named_by(waited).flat_map(|tid| self.wakers.with_tid(tid)).map(|&it| self.nodes.of(it));
        let named = Vec::from_iter(named.filter(is_there));
        let mut living = if named.is_empty() { Vec::from_iter(among.iter().copied().filter(is_there)) } else { named };
        // Looks miss a little of each life, so with nobody there at this very time, any of this moment will do.
        if living.is_empty() && waited.wait == Wait::Child {
            return among.iter().copied().take(MOST_CANDIDATES).chain(present.brief).collect();
        }
        let first_end_ns = living.iter().map(|&id| self.nodes.all[id].end_ns).min();
        living.retain(|&id| Some(self.nodes.all[id].end_ns) == first_end_ns);
        living.into_iter().take(MOST_CANDIDATES).chain(present.brief).collect()
    }

    /// A wait for a child may give its PID, and glibc joins a thread by sleeping on its TID.
    fn named_by(&self, waited: &Waited) -> impl Iterator<Item = u32> {
        let is_join = waited.wait == Wait::Join;
        self.run.call_of(waited).into_iter().flat_map(|call| &call.objects).filter_map(move |object| match object {
            Awaited::Child { pid } => Some(*pid),
            Awaited::Futex(futex) if is_join => Some(futex.value),
            _ => None,
        })
    }

    /// Whether the end of `other`, which is a thread of the waiter's process or a child of it, would end this wait.
    pub fn awaits_end_of(&self, waited: &Waited, other: &Node) -> bool {
        let (call, is_thread) = (self.run.call_of(waited), waited.process == Some(other.process));
        let mut named = self.named_by(waited).flat_map(|tid| self.wakers.with_tid(tid)).peekable();
        if named.peek().is_some() {
            return named.any(|&thread| self.nodes.of(thread) == self.nodes.of(other.first));
        }
        match waited.wait {
            Wait::Join => is_thread,
            _ if is_thread => false,
            Wait::Child => true,
            Wait::Unknown => call.is_none(),
            // A build tool learns of a step's end from a signal, or from the pipe of its output.
            Wait::Pipe => {
                call.is_some_and(|it| it.awaits_signals || it.ends().any(|it| it.peers.contains(&other.process)))
            }
            _ => false,
        }
    }
}

fn listed(all: &Groups<ThreadId, NodeId>, process: ThreadId) -> &[NodeId] {
    all.get(&process).map_or(&[], Vec::as_slice)
}
