//! Call stacks merged by function: from the top for a flame graph, or from one function outward.

use foldhash::HashMap;
use stallscope_evidence::profile::Tally;

use super::Hotspots;
use super::table::rounded;

const NEARLY_ALWAYS: f64 = 0.8;

/// The first node is the root, and a parent comes before its children.
pub struct Tree {
    pub nodes: Vec<Node>,
    known: HashMap<(usize, u32), usize>,
}

#[derive(Default)]
pub struct Node {
    /// An index into `Hotspots::functions`, which means nothing for the root.
    pub function: usize,
    pub share: f64,
    /// The largest first.
    pub children: Vec<usize>,
}

impl Hotspots<'_> {
    /// Every stack, from its outermost frame. The workers' part of a parallel region stands with the main thread's, if that
    /// nearly always comes by one way.
    pub fn flame(&self) -> Tree {
        let region_in = |stack: &[u32]| stack.iter().rposition(|&it| self.functions.all[it as usize].outlined);
        let mut ways = HashMap::<u32, HashMap<Vec<u32>, f64>>::default();
        let has_regions = self.functions.all.iter().any(|it| it.outlined);
        for (tally, share) in self.weighed().take_while(|_| has_regions) {
            let thread = &self.profile.tasks[tally.origin.task.index()].thread;
            let stack = Vec::from_iter(self.functions.stack(self.profile, tally.origin.call));
            if let Some(region) = region_in(&stack).filter(|_| thread.tid == thread.pid) {
                *ways.entry(stack[region]).or_default().entry(stack[region + 1..].to_vec()).or_default() += share;
            }
        }
        let homes = HashMap::from_iter(ways.into_iter().filter_map(|(region, ways)| {
            let all: f64 = ways.values().sum();
            Some((region, ways.into_iter().find(|(_, share)| *share > NEARLY_ALWAYS * all)?.0))
        }));
        self.tree(
            |_| true,
            |stack| {
                let home = region_in(stack).and_then(|region| Some((region, homes.get(&stack[region])?)));
                if let Some((region, callers)) = home.filter(|(_, callers)| callers.last() != stack.last()) {
                    stack.splice(region + 1.., callers.iter().copied());
                }
                stack.reverse();
                true
            },
        )
    }

    /// Every stack, from its innermost frame.
    pub fn inverted(&self) -> Tree {
        self.tree(|_| true, |_| true)
    }

    /// Who calls these functions, and who calls those. With `only_own`, for their own samples alone.
    pub fn callers(&self, functions: &[usize], only_own: bool) -> Tree {
        let is_it = |function: &u32| functions.contains(&(*function as usize));
        let is_wanted = |tally: &Tally| {
            !only_own || self.functions.stack(self.profile, tally.origin.call).take(1).any(|it| is_it(&it))
        };
        self.tree(is_wanted, |stack| {
            let found = stack.iter().position(is_it).map(|innermost| drop(stack.drain(..=innermost)));
            stack.retain(|function| !is_it(function));
            found.is_some()
        })
    }

    /// What these functions call, and what that calls.
    pub fn callees(&self, functions: &[usize]) -> Tree {
        self.tree(
            |_| true,
            |stack| {
                let innermost = stack.iter().position(|function| functions.contains(&(*function as usize)));
                stack.truncate(innermost.unwrap_or(0));
                stack.reverse();
                innermost.is_some()
            },
        )
    }

    /// `path` turns a stack, innermost first, into its way from the root, or says that it has none.
    fn tree(&self, is_wanted: impl Fn(&Tally) -> bool, path: impl Fn(&mut Vec<u32>) -> bool) -> Tree {
        let (mut tree, mut stack) = (Tree { nodes: vec![Node::default()], known: HashMap::default() }, Vec::new());
        for (tally, share) in self.weighed().filter(|(tally, _)| is_wanted(tally)) {
            stack.clear();
            stack.extend(self.functions.stack(self.profile, tally.origin.call));
            if path(&mut stack) {
                tree.add(&stack, share);
            }
        }
        let order =
            Vec::from_iter(tree.nodes.iter().map(|node| (rounded(node.share), &self.functions.all[node.function])));
        for (node, (share, _)) in tree.nodes.iter_mut().zip(&order) {
            let name = |child: &usize| {
                (&order[*child].1.name, order[*child].1.start, order[*child].1.module, order[*child].1.outlined)
            };
            node.children.sort_by(|a, b| order[*b].0.total_cmp(&order[*a].0).then_with(|| name(a).cmp(&name(b))));
            node.share = *share;
        }
        tree
    }

    /// The functions of a tally's stack, innermost first.
    pub fn stack(&self, tally: &Tally) -> impl Iterator<Item = usize> {
        self.functions.stack(self.profile, tally.origin.call).map(|function| function as usize)
    }
}

impl Tree {
    fn add(&mut self, path: &[u32], share: f64) {
        let mut at = 0;
        self.nodes[at].share += share;
        for &function in path {
            at = *self.known.entry((at, function)).or_insert_with(|| {
                let new = self.nodes.len();
                self.nodes[at].children.push(new);
                self.nodes.push(Node { function: function as usize, ..Node::default() });
                new
            });
            self.nodes[at].share += share;
        }
    }
}
