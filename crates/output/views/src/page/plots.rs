//! Figures over time, and addresses over time.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};
use stallscope_evidence::{Recording, Slice, Source};
use stallscope_verdict::study::Track;

use super::phrases::shown;
use crate::units::{bytes, percent};
use crate::wording::clues::{data_name, pattern_name};

const MOST_POINTS: usize = 400;
const MOST_PLOTS: usize = 48;
const MOST_LINES: usize = 16;

type PointsByLine = IndexMap<String, Vec<[f64; 2]>>;

#[derive(Serialize)]
pub struct Plot {
    title: String,
    unit: String,
    /// When each point ends, in seconds.
    times: Vec<f32>,
    /// Each with its name. A gap is null.
    lines: Vec<(String, Vec<Option<f32>>)>,
}

/// Gathers points in bounded memory: when there are too many, neighbours are averaged.
#[derive(Default)]
pub struct Plots {
    ends_ns: Vec<u64>,
    shortest_ns: u64,
    /// By title and unit, then by line. A point is its weighted sum, and its weight.
    plots: IndexMap<(String, String), PointsByLine>,
    latest_ns: f64,
    pub is_incomplete: bool,
}

impl Plots {
    /// Starts the interval that the next values are of.
    pub fn advance(&mut self, end_ns: u64) {
        if self.ends_ns.len() >= MOST_POINTS {
            self.ends_ns = self.ends_ns.chunks(2).map(|pair| pair[pair.len() - 1]).collect();
            for points in self.plots.values_mut().flat_map(IndexMap::values_mut) {
                *points = points
                    .chunks(2)
                    .map(|pair| [0, 1].map(|part| pair.iter().map(|point| point[part]).sum()))
                    .collect();
            }
            self.shortest_ns = end_ns / self.ends_ns.len() as u64;
        }
        let end_before = |back: usize| self.ends_ns.len().checked_sub(back).map_or(0, |index| self.ends_ns[index]);
        self.latest_ns = end_ns.saturating_sub(end_before(1)).max(1) as f64;
        if end_before(1) - end_before(2) < self.shortest_ns {
            self.ends_ns.pop();
        }
        self.ends_ns.push(end_ns.max(self.ends_ns.last().copied().unwrap_or(0)));
    }

    pub fn add(&mut self, title: &str, unit: &str, line: &str, value: f64) {
        let key = (shown(title), shown(unit));
        let has_room = self
            .plots
            .get(&key)
            .map_or(self.plots.len() < MOST_PLOTS, |it| it.len() < MOST_LINES || it.contains_key(line));
        self.is_incomplete |= !has_room;
        if has_room && value.is_finite() {
            let points = self.plots.entry(key).or_default().entry(line.into()).or_default();
            points.resize(self.ends_ns.len(), [0.0; 2]);
            points
                .last_mut()
                .into_iter()
                .for_each(|[sum, weight]| (*sum, *weight) = (*sum + value * self.latest_ns, *weight + self.latest_ns));
        }
    }

    pub fn finish(self) -> Vec<Plot> {
        let times = Vec::from_iter(self.ends_ns.iter().map(|&end_ns| (end_ns as f64 / 1e9) as f32));
        let mean = |[sum, weight]: &[f64; 2]| (*weight > 0.0).then(|| (sum / weight) as f32);
        let plots = self.plots.into_iter().map(|((title, unit), lines)| {
            let lines = lines.into_iter().map(|(name, points)| (shown(name), points.iter().map(mean).collect()));
            Plot { title, unit, times: times.clone(), lines: lines.collect() }
        });
        plots.collect()
    }
}

/// What the kernel counted for the threads. It counts late, so single ticks would show only that.
pub(super) fn of_run(recording: &Recording) -> Vec<Plot> {
    const TICKS_A_POINT: usize = 4;
    let (mut plots, mut start_ns) = (Plots::default(), 0);
    let is_live = !matches!(recording.run.source, Source::File(_));
    for ticks in recording.ticks.chunks(TICKS_A_POINT).filter(|_| is_live && recording.ticks.len() > 2 * TICKS_A_POINT)
    {
        let end_ns = ticks[ticks.len() - 1].end_ns;
        let length_us = (end_ns - std::mem::replace(&mut start_ns, end_ns)) as f64 / 1e3;
        let rate = |of: fn(&Slice) -> u64| {
            ticks.iter().flat_map(|it| &it.slices).map(|it| of(it) as f64).sum::<f64>() / length_us
        };
        plots.advance(end_ns);
        plots.add("Threads on a CPU", "", "running", rate(|slice| slice.running_us));
        plots.add("Threads on a CPU", "", "in the kernel", rate(|slice| slice.system_us));
        plots.add("Threads queueing for a CPU", "", "", rate(|slice| slice.queued_us));
        plots.add("Page faults", "/s", "", 1e6 * rate(|slice| slice.faults));
    }
    plots.finish()
}

/// Marks are `[seconds, height, thread]`. Heights run to 1000, with the holes between arrays closed.
pub(super) fn of_track(track: &Track, recording: &Recording, link: Option<String>) -> Value {
    let addresses = Vec::from_iter(std::collections::BTreeSet::from_iter(track.marks.iter().map(|mark| mark.address)));
    let mut gaps = Vec::from_iter(addresses.windows(2).map(|pair| pair[1] - pair[0]));
    let in_order = gaps.clone();
    gaps.sort_unstable();
    let widest = gaps.get(gaps.len() * 9 / 10).map_or(0, |gap| gap.saturating_mul(20)).max(4096);
    let climb = in_order.iter().scan(0.0, |height, &gap| {
        *height += gap.min(widest) as f64;
        Some(*height)
    });
    let heights = Vec::from_iter([0.0].into_iter().chain(climb));
    let extent = heights[heights.len() - 1];
    let marks = Vec::from_iter(track.marks.iter().map(|mark| {
        let height = heights[addresses.partition_point(|&other| other < mark.address)];
        let height = if extent > 0.0 { (1e3 * height / extent) as u32 } else { 500 };
        json!([(mark.time_ns / 100_000) as f64 / 1e4, height, mark.thread.index()])
    }));
    let threads = IndexMap::<_, _>::from_iter(track.marks.iter().map(|mark| {
        let thread = &recording.threads[mark.thread.index()];
        (mark.thread.index(), shown(format!("{} {}", thread.name, thread.tid)))
    }));
    let kind = if track.marks.iter().any(|mark| mark.writes) { "write" } else { "read" };
    let facts = [
        Some(format!("{kind} at {:x}", track.instruction.address)),
        Some(format!("{} of accesses", percent(track.share))),
        track.insight.pattern.map(pattern_name),
        track.insight.data.as_ref().map(data_name),
    ];
    json!({
        "title": shown(&track.location), "link": link, "facts": shown(Vec::from_iter(facts.into_iter().flatten()).join(" · ")),
        "extent": bytes(extent as u64), "threads": threads, "marks": marks,
    })
}
