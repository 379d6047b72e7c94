//! One vendor's entries for one kind of CPU.
//!
//! Each entry is a line of its kind, its key and its JSON. Lines are sorted, so that a name is found without
//! parsing the others.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{CpuId, EventInfo, Layer, MetricInfo, Part, key};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Heading {
    pub layer: Layer,
    pub name: String,
    pub version: String,
    /// Patterns of the CPUs that it is for, and of those that other tables claim first.
    pub cpus: String,
    pub except: Vec<String>,
    /// The first revision of an Arm core that it is for.
    pub revision: u32,
    pub events: usize,
    pub metrics: usize,
}

#[derive(Default)]
pub struct Contents {
    pub events: Vec<EventInfo>,
    pub metrics: Vec<MetricInfo>,
    pub parts: Vec<Part>,
}

#[derive(Clone)]
pub struct Table {
    pub heading: Heading,
    pub(crate) lines: String,
}

impl Heading {
    pub fn covers(&self, cpu: &CpuId) -> bool {
        cpu.matches(&self.cpus) && !self.except.iter().any(|pattern| cpu.matches(pattern))
    }
}

fn line(kind: char, name: &str, entry: &impl Serialize) -> String {
    let json = serde_json::to_string(entry).expect("an entry has only text for keys");
    format!("\n{kind} {}\t{json}", key(name).replace(char::is_control, ""))
}

impl Table {
    pub fn new(heading: Heading, Contents { events, metrics, parts }: &Contents) -> Self {
        let lines = events.iter().map(|event| line('e', &event.name, event));
        let lines = lines.chain(metrics.iter().map(|metric| line('m', &metric.name, metric)));
        let mut lines = Vec::from_iter(lines.chain(parts.iter().map(|part| line('p', "", part))));
        lines.sort_by(|a, b| a.split('\t').next().cmp(&b.split('\t').next()));
        Self { heading: Heading { events: events.len(), metrics: metrics.len(), ..heading }, lines: lines.concat() }
    }

    /// Those whose key starts so. A tab ends a key.
    pub(crate) fn events(&self, start: &str) -> serde_json::Result<Vec<EventInfo>> {
        self.entries('e', start).map(|event| Ok(EventInfo { layer: self.heading.layer, ..event? })).collect()
    }

    pub(crate) fn metrics(&self, start: &str) -> serde_json::Result<Vec<MetricInfo>> {
        self.entries('m', start).map(|metric| Ok(MetricInfo { layer: self.heading.layer, ..metric? })).collect()
    }

    pub(crate) fn parts(&self) -> serde_json::Result<Vec<Part>> {
        self.entries('p', "").collect()
    }

    fn entries<T: DeserializeOwned>(&self, kind: char, start: &str) -> impl Iterator<Item = serde_json::Result<T>> {
        let (start, bytes) = (format!("{kind} {start}"), self.lines.as_bytes());
        let line_around =
            |at: usize| bytes[..=at].iter().rposition(|byte| *byte == b'\n').map_or(0, |newline| newline + 1);
        let (mut low, mut high) = (0, bytes.len());
        while low < high {
            let middle = low.midpoint(high);
            if bytes[line_around(middle)..] < *start.as_bytes() { low = middle + 1 } else { high = middle }
        }
        let first = if low < bytes.len() { line_around(low) } else { low };
        let lines = self.lines[first..].split('\n').take_while(move |line| line.starts_with(&start));
        lines.map(|line| serde_json::from_str(line.split_once('\t').map_or(line, |(_, json)| json)))
    }
}
