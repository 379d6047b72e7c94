//! Two profiles by function, as text, JSON and CSV.

use serde_json::json;
use stallscope_hotspots::{Difference, Incomparable, Pair, Scale};

use super::Style;
use crate::data::document;
use crate::grid::{Cell, Grid, digits, paragraphs};
use crate::lines::{bold, function_name};
use crate::units::{count, precise_seconds};
use crate::{notes, printable};

const MOST_ROWS: usize = 20;
/// With less in common, they are hardly two versions of one program.
const LEAST_COMMON_SHARE: f64 = 0.05;
/// The text leaves out changes below this share of the larger side.
const LEAST_CHANGE: f64 = 0.01;

pub struct DifferenceReport<'a> {
    pub difference: &'a Difference,
    pub files: [String; 2],
    pub notes: Vec<String>,
}

pub fn why_incomparable(why: &Incomparable) -> String {
    match why {
        Incomparable::NoSamples { side } => format!("{} has no samples; record a longer run", ["A", "B"][*side]),
        Incomparable::Kernel => "only one has samples of the kernel; record both as the same user, or with :u".into(),
        Incomparable::Events([a, b]) => format!("A has samples of {a} and B of {b}; record both with the same -e"),
    }
}

pub(super) fn amount(scale: &Scale, value: f64) -> String {
    match scale {
        Scale::Seconds if value == 0.0 => "0".into(),
        Scale::Seconds => precise_seconds(value),
        Scale::Count { .. } => digits(value.round() as u64),
        Scale::Shares => format!("{:.1}%", 100.0 * value),
    }
}

pub(super) fn change(scale: &Scale, pair: &Pair) -> String {
    format!("{}{}", if pair.change() < 0.0 { '-' } else { '+' }, amount(scale, pair.change().abs()))
}

impl<'a> DifferenceReport<'a> {
    pub fn new(difference: &'a Difference, files: [String; 2], mut notes: Vec<String>) -> Self {
        let remarks = [
            (difference.scale == Scale::Shares, "They measure time by different events, so only shares are compared."),
            (
                difference.common_share() < LEAST_COMMON_SHARE,
                "They have few functions in common, so they may be of different programs, or one may lack names.",
            ),
        ];
        notes.extend(remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark.into()));
        Self { difference, files, notes }
    }

    pub fn summary(&self) -> String {
        let Difference { scale, names, functions, .. } = self.difference;
        let whole = self.difference.whole();
        let [a, b] = whole.amounts.map(|it| amount(scale, it));
        let what = if let Scale::Count { event } = scale { event } else { "CPU time" };
        let total = match scale {
            Scale::Shares => String::new(),
            _ if !whole.is_clear(whole) => format!("No measurable difference in {what}: {b} against {a}. "),
            _ => {
                let (size, way) =
                    (whole.change().abs() / whole.amounts[0], if whole.change() > 0.0 { "more" } else { "less" });
                format!("B has {:.1}% {way} {what}: {b} against {a}. ", 100.0 * size)
            }
        };
        let largest = self.difference.by_change().into_iter().find(|&it| functions[it].is_clear(whole));
        let place = |it: usize| {
            format!("The largest change is {} in {}.", change(scale, &functions[it]), function_name(&names[it]))
        };
        total + &largest.map_or("No function changed by more than chance.".into(), place)
    }

    pub fn verdict(&self) -> String {
        bold(&self.summary()) + &notes(&self.notes)
    }

    pub fn render(&self, style: Style) -> String {
        let Difference { scale, names, functions, .. } = self.difference;
        let (whole, order) = (self.difference.whole(), self.difference.by_change());
        match style {
            Style::Json => {
                let figures = |name: Option<&str>, it: &Pair| json!({ "name": name, "a": it.amounts[0], "b": it.amounts[1], "samples": it.samples, "differs": it.is_clear(whole) });
                let unit = match scale {
                    Scale::Seconds => "seconds",
                    Scale::Count { event } => event,
                    Scale::Shares => "share",
                };
                document(json!({
                    "summary": self.summary(), "a": self.files[0], "b": self.files[1], "unit": unit, "total": figures(None, whole),
                    "functions": Vec::from_iter(order.iter().map(|&it| figures(Some(&names[it]), &functions[it]))), "notes": self.notes,
                }))
            }
            Style::Csv => Grid::whole(&order, |&it| {
                let [a, b] = functions[it].amounts.map(|amount| Cell::Number(Some(amount)));
                let differs = Some(functions[it].is_clear(whole)).into();
                [("function", Cell::Text(names[it].clone())), ("a", a), ("b", b), ("differs", differs)]
            })
            .csv(),
            Style::Text => {
                let side = |side: usize| {
                    let samples = count(whole.samples[side] as usize, "sample");
                    format!("  {}: {}, {samples}\n", ["A", "B"][side], printable(&self.files[side]))
                };
                let row = |&it: &usize| {
                    let [a, b] = functions[it].amounts.map(|value| Cell::Amount(amount(scale, value)));
                    let (change, name) =
                        (Cell::Amount(change(scale, &functions[it])), Cell::Text(function_name(&names[it])));
                    [("A", a), ("B", b), ("Change", change), ("Function", name)]
                        .map(|(heading, cell)| (heading.into(), cell))
                        .into()
                };
                let clear = Vec::from_iter(order.into_iter().filter(|&it| functions[it].is_clear(whole)));
                let least = LEAST_CHANGE * whole.amounts[0].max(whole.amounts[1]);
                let is_shown =
                    |rank, &it: &usize| rank == 0 || rank < MOST_ROWS && functions[it].change().abs() >= least;
                let table = Grid::of("", &clear, is_shown, row);
                let is_cut = clear.iter().enumerate().any(|(rank, it)| !is_shown(rank, it));
                let table = table.plain() + if is_cut { "  `--format csv` lists every function.\n" } else { "" };
                paragraphs([bold(&self.summary()), side(0) + &side(1), table, notes(&self.notes)])
            }
        }
    }
}
