//! A sweep over thread counts, as text, JSON and CSV.

use stallscope_verdict::Cause;

use crate::data::document;
use crate::grid::{Cell, Grid, paragraphs};
use crate::labels::label;
use crate::lines::{DIM, wrapped};
use crate::scaling_report::{Loss, Point};
use crate::text::headline;
use crate::units::{count, percent, precise_seconds};
use crate::wording::facts::under_roof;
use crate::{ScalingReport, notes, place_of};

/// Of the ideal speed-up. Smaller losses are lumped together.
const LEAST_LOSS: f64 = 0.02;

pub fn json(scaling: &ScalingReport) -> String {
    document(scaling)
}

/// A row for each point, and a column for each loss.
pub fn csv(scaling: &ScalingReport) -> String {
    let causes =
        std::collections::BTreeSet::from_iter(scaling.points.iter().flat_map(|it| &it.losses).map(|it| it.cause));
    let row = |point: &Point| {
        let figures = [("seconds", point.seconds), ("speedup", point.speedup), ("efficiency", point.efficiency)];
        let lost = |cause| point.losses.iter().find(|loss| loss.cause == cause).map_or(0.0, |loss| loss.speedup);
        let figures = figures.into_iter().chain(causes.iter().map(|&cause| (cause.name(), lost(cause))));
        let counts = [("threads", point.threads.into()), ("runs", point.runs as u64)]
            .map(|(name, it)| (name.into(), Cell::Count(it)));
        counts.into_iter().chain(figures.map(|(name, value)| (name.into(), Cell::Number(Some(value))))).collect()
    };
    Grid::of("", &scaling.points, |_, _| true, row).csv()
}

pub fn verdict(scaling: &ScalingReport) -> String {
    headline(&scaling.verdict) + &wrapped(&scaling.memory.summary, "  ", "  ") + &notes(&scaling.notes)
}

pub fn text(scaling: &ScalingReport) -> String {
    let advice = leading(scaling).map(|loss| wrapped(&loss.advice, "  Try: ", "       ")).unwrap_or_default();
    // A lack of CPUs is the machine's affair, and would hide what the program can change.
    let own = scaling.points.last().into_iter().flat_map(notable).find(|loss| loss.cause != Cause::CpuStarved);
    let own = own.filter(|_| scaling.verdict.cause == Cause::CpuStarved);
    let advice = advice + &own.map(|loss| wrapped(&loss.advice, "  Then: ", "        ")).unwrap_or_default();
    let sentences = [scaling.memory.summary.clone()]
        .into_iter()
        .chain(scaling.roofline.iter().map(under_roof))
        .chain(outlook(scaling));
    let quiet = pop(scaling).into_iter().chain([scaling.method.clone()]).map(|it| wrapped(&it, "  ", "  "));
    let closing = String::from_iter(sentences.map(|it| wrapped(&it, "  ", "  ")))
        + &format!("{DIM}{}{DIM:#}", String::from_iter(quiet));
    paragraphs([
        headline(&scaling.verdict),
        points(scaling).plain(),
        losses(scaling).plain() + &advice,
        closing + &notes(&scaling.notes),
    ])
}

pub(crate) fn leading(scaling: &ScalingReport) -> Option<&Loss> {
    scaling.points.last()?.losses.iter().find(|loss| loss.cause == scaling.verdict.cause)
}

pub(crate) fn notable(point: &Point) -> impl Iterator<Item = &Loss> {
    point.losses.iter().filter(|loss| loss.speedup >= LEAST_LOSS * point.speedup / point.efficiency)
}

pub(crate) fn points(scaling: &ScalingReport) -> Grid {
    let is_judged = scaling.verdict.cause != Cause::Inconclusive;
    Grid::whole(&scaling.points, |point| {
        let lost = notable(point)
            .filter(|_| is_judged)
            .take(3)
            .map(|loss| format!("{} {:.2}", label(loss.cause), loss.speedup));
        [
            ("Threads", Cell::Count(point.threads.into())),
            point.lines_per_second.map_or(("Time", Cell::Amount(precise_seconds(point.seconds))), |rate| {
                ("Lines/s", Cell::Number(Some(rate)))
            }),
            ("Error", Cell::Amount(point.error.map_or("-".into(), |error| format!("±{:.1}%", 100.0 * error)))),
            ("Runs", Cell::Count(point.runs as u64)),
            ("Speed-up", Cell::Number(Some(point.speedup))),
            ("Efficiency", Cell::Amount(percent(point.efficiency))),
            ("Lost to", Cell::Text(Vec::from_iter(lost).join(", ").replace('\u{a0}', " "))),
        ]
    })
}

/// Of the widest point, unless nothing is wrong with it.
pub(crate) fn losses(scaling: &ScalingReport) -> Grid {
    let Some(point) = scaling.points.last().filter(|_| leading(scaling).is_some()) else { return Grid::default() };
    let mut rows = Vec::from_iter(
        notable(point).map(|loss| (loss.speedup, label(loss.cause).replace('\u{a0}', " "), place_of(loss))),
    );
    let rest: f64 = point.losses.iter().skip(rows.len()).map(|loss| loss.speedup).sum();
    rows.extend((rest >= 0.005).then(|| (rest, "the rest".into(), String::new())));
    Grid::whole(&rows, |(lost, cause, place)| {
        [
            ("Lost", Cell::Number(Some(*lost))),
            ("Cause", Cell::Text(cause.clone())),
            ("Where", Cell::Text(place.clone())),
        ]
    })
}

/// What a fix would gain, and where threads stop paying.
pub(crate) fn outlook(scaling: &ScalingReport) -> Vec<String> {
    let Some(widest) = scaling.points.last().filter(|_| scaling.verdict.cause != Cause::Inconclusive) else {
        return Vec::new();
    };
    let threads = |number: u32| count(number as usize, "thread");
    let fix = scaling.best_fix.as_ref().map(|fix| {
        format!(
            "The best fix could make it {:.2} times as fast with {}, for a speed-up of {:.2}.",
            fix.gain,
            threads(widest.threads),
            fix.speedup
        )
    });
    let knee = match scaling.stops_paying_at {
        Some(number) => format!("Adding threads stops paying at {number}."),
        None => format!("Adding threads still pays at {}, the most that was tried.", widest.threads),
    };
    fix.into_iter().chain([knee]).collect()
}

pub(crate) fn pop(scaling: &ScalingReport) -> Option<String> {
    let pop = scaling.pop.as_ref()?;
    let [balance, synchronization, computation] = [pop.load_balance, pop.synchronization, pop.computation].map(percent);
    Some(format!(
        "Load balance {balance}, synchronization efficiency {synchronization}, computation scaling {computation}."
    ))
}
