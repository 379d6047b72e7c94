//! The series of one scrape.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

pub(crate) type Labels = Vec<(&'static str, String)>;

/// Each level has names of its own, so that a sum over one name counts nothing twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Cpu,
    Socket,
    Cgroup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Seconds,
    Events,
    Coverage,
    Metric,
    Missing,
}

#[derive(Debug, Default)]
pub(crate) struct Page(BTreeMap<(Level, Kind), BTreeMap<Labels, f64>>);

impl Page {
    /// To what the series has already.
    pub fn add(&mut self, level: Level, kind: Kind, labels: Labels, value: f64) {
        let sum = self.0.entry((level, kind)).or_default().entry(labels).or_default();
        *sum = if kind == Kind::Missing { 1.0 } else { *sum + value };
    }

    /// As OpenMetrics.
    pub fn text(self) -> String {
        let (mut registry, mut text) = (Registry::with_prefix("stallscope"), String::new());
        registry.register_collector(Box::new(self));
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes all");
        text
    }
}

/// The older format differs only in naming a counter by its series.
pub(crate) fn in_older_format(text: &str) -> String {
    let line = |line: &str| match line.starts_with('#') {
        true => line.replacen("_seconds ", "_seconds_total ", 1).replacen("_events ", "_events_total ", 1),
        false => line.into(),
    };
    text.split_inclusive('\n').map(line).collect()
}

impl Collector for Page {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        for (&(level, kind), series) in &self.0 {
            let (name, help) = match kind {
                Kind::Seconds => ("seconds", "CPU time by mode, from /proc/stat."),
                Kind::Events => ("events", "Events since counting began, with clocks in seconds."),
                Kind::Coverage => ("event_coverage", "The share of the last interval in which an event had a counter."),
                Kind::Metric => ("metric", "Metrics of the last interval, with shares from 0 to 1."),
                Kind::Missing => ("missing", "An event or metric that has no value, with the reason."),
            };
            let name = format!("{}_{name}", ["cpu", "socket", "cgroup"][level as usize]);
            let is_counter = matches!(kind, Kind::Seconds | Kind::Events);
            let mut family = out.encode_descriptor(
                &name,
                help,
                None,
                if is_counter { MetricType::Counter } else { MetricType::Gauge },
            )?;
            for (labels, &value) in series {
                let one = family.encode_family(labels)?;
                if is_counter { ConstCounter::new(value).encode(one) } else { ConstGauge::new(value).encode(one) }?;
            }
        }
        Ok(())
    }
}
