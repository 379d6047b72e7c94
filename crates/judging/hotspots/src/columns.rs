//! Events and their ratios, as columns beside the main event's share.

use serde::Serialize;
use stallscope_event_syntax::{RatioKind, RatioRule};
use stallscope_evidence::profile::{Profile, SampledEvent, Tally};
use stallscope_formulas::Formula;

/// A ratio of fewer samples is mostly chance.
const FEWEST_SAMPLES: u64 = 20;
/// Sampling error can take a share this far out of its range.
const TOLERANCE: f64 = 0.1;

#[derive(Clone, Debug, Serialize)]
pub struct Column {
    pub name: String,
    pub measure: Measure,
    /// For the whole profile: an event's estimated count, or the ratio.
    pub overall: Option<f64>,
    #[serde(skip)]
    rule: Rule,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    /// Values are shares of the event's whole count.
    Event,
    Share,
    Number,
}

#[derive(Clone, Debug)]
enum Rule {
    Event(usize),
    Quotient([usize; 2]),
    Metric { formula: Formula, events: Vec<usize>, scale: f64 },
}

#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    samples: u64,
    count: f64,
}

pub(super) struct Columns {
    pub all: Vec<Column>,
    pub main: Vec<usize>,
    pub main_total: f64,
    /// For each event, what makes up for the time in which it had no counter.
    scales: Vec<f64>,
    totals: Vec<Amount>,
}

impl Columns {
    pub fn of(profile: &Profile) -> Self {
        let events = &profile.events;
        let scales = events.iter().map(|event| event.coverage.filter(|&share| share > 0.0).map_or(1.0, f64::recip));
        let mut columns =
            Self { all: Vec::new(), main: Vec::new(), main_total: 0.0, scales: scales.collect(), totals: Vec::new() };
        let mut totals = vec![Amount::default(); events.len()];
        profile.tallies.iter().for_each(|tally| columns.add(&mut totals, tally));
        let sampled = Vec::from_iter((0..events.len()).filter(|&event| totals[event].samples > 0));
        let first = sampled.iter().find(|&&event| events[event].is_time).or(sampled.first()).copied();
        columns.main = sampled
            .iter()
            .copied()
            .filter(|&event| first.is_some_and(|first| is_part_of(events, first, event)))
            .collect();
        columns.main_total = columns.main.iter().map(|&event| totals[event].count).sum();
        columns.totals = totals;

        let is_shown = |event: &&usize| columns.main != [**event];
        let own = sampled
            .iter()
            .filter(is_shown)
            .map(|&event| (events[event].name.clone(), Measure::Event, Rule::Event(event)));
        let metrics = Vec::from_iter(profile.metrics.iter().filter_map(|metric| {
            let formula =
                Formula::decode(&metric.formula).filter(|formula| formula.inputs.len() == metric.events.len())?;
            let (measure, scale) = if metric.unit.starts_with('%') {
                (Measure::Share, metric.scale / 100.0)
            } else {
                (Measure::Number, metric.scale)
            };
            Some((metric.name.clone(), measure, Rule::Metric { formula, events: metric.events.clone(), scale }))
        }));
        let ratios = sampled.iter().filter(|_| metrics.is_empty()).filter_map(|&event| ratio(events, &sampled, event));
        let all = Vec::from_iter(metrics.iter().cloned().chain(ratios).chain(own).map(|(name, measure, rule)| {
            let column = Column { name, measure, overall: None, rule };
            let overall = if let Rule::Event(event) = column.rule {
                Some(columns.totals[event].count)
            } else {
                columns.value(&column, &columns.totals)
            };
            Column { overall, ..column }
        }));
        Self { all, ..columns }
    }

    /// None for another event than the main one.
    #[inline]
    pub fn share(&self, tally: &Tally) -> Option<f64> {
        let event = usize::from(tally.origin.event);
        self.main.contains(&event).then(|| tally.period as f64 * self.scales[event] / self.main_total.max(1.0))
    }

    /// `amounts` is by event, and grows as needed.
    pub fn add(&self, amounts: &mut Vec<Amount>, tally: &Tally) {
        let event = usize::from(tally.origin.event);
        amounts.resize(amounts.len().max(event + 1), Amount::default());
        amounts[event].samples += tally.samples;
        amounts[event].count += tally.period as f64 * self.scales[event];
    }

    pub fn values(&self, amounts: &[Amount]) -> Vec<Option<f64>> {
        self.all.iter().map(|column| self.value(column, amounts)).collect()
    }

    fn value(&self, column: &Column, amounts: &[Amount]) -> Option<f64> {
        let of = |event: &usize| amounts.get(*event).copied().unwrap_or_default();
        let is_telling = |events: &[usize]| events.iter().any(|event| of(event).samples >= FEWEST_SAMPLES);
        let value = match &column.rule {
            Rule::Event(event) => of(event).count / self.totals[*event].count,
            Rule::Quotient([above, below]) => is_telling(&[*below]).then(|| of(above).count / of(below).count)?,
            Rule::Metric { formula, events, scale } => {
                scale
                    * is_telling(events)
                        .then(|| formula.value(&Vec::from_iter(events.iter().map(|event| of(event).count))))??
            }
        };
        match column.measure {
            Measure::Share => (-TOLERANCE..=1.0 + TOLERANCE).contains(&value).then(|| value.clamp(0.0, 1.0)),
            _ => value.is_finite().then_some(value),
        }
    }
}

fn core_of(event: &SampledEvent) -> &str {
    event.scope.split(' ').next().unwrap_or_default()
}

/// Whether `other` is the same event as `first`, perhaps on another type of core.
fn is_part_of(events: &[SampledEvent], first: usize, other: usize) -> bool {
    first == other
        || events[first].generic_name == events[other].generic_name
            && core_of(&events[first]) != core_of(&events[other])
}

fn ratio(events: &[SampledEvent], sampled: &[usize], above: usize) -> Option<(String, Measure, Rule)> {
    let event = &events[above];
    let rule = RatioRule::named(&event.generic_name).filter(|rule| rule.kind != RatioKind::Turbo)?;
    let below = *sampled
        .iter()
        .find(|&&other| events[other].generic_name == rule.over && events[other].scope == event.scope)?;
    let (name, measure) = (
        rule.heading(&event.generic_name),
        if rule.kind == RatioKind::Share { Measure::Share } else { Measure::Number },
    );
    Some((format!("{} {name}", core_of(event)).trim_start().into(), measure, Rule::Quotient([above, below])))
}
