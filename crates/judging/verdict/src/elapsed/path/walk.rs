//! Walks back from the end of the run. The path goes into a child where its end was waited for, and back to whoever
//! started it where it began. In between, the waits of each moment say whose time it is.

use stallscope_evidence::ThreadId;

use super::branches::{Branch, Search};
use super::edges::Edges;
use super::nodes::{Node, NodeId};
use crate::order::{Groups, Order, grouped};

/// This many of the latest ends are tried at one time.
const MOST_ENDS: usize = 16;

/// Hands each stretch of the path to `take`, the last one first, with its moment and the tree of its waits.
pub(super) fn walk(edges: &Edges, mut take: impl FnMut(std::ops::Range<u64>, usize, &Branch)) {
    let (run, nodes) = (edges.run, edges.nodes);
    let Some(main) = run.recording.threads.iter().position(|thread| thread.pid != 0).map(ThreadId::new) else { return };
    // The first thread may have left the others to finish.
    let of_main =
        (0..nodes.all.len()).rev().filter(|&id| nodes.all[id].process == main && !nodes.all[id].spells.is_empty());
    let outlives_main = |&id: &NodeId| {
        nodes.all[id].end_ns as f64 > (1.0 + run.policy.negligible) * nodes.all[nodes.of(main)].end_ns as f64
    };
    let last = of_main.filter(outlives_main).max_by_key(|&id| nodes.all[id].end_ns);

    let ends = ends_by_waiter(edges);
    let (mut cursor, mut time_ns, mut is_awake) = (last.unwrap_or(nodes.of(main)), run.recording.elapsed_ns(), false);
    // Each end is entered once, so the walk ends even if the times contradict each other.
    let mut entered = vec![false; nodes.all.len()];
    for (moment, span) in run.moments.iter().enumerate().rev() {
        let present = edges.present(moment);
        while time_ns > span.start_ns {
            let node = &nodes.all[cursor];
            let lookback_ns = span.start_ns.saturating_sub(span.length_ns as u64);
            let candidates = ends.get(&node.process).map_or(&[][..], Vec::as_slice);
            let earlier = candidates[..candidates.partition_point(|&id| nodes.all[id].end_ns <= time_ns)].iter().rev();
            let recent = earlier.copied().take(MOST_ENDS).take_while(|&id| nodes.all[id].end_ns > lookback_ns);
            let awaited = recent.filter(|&id| id != cursor && !entered[id]).find_map(|id| {
                // Between a child's end and the parent's waking lies the child's own tearing down.
                let busy_ns = busy_beside(edges, node, &nodes.all[id], moment)? * span.length_ns;
                let from_ns = nodes.all[id].end_ns.max(time_ns.saturating_sub(busy_ns as u64));
                (from_ns > span.start_ns).then_some((id, from_ns))
            });
            let starter = run.recording.ties.lifetimes[node.first.index()].starter.map(|it| nodes.of(it));
            let parent = starter.unwrap_or(nodes.of(main));
            let birth =
                (parent < cursor && node.start_ns > span.start_ns).then(|| (parent, node.start_ns.min(time_ns)));
            let next = awaited.filter(|(_, from_ns)| birth.is_none_or(|(_, born_ns)| *from_ns > born_ns)).or(birth);
            let from_ns = next.map_or(span.start_ns, |(_, from_ns)| from_ns);

            let visited = Default::default();
            let mut search =
                Search { edges, present: &present, time_ns, is_awake: is_awake || awaited.is_some(), visited };
            if let Some(branch) = (from_ns < time_ns).then(|| search.branch(cursor, 0)).flatten() {
                take(from_ns..time_ns, moment, &branch);
            }
            (is_awake, time_ns) = (next.is_some() && next == birth, from_ns);
            cursor = next.map_or(cursor, |(id, _)| id);
            entered[cursor] = true;
        }
    }
}

/// For each process, returns its threads and children that ended, in that order.
fn ends_by_waiter(edges: &Edges) -> Groups<ThreadId, NodeId> {
    let all = &edges.nodes.all;
    let ended = (0..all.len()).filter(|&id| !all[id].spells.is_empty());
    let ended = ended.filter(|&id| edges.run.recording.ties.lifetimes[all[id].first.index()].end_ns.is_some());
    let mut ends = grouped(ended.map(|id| (edges.parent_of(all[id].first).unwrap_or(all[id].process), id)));
    ends.values_mut().for_each(|ids| ids.order_by_key(|&id| all[id].end_ns));
    ends
}

/// If `waiter` waited for the end of `other`, returns the part of the moment in which it did something else.
///
/// A wait that is brief beside the other's life does not count: then the waiter was as long about its own work, and may
/// only have told the other to stop.
fn busy_beside(edges: &Edges, waiter: &Node, other: &Node, moment: usize) -> Option<f64> {
    let (moments, latest) = (edges.run.moments, waiter.spell_at(moment)?);
    let awaiting = |spell: usize| {
        let parts = waiter.spells[spell].1.parts().iter();
        let waits =
            parts.map(|part| part.waits.iter().filter(|it| edges.awaits_end_of(it, other)).map(|it| it.amount).sum());
        waits.fold(1.0, f64::min)
    };
    (awaiting(latest) > 0.0 || awaiting(latest.saturating_sub(1)) > 0.0).then_some(())?;
    let needed_ns = edges.run.policy.notable_share * other.end_ns.saturating_sub(other.start_ns) as f64;
    let during = (0..=latest).rev().map(|spell| (spell, &moments[waiter.spells[spell].0]));
    let mut waited_ns = 0.0;
    let mut during = during.take_while(|(_, it)| it.start_ns + it.length_ns as u64 > other.start_ns);
    let is_long = during.any(|(spell, it)| {
        waited_ns += awaiting(spell) * it.length_ns;
        waited_ns >= needed_ns
    });
    is_long.then(|| (waiter.spells[latest].1.lived() - awaiting(latest)).max(0.0))
}
