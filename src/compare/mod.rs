//! The `compare` command.

mod arguments;
mod commands;
mod profiles;
mod saved;
mod series;

pub use arguments::Compare;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use stallscope_views::comparison as views;

use crate::exit;
use crate::misuse::Misuse;
use crate::output::Format;
use crate::recorded::Recorded;

pub fn run(flags: &Compare) -> ExitCode {
    match compare(flags) {
        Ok(true) => exit::THRESHOLD_CROSSED.into(),
        outcome => exit::after(outcome.map(drop)),
    }
}

/// True if the threshold is crossed.
fn compare(flags: &Compare) -> Result<bool> {
    let report = flags.output.open()?.sparing([&flags.a, &flags.b])?;
    let are_saved = [&flags.a, &flags.b].map(|side| saved::is_recording(side.as_ref()));
    ensure!(are_saved[0] == are_saved[1], "only one of the two is a recording; give two commands, or two recordings");
    let is_graph = report.format == Format::Svg;
    ensure!(
        are_saved[0] || !is_graph,
        Misuse("a flame graph needs two recordings; make each with `stallscope record -g`".into())
    );
    let mut graph = None;
    let (mut comparison, outcome) = match &are_saved[0].then(|| saved::read(flags)).transpose()? {
        Some(recorded @ [Recorded::Evidence(a), Recorded::Evidence(b)]) => {
            graph = is_graph.then(|| profiles::flame_graph(flags, recorded)).transpose()?;
            (saved::compare(flags, [&a.0, &b.0])?, Ok(()))
        }
        Some(recorded) => return profiles::compare(flags, recorded, &report),
        None => commands::compare(flags)?,
    };

    let (judged, exceeds) =
        (&comparison.values.measures[0], flags.fail_above.is_some_and(|share| comparison.values.exceeds(share)));
    let is_open = |share: &f64| !exceeds && judged.interval.is_some_and(|[_, high]| high > *share);
    let remark = match flags.fail_above {
        Some(share) if exceeds => Some(format!("That is above the {}% of --fail-above.", threshold(share))),
        other => other.filter(is_open).map(|share| {
            format!("A rise of over {}% was not shown, but the interval still allows it.", threshold(share))
        }),
    };
    let has_value = judged.a.is_some();
    comparison.notes.extend(remark);
    let rendered = match report.format {
        Format::Json => views::json(&comparison),
        Format::Csv => views::csv(&comparison),
        _ => graph.unwrap_or_else(|| views::text(&comparison)),
    };
    report.finish(&rendered, &views::verdict(&comparison), &views::text(&comparison)).and(outcome)?;
    ensure!(has_value, "{} could not be measured; choose another with --by", flags.by);
    Ok(exceeds)
}

fn threshold(share: f64) -> f64 {
    (share * 1e6).round() / 1e4
}
