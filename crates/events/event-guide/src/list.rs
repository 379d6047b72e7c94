//! Searches the events and metrics.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use stallscope_catalog::{ANY_CORE, EventInfo, Layer, MetricInfo, key};
use stallscope_formulas::{Formula, Machine, resolve_on};
use stallscope_pmu::Host;

use crate::{Error, Guide};

#[derive(Clone, Debug, Serialize)]
pub struct Listed {
    pub name: String,
    /// `event` or `metric`.
    pub kind: &'static str,
    pub pmu: String,
    /// A metric's groups.
    pub topics: Vec<String>,
    pub source: Layer,
    pub description: String,
    /// Whether it opens for this user on this machine. Unknown for another CPU.
    pub works: Option<bool>,
    pub reason: Option<String>,
}

impl Listed {
    fn event(event: &EventInfo) -> Self {
        let topic = if event.topic.is_empty() { "other".into() } else { event.topic.clone() };
        let EventInfo { name, pmu, about: description, layer: source, .. } = event.clone();
        Self { name, kind: "event", pmu, topics: vec![topic], source, description, works: None, reason: None }
    }

    fn metric(metric: &MetricInfo) -> Self {
        let MetricInfo { name, pmu, groups: topics, about: description, layer: source, .. } = metric.clone();
        Self { name, kind: "metric", pmu, topics, source, description, works: None, reason: None }
    }

    /// perf's words for kinds of events mean what they mean there.
    fn is_of_kind(&self, word: &str) -> Option<bool> {
        let is_software = self.pmu == "software";
        Some(match word {
            "hw" | "hardware" => self.source == Layer::Kernel && !is_software,
            "sw" | "software" => is_software,
            "pmu" => self.kind == "event" && self.source != Layer::Kernel,
            "tracepoint" | "tracepoints" => self.pmu == "tracepoint",
            "metric" | "metrics" | "metricgroup" => self.kind == "metric",
            _ => return None,
        })
    }

    fn is_of_topic(&self, word: &str) -> bool {
        self.topics.iter().any(|topic| topic.to_lowercase().split(' ').any(|known| known == word))
    }

    /// A topic's name means the topic, and not every description that has the word.
    fn matches(&self, word: &str, is_topic: bool) -> bool {
        let has = |text: &str| {
            word.split('*').all(|piece| key(text).replace('-', "_").contains(&key(piece).replace('-', "_")))
        };
        self.is_of_kind(word).unwrap_or_else(|| {
            self.is_of_topic(word) || has(&self.name) || self.pmu == word || !is_topic && has(&self.description)
        })
    }
}

impl Guide<'_> {
    /// What matches all the words. A name that several layers have is listed from the first.
    pub fn list(&self, words: &[String]) -> Result<Vec<Listed>, Error> {
        let words = Vec::from_iter(words.iter().flat_map(|words| words.split_whitespace()).map(str::to_lowercase));
        let (named, metrics) = (self.catalog.events()?, self.catalog.metrics()?);
        let events = [self.catalog.generic_events(), &named, &self.of_sysfs(&words)].concat();
        let metrics = metrics.iter().filter(|metric| metric.layer != Layer::BuiltIn || !metric.groups.is_empty());
        let all = Vec::from_iter(
            events
                .iter()
                .map(|event| (Listed::event(event), None))
                .chain(metrics.map(|metric| (Listed::metric(metric), Some(metric)))),
        );
        let words =
            Vec::from_iter(words.iter().map(|word| (word, all.iter().any(|(listed, _)| listed.is_of_topic(word)))));

        let (mut seen, mut tried) = (HashSet::new(), HashMap::new());
        let mut found = Vec::new();
        for (mut listed, metric) in all {
            if words.iter().all(|(word, is_topic)| listed.matches(word, *is_topic))
                && seen.insert((listed.kind, key(&listed.name)))
            {
                if let Some(host) = self.host {
                    listed.reason = match metric {
                        Some(metric) => obstacle_of_metric(host, metric),
                        // There are thousands, and those of one PMU stand or fall together.
                        None if listed.source > Layer::BuiltIn || listed.pmu == "tracepoint" => tried
                            .entry(listed.pmu.clone())
                            .or_insert_with(|| obstacle(host, ANY_CORE, &listed.name))
                            .clone(),
                        None => obstacle(host, ANY_CORE, &listed.name),
                    };
                    listed.works = Some(listed.reason.is_none());
                }
                found.push(listed);
            }
        }
        Ok(found)
    }

    /// Tracepoints are thousands, so they are listed only on request.
    fn of_sysfs(&self, words: &[String]) -> Vec<EventInfo> {
        let Some(host) = self.host else { return Vec::new() };
        let listed = |pmu: &str, name: String, about| EventInfo {
            name,
            pmu: pmu.into(),
            topic: pmu.into(),
            about,
            layer: Layer::Sysfs,
            ..Default::default()
        };
        let mut pmus = Vec::from_iter(&host.pmus);
        pmus.dedup_by_key(|pmu| pmu.family());
        let aliases = pmus.into_iter().flat_map(|pmu| {
            pmu.alias_names().into_iter().map(move |alias| {
                let terms = pmu.alias(&alias).map(|alias| alias.terms).unwrap_or_default();
                listed(pmu.family(), if pmu.is_core { alias } else { format!("{}/{alias}/", pmu.family()) }, terms)
            })
        });
        let mut tracepoints = Vec::new();
        if words.iter().any(|word| word.starts_with("tracepoint") || word.contains(':')) {
            // A kernel without any has none to list.
            let _ = host.resolver().extend(&mut tracepoints, "*:*");
        }
        aliases.chain(tracepoints.into_iter().map(|event| listed("tracepoint", event.name, String::new()))).collect()
    }
}

pub(crate) fn obstacle(host: &Host, core: &str, name: &str) -> Option<String> {
    match resolve_on(&host.resolver(), core, name) {
        Ok(event) => host.quick_obstacle(&event).map(|reason| reason.brief()),
        Err(_) => Some("this kernel does not list it".into()),
    }
}

pub(crate) fn obstacle_of_metric(host: &Host, metric: &MetricInfo) -> Option<String> {
    let resolver = &host.resolver();
    match Formula::of(metric, resolver, &Machine { resolver, root: Some(&host.root), counts_whole_cpus: false }) {
        Ok(formula) => formula.inputs.iter().find_map(|name| obstacle(host, &metric.pmu, name)),
        Err(_) => Some("its formula cannot be worked out".into()),
    }
}
