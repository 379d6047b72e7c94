//! Profiles for other tools: folded stacks, and pprof.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;
use stallscope_evidence::profile::Profile;
use stallscope_hotspots::Hotspots;

use crate::printable;

/// A line for each stack of the main event: the thread's name, the functions from the outermost, and its samples.
/// Blocked time is in microseconds instead, since each of its samples is a sum.
pub fn folded(hotspots: &Hotspots, out: &mut impl Write) -> io::Result<()> {
    let profile = hotspots.profile;
    let safe = |name: &str| printable(name).replace(';', ":");
    let labels = Vec::from_iter(hotspots.functions().iter().map(|function| safe(&function.label(profile))));
    let mut stacks = HashMap::<_, u64>::new();
    for tally in profile.tallies.iter().filter(|tally| hotspots.main_events().contains(&tally.origin.event.into())) {
        let thread = &profile.tasks[tally.origin.task.index()].thread.name;
        let is_blocked = profile.events[usize::from(tally.origin.event)].name == stallscope_evidence::OFF_CPU_EVENT;
        let amount = if is_blocked { tally.period.div_ceil(1000) } else { tally.samples };
        let sum = stacks.entry((thread, Vec::from_iter(hotspots.stack(tally)))).or_default();
        *sum = sum.saturating_add(amount);
    }
    let mut lines = BTreeMap::<String, u64>::new();
    for ((thread, stack), samples) in stacks {
        let line = stack.iter().rev().fold(safe(thread).replace(' ', "_"), |line, &it| line + ";" + &labels[it]);
        lines.entry(line).and_modify(|sum| *sum = sum.saturating_add(samples)).or_insert(samples);
    }
    lines.iter().try_for_each(|(line, samples)| writeln!(out, "{line} {samples}"))
}

/// The fields of pprof's `profile.proto` that we fill. Text is an index into `strings`, and IDs start at 1.
#[derive(Message)]
struct Pprof {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "10")]
    duration_ns: u64,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "5")]
    path: u64,
    #[prost(uint64, tag = "6")]
    build_id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// Its values are the number of samples, and then the count of each event. `hotspots` must show inlined functions.
pub fn pprof(hotspots: &Hotspots, out: impl Write) -> io::Result<()> {
    let profile: &Profile = hotspots.profile;
    let mut strings = IndexSet::from([String::new()]);
    let mut text = |text: &str| strings.insert_full(text.into()).0 as u64;
    let events = IndexSet::<usize>::from_iter(hotspots.main_events().iter().copied().chain({
        std::collections::BTreeSet::from_iter(profile.tallies.iter().map(|tally| tally.origin.event.into()))
    }));
    let types = events
        .iter()
        .map(|&event| &profile.events[event])
        .map(|it| (&*it.name, if it.is_clock { "nanoseconds" } else { "count" }));
    let types = [("samples", "count")].into_iter().chain(types);
    let sample_types = Vec::from_iter(types.map(|(name, unit)| ValueType { name: text(name), unit: text(unit) }));

    let mut tallies = Vec::from_iter(&profile.tallies);
    tallies.sort_by_key(|tally| std::cmp::Reverse(tally.period));
    let samples = Vec::from_iter(tallies.into_iter().map(|tally| {
        let (event, thread) = (usize::from(tally.origin.event), &profile.tasks[tally.origin.task.index()].thread);
        let counts = events.iter().map(|&other| if other == event { tally.period } else { 0 });
        let labels =
            [("thread", thread.name.clone()), ("pid", thread.pid.to_string()), ("tid", thread.tid.to_string())];
        Sample {
            locations: profile.stack(tally.origin.call).map(|spot| spot.index() as u64 + 1).collect(),
            values: [if profile.events[event].is_read { 0 } else { tally.samples }].into_iter().chain(counts).collect(),
            labels: labels.iter().map(|(key, value)| Label { key: text(key), text: text(value) }).collect(),
        }
    }));

    // pprof takes the first mapping for the program.
    let mut modules = IndexSet::<_>::from_iter(profile.spots.iter().map(|spot| spot.frame.module));
    modules.sort_by_key(|id| (!profile.modules[id.index()].path.starts_with('/'), *id));
    let mut functions = IndexSet::new();
    let locations = Vec::from_iter((1..).zip(&profile.spots).map(|(id, spot)| {
        let lines = hotspots.functions_at(id as usize - 1).enumerate().map(|(depth, function)| {
            let (name, source) = (text(&hotspots.functions()[function].label(profile)), spot.source.get(depth));
            let file = text(source.and_then(|source| source.file.as_deref()).unwrap_or_default());
            Line {
                function: functions.insert_full((name, file)).0 as u64 + 1,
                line: source.and_then(|it| it.line).unwrap_or(0).into(),
            }
        });
        let mapping = modules.get_index_of(&spot.frame.module).map_or(0, |index| index as u64 + 1);
        Location { id, mapping, address: spot.frame.address, lines: lines.collect() }
    }));
    let mappings = Vec::from_iter((1..).zip(modules).map(|(id, module)| {
        let module = &profile.modules[module.index()];
        let build_id = String::from_iter(module.build_id.iter().map(|byte| format!("{byte:02x}")));
        Mapping { id, path: text(&module.path), build_id: text(&build_id), has_functions: true }
    }));
    let message = Pprof {
        default_sample_type: sample_types.get(1).map_or(0, |main| main.name),
        duration_ns: profile.span_ns.end - profile.span_ns.start,
        functions: (1..).zip(functions).map(|(id, (name, file))| Function { id, name, file }).collect(),
        strings: Vec::from_iter(strings),
        sample_types,
        samples,
        mappings,
        locations,
    };
    let mut packer = GzEncoder::new(out, Compression::fast());
    packer.write_all(&message.encode_to_vec())?;
    packer.finish().map(drop)
}
