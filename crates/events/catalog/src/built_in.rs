//! The tables of the `data` folder. Each is parsed when it is first needed.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

use crate::data_file::parse;
use crate::{EventInfo, Layer, MetricInfo, Model, Part, PartKind, key};

type File = LazyLock<IndexMap<String, Entry>>;

static GENERIC: File = LazyLock::new(|| parse(include_str!("../data/generic.toml")));
static METRICS: File = LazyLock::new(|| parse(include_str!("../data/metrics.toml")));
static EVENTS: [(&str, File); 3] = [
    ("intel", LazyLock::new(|| parse(include_str!("../data/intel.toml")))),
    ("amd", LazyLock::new(|| parse(include_str!("../data/amd.toml")))),
    ("arm", LazyLock::new(|| parse(include_str!("../data/arm.toml")))),
];
static OFFCORE: LazyLock<IndexMap<PartKind, IndexMap<String, ByTag>>> =
    LazyLock::new(|| parse(include_str!("../data/offcore.toml")));
static PMUS: LazyLock<BTreeMap<String, ByTag>> = LazyLock::new(|| parse(include_str!("../data/pmus.toml")));

#[derive(Default, Deserialize)]
struct ByTag(BTreeMap<String, String>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    on: ByTag,
    about: String,
    caveat: String,
    gone: String,
    closest: String,
    also: String,
    // Of events.
    topic: String,
    pmu: Option<String>,
    precise: String,
    listed: bool,
    rare: bool,
    libpfm: Option<String>,
    // Of metrics.
    groups: String,
    unit: String,
    suspect: String,
    instead: Option<String>,
    estimate: String,
}

