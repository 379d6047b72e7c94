//! The flame graph's data.

use indexmap::IndexSet;
use serde_json::{Value, json};
use stallscope_hotspots::{Annotation, Hotspots, Tree};

use super::phrases::shown;
use crate::grid::file_name;

const MOST_NODES: usize = 30_000;

/// Nodes are `[depth, name, millionths]` in the order of a walk from the root, and names are
/// `[function, module, listing]`. The smallest nodes are left out.
pub(super) fn of(hotspots: &Hotspots, annotations: &[Annotation], thinning: usize) -> Value {
    let (mut functions, most) = (IndexSet::new(), MOST_NODES / thinning);
    let (nodes, inverted) =
        (walk(&hotspots.flame(), most, &mut functions), walk(&hotspots.inverted(), most / 3, &mut functions));
    let names = functions.into_iter().map(|index| {
        let function = &hotspots.functions()[index];
        let module = file_name(&hotspots.profile.modules[function.module.index()].path);
        json!([
            shown(function.label(hotspots.profile)),
            shown(module),
            annotations.iter().position(|it| it.function == index)
        ])
    });
    json!({ "names": Vec::from_iter(names), "nodes": nodes, "inverted": inverted, "hasStacks": hotspots.profile.has_stacks })
}

fn walk(tree: &Tree, most: usize, functions: &mut IndexSet<usize>) -> Vec<[usize; 3]> {
    let mut shares = Vec::from_iter(tree.nodes.iter().map(|node| node.share));
    shares.sort_by(|a, b| b.total_cmp(a));
    let too_small = shares.get(most).copied().unwrap_or(0.0);
    let (mut nodes, mut waiting) = (Vec::new(), vec![(0, 0)]);
    while let Some((node, depth)) = waiting.pop() {
        let node = &tree.nodes[node];
        nodes.extend(
            (depth > 0).then(|| [depth, functions.insert_full(node.function).0, (node.share * 1e6).round() as usize]),
        );
        let kept = node.children.iter().rev().filter(|&&child| tree.nodes[child].share > too_small);
        waiting.extend(kept.map(|&child| (child, depth + 1)));
    }
    nodes
}
