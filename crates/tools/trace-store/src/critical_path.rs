//! Puts one request's spans into a tree, evens out their clocks, and finds the chain that its time went along.

use foldhash::HashMap;

#[derive(Clone, Debug, Default)]
pub(crate) struct Node {
    pub id: u64,
    pub parent: Option<u64>,
    /// Spans of one process share a clock.
    pub process: i64,
    /// Whether it sends or takes a message that nobody waits for.
    pub is_messaging: bool,
    pub start_ns: i64,
    pub duration_ns: i64,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Shape {
    pub root: usize,
    /// Spans whose parent is missing, and further roots.
    pub orphans: usize,
    /// For each span, the time in which the request waited for it and for none of its children.
    pub critical_ns: Vec<i64>,
    /// For each span, what to add to its times.
    pub skew_ns: Vec<i64>,
}

/// A child of the same process that outlasts its parent by more than this part of itself was not waited for.
const OVERRUN: i64 = 10;

/// `nodes` is not empty.
pub(crate) fn find(nodes: &[Node]) -> Shape {
    let indices = HashMap::from_iter(nodes.iter().enumerate().map(|(index, node)| (node.id, index)));
    let parent = |index: usize| indices.get(&nodes[index].parent?).copied();
    let rank = |&index: &usize| {
        (nodes[index].parent.is_none(), parent(index).is_none(), nodes[index].duration_ns, nodes[index].id)
    };
    let root = (0..nodes.len()).max_by_key(rank).unwrap_or(0);
    let orphans =
        (0..nodes.len()).filter(|&it| if it == root { nodes[it].parent.is_some() } else { parent(it).is_none() });

    // The root is nobody's child, which also breaks any cycle that it can reach.
    let mut children = vec![Vec::new(); nodes.len()];
    (0..nodes.len())
        .filter(|&index| index != root)
        .for_each(|index| parent(index).into_iter().for_each(|it| children[it].push(index)));
    let skew_ns = skews(nodes, root, &children);
    Shape { root, orphans: orphans.count(), critical_ns: walk(nodes, root, children, &skew_ns), skew_ns }
}

/// A call to another process cannot be served before it is made. If it seems to be, or only after its
/// end, the clocks differ, and it is put into the middle of the call.
fn skews(nodes: &[Node], root: usize, children: &[Vec<usize>]) -> Vec<i64> {
    let (mut skews, mut waiting) = (vec![0i64; nodes.len()], vec![root]);
    while let Some(above) = waiting.pop() {
        let parent = &nodes[above];
        for &index in &children[above] {
            let child = &nodes[index];
            let (late_ns, room_ns) = (
                child.start_ns.saturating_sub(parent.start_ns.saturating_add(skews[above])),
                parent.duration_ns - child.duration_ns,
            );
            skews[index] = match () {
                () if child.process == parent.process => skews[above],
                () if parent.is_messaging || child.is_messaging => late_ns.min(0).saturating_neg(),
                () if (0..=room_ns).contains(&late_ns) || room_ns < 0 && (0..parent.duration_ns).contains(&late_ns) => {
                    0
                }
                () => (room_ns.max(0) / 2).saturating_sub(late_ns),
            };
            waiting.push(index);
        }
    }
    skews
}

/// From a span's end backwards: the child that ended last held it up, and before that child's start, the next.
fn walk(nodes: &[Node], root: usize, mut children: Vec<Vec<usize>>, skews: &[i64]) -> Vec<i64> {
    let start = |index: usize| nodes[index].start_ns.saturating_add(skews[index]);
    let end = |index: usize| start(index).saturating_add(nodes[index].duration_ns);
    let (mut critical_ns, mut waiting) = (vec![0; nodes.len()], vec![(root, start(root), end(root))]);
    while let Some((above, from_ns, to_ns)) = waiting.pop() {
        let is_awaited = |&index: &usize| {
            let (child, is_remote) = (&nodes[index], nodes[index].process != nodes[above].process);
            let is_message = is_remote && (child.is_messaging || nodes[above].is_messaging);
            end(index).saturating_sub(end(above)) <= child.duration_ns / OVERRUN || is_remote && !is_message
        };
        let mut own = std::mem::take(&mut children[above]);
        own.retain(is_awaited);
        own.sort_by_key(|&index| (std::cmp::Reverse(end(index).min(to_ns)), start(index), nodes[index].id));
        let mut cursor_ns = to_ns;
        critical_ns[above] = to_ns - from_ns;
        for index in own {
            let (start_ns, end_ns) = (start(index).max(from_ns), end(index).min(to_ns));
            // One that ends just after the next began still came before it.
            if start_ns < end_ns.min(cursor_ns) && end_ns - cursor_ns <= (end_ns - start_ns) / OVERRUN {
                critical_ns[above] -= end_ns.min(cursor_ns) - start_ns;
                waiting.push((index, start_ns, end_ns.min(cursor_ns)));
                cursor_ns = start_ns;
            }
        }
    }
    critical_ns
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each is a parent, a process, a start and an end. IDs count from 1, and parent 0 is none.
    fn nodes(spans: &[(u64, i64, i64, i64)]) -> Vec<Node> {
        let node = |(id, &(parent, process, start_ns, end_ns)): (u64, &(u64, i64, i64, i64))| Node {
            id,
            parent: Some(parent).filter(|&parent| parent != 0),
            process,
            is_messaging: false,
            start_ns,
            duration_ns: end_ns - start_ns,
        };
        (1..).zip(spans).map(node).collect()
    }

    #[test]
    fn the_path_takes_the_slower_of_parallel_calls_and_skips_what_was_not_awaited() {
        let shape = find(&nodes(&[
            (0, 1, 0, 100),
            (1, 1, 5, 20),
            (1, 1, 30, 60),
            (1, 1, 31, 90),
            (4, 2, 40, 80),
            (1, 1, 95, 300),
        ]));
        assert_eq!(shape.critical_ns, [26, 15, 0, 19, 40, 0]);
    }

    #[test]
    fn a_skewed_process_is_moved_into_its_call_with_its_children() {
        let shape = find(&nodes(&[(0, 1, 0, 100), (1, 2, 5000, 5060), (2, 2, 5010, 5050)]));
        assert_eq!((shape.skew_ns, shape.critical_ns), (vec![0, -4980, -4980], vec![40, 20, 40]));
    }

    #[test]
    fn without_its_root_the_longest_orphan_stands_in() {
        let shape = find(&nodes(&[(9, 1, 0, 10), (9, 1, 10, 90), (2, 1, 20, 30)]));
        assert_eq!((shape.root, shape.orphans, shape.critical_ns), (1, 2, vec![0, 70, 10]));
    }

    #[test]
    fn depth_takes_no_stack() {
        let chain = Vec::from_iter((0..200_000).map(|depth| (depth as u64, 1, depth, 400_000 - depth)));
        assert!(find(&nodes(&chain)).critical_ns.iter().all(|&time| time == 2));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_spans_in_any_order_give_a_path_as_long_as_the_request(spans in prop::collection::vec((0..12u64, 0..3i64, 0..100i64, 0..100i64), 1..12)) {
            let mut nodes = nodes(&Vec::from_iter(spans.into_iter().map(|(parent, process, start, length)| (parent, process, start, start + length))));
            let mut shape = find(&nodes);
            prop_assert_eq!(shape.critical_ns.iter().sum::<i64>(), nodes[shape.root].duration_ns);
            prop_assert!(shape.critical_ns.iter().zip(&nodes).all(|(time, node)| (0..=node.duration_ns).contains(time)));
            nodes.reverse();
            shape.critical_ns.reverse();
            prop_assert_eq!(find(&nodes).critical_ns, shape.critical_ns);
        }
    }
}
