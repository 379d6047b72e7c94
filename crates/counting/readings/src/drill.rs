//! Follows a top-down tree to the bottleneck, from one measurement or from one for each level.

use stallscope_catalog::MetricInfo;
use stallscope_formulas::{Metric, Node, Tree};

use crate::{MetricRow, Table, metric_rows};

/// The lowest of Intel's thresholds for a loss at the first level.
const LEAST_PERCENT: f64 = 15.0;

pub struct Drill {
    pub tree: Tree,
    /// The deepest level that is wanted.
    pub depth: u8,
    asked: Vec<bool>,
    measured: Vec<(Metric, MetricRow)>,
}

impl Drill {
    pub fn new(tree: Tree, depth: u8) -> Self {
        Self { asked: vec![false; tree.nodes.len()], tree, depth, measured: Vec::new() }
    }

    /// The nodes to measure next: all that are left, or `by_level` those just below the ones that cross their thresholds.
    pub fn next_nodes(&mut self, by_level: bool) -> Vec<&Node> {
        let due = self.due(by_level);
        due.iter().for_each(|&index| self.asked[index] = true);
        due.into_iter().map(|index| &self.tree.nodes[index]).collect()
    }

    /// Whether a followed branch has nodes that were wanted and never measured.
    pub fn is_unfinished(&self) -> bool {
        !self.due(true).is_empty()
    }

    fn due(&self, by_level: bool) -> Vec<usize> {
        let is_due = |&index: &usize| {
            let Node { level, parent, .. } = self.tree.nodes[index];
            level <= self.depth
                && !self.asked[index]
                && (!by_level || parent.is_none_or(|parent| self.is_followed(parent)))
        };
        (0..self.asked.len()).filter(is_due).collect()
    }

    /// A metric that was measured before keeps its value, so that no earlier choice changes.
    pub fn add(&mut self, metrics: &[Metric], table: &Table) {
        self.measured.extend(metric_rows(metrics, table).into_iter().map(|row| (metrics[row.metric].clone(), row)));
    }

    fn find(&self, beside: &MetricInfo, name: &str) -> Option<&(Metric, MetricRow)> {
        self.measured
            .iter()
            .find(|(metric, _)| metric.info.pmu == beside.pmu && metric.info.name.eq_ignore_ascii_case(name))
    }

    /// None for a node that was not measured.
    pub fn reading(&self, node: usize) -> Option<&(Metric, MetricRow)> {
        let info = &self.tree.nodes[node].info;
        self.find(info, &info.name).filter(|_| self.asked[node])
    }

    fn value(&self, node: usize) -> Option<f64> {
        self.reading(node)?.1.trusted().ok()
    }

    fn siblings(&self, node: usize) -> impl Iterator<Item = usize> {
        let (nodes, own) = (&self.tree.nodes, &self.tree.nodes[node]);
        (0..nodes.len())
            .filter(move |&other| (nodes[other].parent, &nodes[other].info.pmu) == (own.parent, &own.info.pmu))
    }

    /// Where a vendor gives no thresholds, the largest part counts as crossing, unless it is useful work or small.
    fn crosses(&self, node: usize) -> bool {
        let Some(((metric, _), value)) = self.reading(node).zip(self.value(node)) else { return false };
        match metric.info.suspect.is_empty() {
            true => {
                let is_loss = |&node: &usize| !self.tree.nodes[node].info.name.eq_ignore_ascii_case("retiring");
                let least = if self.tree.nodes[node].level == 1 { LEAST_PERCENT } else { 0.0 };
                let mut losses = self.siblings(node).filter(is_loss).filter_map(|other| self.value(other));
                is_loss(&node) && metric.info.in_unit(value) > least && losses.all(|other| other <= value)
            }
            false => metric.is_suspect(|name| self.find(&metric.info, name)?.1.value.clone().ok()),
        }
    }

    /// Whether it crosses its threshold, and so do all above it.
    pub fn is_followed(&self, node: usize) -> bool {
        self.tree.path_from(node).all(|node| self.crosses(node))
    }

    /// Whether the way that takes the largest crossing node at each level ends here. Each type of core has its own.
    pub fn is_bottleneck(&self, node: usize) -> bool {
        let is_largest = |node: usize| {
            let followed = self.siblings(node).filter(|&other| self.is_followed(other));
            followed.max_by(|&a, &b| self.value(a).unwrap_or(0.0).total_cmp(&self.value(b).unwrap_or(0.0)))
                == Some(node)
        };
        let mut children = (0..self.asked.len()).filter(|&other| self.tree.nodes[other].parent == Some(node));
        self.tree.path_from(node).all(is_largest) && !children.any(|child| self.is_followed(child))
    }

    /// The nodes that matter: those of the first level, and those just below a followed one.
    pub fn considered(&self) -> impl Iterator<Item = usize> {
        let is_reached = |node: usize| self.tree.nodes[node].parent.is_none_or(|parent| self.is_followed(parent));
        (0..self.asked.len()).filter(move |&node| self.reading(node).is_some() && is_reached(node))
    }
}
