//! A comparison of A and B, as text, JSON and CSV.

use stallscope_verdict::comparison::{Change, Comparison, Measure, Unit};
use stallscope_verdict::{count, precise_seconds};

use crate::data::document;
use crate::grid::{Cell, Grid, clipped, digits, paragraphs};
use crate::labels::label;
use crate::lines::{DIM, bold};
use crate::{notes, printable};

pub fn json(comparison: &Comparison) -> String {
    document(comparison)
}

pub fn csv(comparison: &Comparison) -> String {
    let grid = Grid::whole(&comparison.measures, |it| {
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

pub fn verdict(comparison: &Comparison) -> String {
    bold(&comparison.summary) + &notes(&comparison.notes)
}

pub fn text(comparison: &Comparison) -> String {
    let Comparison { a, b, changes, measures, pairs, .. } = comparison;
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
        changed("Cause", &changes.causes),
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
