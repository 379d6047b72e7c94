//! A vendor's top-down metrics, each under the one that it divides.
//!
//! All tables say so as Linux's do: a metric is in the group `PARENT_group`.

use std::collections::BTreeSet;

use stallscope_catalog::{Catalog, Layer, MetricInfo, StoreError};
use stallscope_event_syntax::Resolver;

use crate::{Formula, Machine};

/// Intel's has six.
const MOST_LEVELS: u8 = 16;
const FIRST_LEVELS: [&str; 3] = ["TopdownL1", "PipelineL1", "Topdown_L1"];

#[derive(Default)]
pub struct Tree {
    /// Each is followed by all that are under it.
    pub nodes: Vec<Node>,
}

pub struct Node {
    pub info: MetricInfo,
    pub parent: Option<usize>,
    /// From 1.
    pub level: u8,
}

impl Tree {
    /// The largest that the installed tables have. It is empty without them.
    pub fn of(catalog: &Catalog) -> Result<Self, StoreError> {
        let all = catalog.metrics()?;
        let layers = BTreeSet::from_iter(all.iter().map(|metric| metric.layer));
        let vendors = layers.into_iter().rev().filter(|layer| ![Layer::BuiltIn, Layer::User].contains(layer));
        let trees =
            vendors.map(|layer| Self::among(&Vec::from_iter(all.iter().filter(|metric| metric.layer == layer))));
        Ok(trees.filter(|tree| tree.depth() > 1).max_by_key(|tree| tree.nodes.len()).unwrap_or_default())
    }

    fn among(metrics: &[&MetricInfo]) -> Self {
        let has_parent = |metric: &MetricInfo| metrics.iter().any(|other| is_under(metric, other));
        let is_root = |metric: &&&MetricInfo| {
            let is_first = metric.groups.iter().any(|group| FIRST_LEVELS.contains(&&**group));
            (is_first || metrics.iter().any(|other| is_under(other, metric))) && !has_parent(metric)
        };
        let mut roots = Vec::from_iter(metrics.iter().filter(is_root));
        roots.sort_by(|a, b| b.pmu.cmp(&a.pmu));
        let mut tree = Self::default();
        roots.into_iter().for_each(|root| tree.add(root, None, metrics));
        tree
    }

    fn add(&mut self, info: &MetricInfo, parent: Option<usize>, metrics: &[&MetricInfo]) {
        let (index, level) = (self.nodes.len(), parent.map_or(1, |parent| self.nodes[parent].level + 1));
        // A table may put a metric under two others, or under itself.
        if level <= MOST_LEVELS && self.nodes.iter().all(|known| known.info != *info) {
            self.nodes.push(Node { info: info.clone(), parent, level });
            metrics
                .iter()
                .filter(|other| is_under(other, info))
                .for_each(|child| self.add(child, Some(index), metrics));
        }
    }

    pub fn depth(&self) -> u8 {
        self.nodes.iter().map(|node| node.level).max().unwrap_or(0)
    }

    /// The node itself, and then those above it.
    pub fn path_from(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.nodes[node].parent)
    }
}

fn is_under(metric: &MetricInfo, parent: &MetricInfo) -> bool {
    metric.pmu == parent.pmu && metric.groups.iter().any(|group| group.strip_suffix("_group") == Some(&parent.name))
}

impl Node {
    /// The metrics on which its threshold rests.
    pub fn threshold_inputs(&self, resolver: &Resolver) -> Vec<MetricInfo> {
        let threshold =
            Formula::of_suspicion(&self.info, resolver, &Machine { resolver, root: None, counts_whole_cpus: false });
        let find = |name: String| resolver.catalog.metric_within(self.info.layer, &self.info.pmu, &name).ok()?;
        threshold.into_iter().flat_map(|formula| formula.inputs).filter_map(find).collect()
    }

    /// The first event that the vendor says to sample for it and that this CPU has, as `record -e` takes it.
    pub fn event_to_sample(&self, catalog: &Catalog) -> Option<String> {
        let list = self.info.about.split_once("Sample with: ")?.1.split(". ").next()?.trim_end_matches('.');
        list.split([';', ',']).find_map(|name| {
            // The tables' older names end in _PS where the event is precise.
            let name = name.trim().split(':').next()?;
            let found = [name, name.trim_end_matches("_PS")].into_iter().flat_map(|name| catalog.event(name)).flatten();
            let event = found.into_iter().find(|event| event.pmu == self.info.pmu)?;
            let precision = if event.is_precise { "P" } else { "" };
            Some(match event.pmu.starts_with("cpu_") {
                true => format!("{}/{}/{precision}", event.pmu, event.name),
                false => format!("{}:{precision}", event.name).trim_end_matches(':').into(),
            })
        })
    }
}
