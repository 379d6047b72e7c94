//! One vendor's entries for one kind of CPU.
//!
//! Each entry is a line of its kind, its key and its JSON. Lines are sorted, so that a name is found without
//! parsing the others.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{CpuId, EventInfo, Layer, MetricInfo, Part, corrections, key};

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

pub(crate) trait Entry: Serialize + DeserializeOwned {
    const KIND: char;

    fn in_layer(self, layer: Layer) -> Self;

    fn line_start(key_start: &str) -> String {
        format!("{} {key_start}", Self::KIND)
    }
}

impl Entry for EventInfo {
    const KIND: char = 'e';

    fn in_layer(self, layer: Layer) -> Self {
        corrections::of_event(Self { layer, ..self })
    }
}

impl Entry for MetricInfo {
    const KIND: char = 'm';

    fn in_layer(self, layer: Layer) -> Self {
        corrections::of_metric(Self { layer, ..self })
    }
}

impl Entry for Part {
    const KIND: char = 'p';

    fn in_layer(self, _: Layer) -> Self {
        self
    }
}

fn line<T: Entry>(name: &str, entry: &T) -> String {
    let json = serde_json::to_string(entry).expect("an entry has only text for keys");
    format!("\n{}\t{json}", T::line_start(&key(name).replace(char::is_control, "")))
}

impl Table {
    pub fn new(heading: Heading, Contents { events, metrics, parts }: &Contents) -> Self {
        let lines = events.iter().map(|event| line(&event.name, event));
        let lines = lines.chain(metrics.iter().map(|metric| line(&metric.name, metric)));
        let mut lines = Vec::from_iter(lines.chain(parts.iter().map(|part| line("", part))));
        lines.sort_by(|a, b| a.split('\t').next().cmp(&b.split('\t').next()));
        Self { heading: Heading { events: events.len(), metrics: metrics.len(), ..heading }, lines: lines.concat() }
    }

    /// Those whose key starts so. A tab ends a key.
    pub(crate) fn entries<T: Entry>(&self, start: &str) -> serde_json::Result<Vec<T>> {
        let (start, bytes) = (T::line_start(start), self.lines.as_bytes());
        let line_around =
            |at: usize| bytes[..=at].iter().rposition(|byte| *byte == b'\n').map_or(0, |newline| newline + 1);
        let (mut low, mut high) = (0, bytes.len());
        while low < high {
            let middle = low.midpoint(high);
            if bytes[line_around(middle)..] < *start.as_bytes() { low = middle + 1 } else { high = middle }
        }
        let first = if low < bytes.len() { line_around(low) } else { low };
        let lines = self.lines[first..].split('\n').take_while(move |line| line.starts_with(&start));
        let entries = lines.map(|line| serde_json::from_str::<T>(line.split_once('\t').map_or(line, |(_, json)| json)));
        entries.map(|entry| Ok(entry?.in_layer(self.heading.layer))).collect()
    }
}
