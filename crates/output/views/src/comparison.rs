//! A comparison of A and B, as text, JSON and CSV.

use serde::Serialize;
use stallscope_verdict::comparison::{Change, Comparison, Measure, Unit};

use crate::data::document;
use crate::grid::{Cell, Grid, digits, paragraphs};
use crate::labels::label;
use crate::lines::clipped;
use crate::lines::{DIM, bold};
use crate::units::{count, precise_seconds};
use crate::{notes, printable};

#[derive(Debug, Serialize)]
pub struct ComparisonReport {
    pub summary: String,
    #[serde(flatten)]
    pub values: Comparison,
    pub notes: Vec<String>,
}

impl ComparisonReport {
    pub fn new(values: Comparison, notes: Vec<String>) -> Self {
        Self { summary: summary(&values.measures[0], values.pairs), values, notes }
    }
}

pub fn json(comparison: &ComparisonReport) -> String {
    document(comparison)
}

pub fn csv(comparison: &ComparisonReport) -> String {
    let grid = Grid::whole(&comparison.values.measures, |it| {
        let [low, high] = [0, 1].map(|end| Cell::Number(it.interval.map(|ends| ends[end])));
        let [a, b, change] = [it.a, it.b, it.change].map(Cell::Number);
        [
            ("name", Cell::Text(it.name.clone())),
            ("a", a),
            ("b", b),
            ("change", change),
            ("low", low),
            ("high", high),
            ("differs", it.differs.into()),
        ]
    });
    grid.csv()
}

pub fn verdict(comparison: &ComparisonReport) -> String {
    bold(&comparison.summary) + &notes(&comparison.notes)
}

pub fn text(comparison: &ComparisonReport) -> String {
    let Comparison { a, b, changes, measures, pairs, .. } = &comparison.values;
    let sides =
        [("A", a), ("B", b)].map(|(side, name)| format!("  {side}: {}\n", clipped(&printable(name), 300))).concat();
    let table = Grid::whole(measures, |it| {
        let signed = |share: f64| format!("{:+.1}%", 100.0 * share);
        let remark = match it.differs {
            Some(true) => "differs",
            Some(false) => "no measurable difference",
            None => it.missing.as_deref().unwrap_or_default(),
        };
        [
            ("", Cell::Text(it.name.clone())),
            ("A", amount(it, it.a)),
            ("B", amount(it, it.b)),
            ("Change", Cell::Amount(it.change.map_or("-".into(), signed))),
            ("99% interval", Cell::Amount(it.interval.map_or("-".into(), |ends| ends.map(signed).join(" to ")))),
            ("", Cell::Text(remark.into())),
        ]
    });
    let verdicts =
        changes.verdicts.filter(|[a, b]| a != b).map(|sides| sides.map(|cause| label(cause).replace('\u{a0}', " ")));
    let verdicts = verdicts.map(|[a, b]| format!("  What limits it changes from {a} to {b}.\n")).unwrap_or_default();
    let method = if *pairs > 1 {
        format!("  {DIM}{} of runs, in random order.{DIM:#}\n", count(*pairs, "pair"))
    } else {
        String::new()
    };
    let closing = verdicts + &method + &notes(&comparison.notes);
    paragraphs([
        bold(&comparison.summary),
        sides,
        table.plain(),
        changed("Cause (work is summed over threads)", &changes.causes),
        changed("Work in function", &changes.functions),
        closing,
    ])
}

fn amount(measure: &Measure, value: Option<f64>) -> Cell {
    Cell::Amount(value.map_or("-".into(), |value| match &measure.unit {
        Unit::Seconds => precise_seconds(value),
        Unit::Bytes => format!("{:.1} MB", value / f64::from(1 << 20)),
        Unit::Other(unit) if value >= 100.0 || value.fract() == 0.0 && value >= 0.0 => {
            format!("{} {unit}", digits(value.round() as u64)).trim().into()
        }
        Unit::Other(unit) => format!("{value:.3} {unit}").trim().into(),
    }))
}

fn changed(heading: &'static str, changes: &[Change]) -> String {
    let time = |seconds: f64| Cell::Amount(if seconds == 0.0 { "0".into() } else { precise_seconds(seconds) });
    let difference =
        |it: &Change| format!("{}{}", if it.b > it.a { '+' } else { '-' }, precise_seconds((it.b - it.a).abs()));
    Grid::whole(changes, |it| {
        [
            ("A", time(it.a)),
            ("B", time(it.b)),
            ("Change", Cell::Amount(difference(it))),
            (heading, Cell::Text(it.name.clone())),
        ]
    })
    .plain()
}

fn summary(measure: &Measure, pairs: usize) -> String {
    /// An interval this wide hides what people would want to know.
    const VAGUE: f64 = 0.2;
    let name = &measure.name;
    let (Some(a), Some(b)) = (measure.a, measure.b) else {
        return format!(
            "No value of {name}: {}.",
            measure.missing.as_deref().unwrap_or("no pair of runs was finished")
        );
    };
    let (is_time, size) =
        (name == "time", measure.change.map_or(String::new(), |it| format!("{:.1}% ", 100.0 * it.abs())));
    let is_more = measure.change.map_or(b > a, |change| change > 0.0);
    let claim = match is_time {
        true if is_more => {
            format!("B is slower: it takes {size}more time, {} against {}", precise_seconds(b), precise_seconds(a))
        }
        true if b * 1.5 < a => {
            format!("B is {:.2} times as fast: {} against {}", a / b, precise_seconds(b), precise_seconds(a))
        }
        true => {
            format!("B is faster: it takes {size}less time, {} against {}", precise_seconds(b), precise_seconds(a))
        }
        false => format!("B has {size}{} {name}", if is_more { "more" } else { "less" }),
    };
    let range = measure.interval.map_or(String::new(), |[low, high]| {
        format!(" B is within {:+.1}% to {:+.1}% of A.", 100.0 * low, 100.0 * high)
    });
    match measure.differs {
        Some(true) => format!("{claim}."),
        None if a == b => format!("No measurable difference in {name}."),
        None => format!("In one run of each, {claim}. That may be chance."),
        Some(false) if measure.interval.is_some_and(|[low, high]| high - low > VAGUE) => {
            format!("The {name} of these {} is too noisy to judge; raise --budget.{range}", count(pairs, "pair"))
        }
        Some(false) => format!("No measurable difference in {name}.{range}"),
    }
}
