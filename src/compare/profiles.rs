//! Compares the samples of any two recordings, by function.

use std::path::Path;

use anyhow::{Error, Result, ensure};
use stallscope_evidence::Filter;
use stallscope_hotspots::{Difference, Hotspots, Scale};
use stallscope_profile::Detail;
use stallscope_views::profile::difference::{DifferenceReport, why_incomparable};
use stallscope_views::profile::flame;

use super::Compare;
use crate::misuse::Misuse;
use crate::output::{Format, Outlet};
use crate::recorded::{Recorded, notes_of};

const ONE_RUN: &str =
    "These are one run of each, and runs differ by chance too. For an interval, compare the commands.";

/// Returns whether the threshold is crossed.
pub fn compare(flags: &Compare, recorded: &[Recorded; 2], outlet: &Outlet) -> Result<bool> {
    let is_usual = ["time", "cpu-time"].iter().any(|name| flags.by.eq_ignore_ascii_case(name));
    ensure!(is_usual, Misuse("samples are compared by their own event; leave out --by".into()));
    let (difference, mut notes) = difference(recorded, outlet.format == Format::Svg)?;
    let whole = difference.whole();
    let has_totals = difference.scale != Scale::Shares;
    ensure!(
        has_totals || flags.fail_above.is_none(),
        "--fail-above needs both to be of one event; record with the same -e"
    );
    let exceeds =
        flags.fail_above.is_some_and(|share| whole.is_clear(whole) && whole.change() > share * whole.amounts[0]);
    notes.push(ONE_RUN.into());
    notes.extend(exceeds.then(|| "That is above --fail-above.".into()));

    let report = DifferenceReport::new(&difference, files(flags), notes);
    let rendered =
        if outlet.format == Format::Svg { flame::of_difference(&report) } else { report.render(outlet.format.style()) };
    outlet.finish(&rendered, &report.verdict(), &report.render(Format::Text.style()))?;
    Ok(exceeds)
}

pub fn flame_graph(flags: &Compare, recorded: &[Recorded; 2]) -> Result<String> {
    let (difference, notes) = difference(recorded, true)?;
    Ok(flame::of_difference(&DifferenceReport::new(&difference, files(flags), notes)))
}

/// Also returns the notes of both.
fn difference([a, b]: &[Recorded; 2], callers: bool) -> Result<(Difference, Vec<String>)> {
    let detail = Detail { callers, ..Detail::default() };
    let profiles = [a.profile(&Filter::default(), detail)?, b.profile(&Filter::default(), detail)?];
    let hotspots = profiles.each_ref().map(|profile| Hotspots::of(profile, false));
    let difference = Difference::between(hotspots.each_ref()).map_err(|why| Error::msg(why_incomparable(&why)))?;
    let sides = ["A", "B"].iter().zip(&profiles);
    Ok((
        difference,
        sides.flat_map(|(side, it)| notes_of(it).into_iter().map(move |note| format!("{side}: {note}"))).collect(),
    ))
}

fn files(flags: &Compare) -> [String; 2] {
    [&flags.a, &flags.b].map(|side| Path::new(side).display().to_string())
}