/// An event or metric as other CPUs have it.
#[derive(Debug)]
pub struct Elsewhere {
    pub name: &'static str,
    pub about: &'static str,
    /// Other tools' names for it.
    pub also: Vec<&'static str>,
    /// Why later CPUs lack it, if that is known.
    pub gone: &'static str,
    pub closest: Vec<&'static str>,
    pub instead: Option<&'static str>,
    pub models: Vec<&'static str>,
    pub is_event: bool,
    pub is_share: bool,
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

fn share_a_tag(some: &str, others: &str) -> bool {
    some.split_whitespace().any(|tag| others.split(' ').any(|own| own == tag))
}

impl ByTag {
    fn get(&self, tags: &str) -> Option<&str> {
        let of_tag = |tag| self.0.iter().find(|(keys, _)| keys.split(' ').any(|key| key == tag));
        let (_, value) = tags.split_whitespace().chain(["all"]).find_map(of_tag)?;
        Some(&**value).filter(|value| !value.is_empty())
    }
}

pub(crate) fn generic_events(model: &Model) -> Vec<EventInfo> {
    events_of(&GENERIC, model, Layer::Kernel)
}

pub(crate) fn events(model: &Model) -> Vec<EventInfo> {
    let own = EVENTS.iter().filter(|(vendor, _)| model.cores.values().any(|tags| tags.ends_with(vendor)));
    own.flat_map(|(_, file)| events_of(file, model, Layer::BuiltIn)).collect()
}

fn events_of(file: &File, model: &Model, layer: Layer) -> Vec<EventInfo> {
    let on_each_core = |(name, entry): (&String, &Entry)| {
        let found = model.tagged_cores().filter_map(|(core, tags)| {
            Some(EventInfo {
                terms: entry.on.get(tags)?.into(),
                name: name.clone(),
                pmu: entry.pmu.as_deref().unwrap_or(core).into(),
                topic: entry.topic.clone(),
                about: entry.about.clone(),
                caveat: entry.caveat.clone(),
                is_precise: share_a_tag(&entry.precise, tags),
                needs_listing: entry.listed,
                always_counts: !(entry.rare || entry.listed || entry.pmu.is_some() || entry.topic == "floating point"),
                libpfm_terms: entry.libpfm.clone(),
                libpfm_names: words(&entry.also),
                layer,
                ..EventInfo::default()
            })
        });
        Vec::from_iter(found.take(if entry.pmu.is_some() { 1 } else { usize::MAX }))
    };
    file.iter().flat_map(on_each_core).collect()
}

pub(crate) fn metrics(model: &Model) -> Vec<MetricInfo> {
    let on_core = |(name, entry): (&String, &Entry), (core, tags): (&str, &str)| {
        Some(MetricInfo {
            expression: words(entry.on.get(tags)?).join(" "),
            name: name.clone(),
            pmu: core.into(),
            groups: words(&entry.groups),
            scale: (entry.unit == "%").then_some(100.0),
            unit: entry.unit.clone(),
            about: entry.about.clone(),
            caveat: entry.caveat.clone(),
            suspect: entry.suspect.clone(),
            also: words(&entry.also),
            instead: entry.instead.clone(),
            is_estimate: share_a_tag(&entry.estimate, tags),
            layer: Layer::BuiltIn,
            origin: String::new(),
        })
    };
    model.tagged_cores().flat_map(|core| METRICS.iter().filter_map(move |entry| on_core(entry, core))).collect()
}

pub(crate) fn offcore_parts(tags: &str) -> Vec<Part> {
    let all = OFFCORE.iter().flat_map(|(kind, parts)| parts.iter().map(|(names, bits)| (*kind, names, bits.get(tags))));
    let parts = all.filter_map(|(kind, names, bits)| {
        Some(Part { names: words(names), kind, bits: u64::from_str_radix(bits?.strip_prefix("0x")?, 16).ok()? })
    });
    parts.collect()
}

/// Each term's layout. Later PMUs override earlier ones.
pub(crate) fn fields(pmus: [&str; 2], tags: &str) -> BTreeMap<String, String> {
    let fields = pmus.into_iter().filter_map(|pmu| PMUS.get(pmu)?.get(tags)).flat_map(str::split_whitespace);
    fields.filter_map(|field| field.split_once('=')).map(|(name, layout)| (name.into(), layout.into())).collect()
}

pub fn elsewhere(typed: &str) -> Option<Elsewhere> {
    let (wanted, files) = (key(typed), [&GENERIC, &METRICS].into_iter().chain(EVENTS.iter().map(|(_, file)| file)));
    let is_meant = |(name, entry): &(&String, &Entry)| {
        entry.also.split_whitespace().chain([name.as_str()]).any(|name| key(name) == wanted)
    };
    let (name, entry) = files.flat_map(|file| file.iter()).find(is_meant)?;
    let has_it = |model: &&Model| model.cores.values().any(|tags| entry.on.get(tags).is_some());
    let models = Model::all().map(|(model, _)| model).filter(has_it).map(|model| &*model.name).collect();
    let closest = entry.closest.split_whitespace().chain(entry.instead.as_deref()).collect();
    Some(Elsewhere {
        name,
        about: &entry.about,
        also: entry.also.split_whitespace().collect(),
        gone: &entry.gone,
        closest,
        instead: entry.instead.as_deref(),
        models,
        is_event: !entry.topic.is_empty(),
        is_share: entry.unit == "%",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tag_and_substitute_exists() {
        let tags = Model::all().flat_map(|(model, _)| model.cores.values()).flat_map(|tags| tags.split(' '));
        let tags = Vec::from_iter(tags.chain(["all", "listed"]));
        let files = [&GENERIC, &METRICS].into_iter().chain(EVENTS.iter().map(|(_, file)| file));
        let entries = Vec::from_iter(files.flat_map(|file| file.values()));
        let others = OFFCORE.values().flat_map(IndexMap::values).chain(PMUS.values());
        for keys in entries.iter().map(|entry| &entry.on).chain(others).flat_map(|by_tag| by_tag.0.keys()) {
            assert!(keys.split(' ').all(|key| tags.contains(&key)), "{keys}");
        }
        for name in entries.iter().flat_map(|entry| entry.closest.split_whitespace().chain(entry.instead.as_deref())) {
            assert!(elsewhere(name).is_some(), "{name}");
        }
    }
}
