//! The `compare` command.

mod commands;
mod saved;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use stallscope_analysis::comparison::{Comparison, Series, Unit};
use stallscope_evidence::Usage;
use stallscope_views::comparison as views;

use crate::exit;
use crate::flags::Metrics;
use crate::output::{Format, UpToCsv};
use crate::rerun::Repeats;

const EXAMPLES: &str = "Examples:
  stallscope compare './old input' './new input'
  stallscope compare --fail-above 3% ./old ./new                 for CI: status 3 if B is slower
  stallscope compare -e instructions --by instructions ./old ./new
  stallscope compare before.data after.data                      two runs of diagnose --save";

const EVENTS: &str = "Also compare";

#[derive(Args)]
#[command(before_help = EXAMPLES, args_override_self = true, arg_required_else_help = true)]
pub struct Compare {
    /// A shell line, or a recording
    a: OsString,
    /// The same for the other side
    b: OsString,
    /// What the verdict and --fail-above go by: time, cpu-time, memory, or one of the events and metrics
    #[arg(long, value_name = "NAME", default_value = "time")]
    by: String,
    /// Exit with status 3 if B is measurably above A, by more than this
    #[arg(long, value_name = "PERCENT", value_parser = parse_threshold)]
    fail_above: Option<f64>,
    #[command(flatten)]
    repeats: Repeats,
    #[command(flatten)]
    output: UpToCsv,

    /// Events in perf's syntax
    #[arg(short, long, value_name = "LIST", help_heading = EVENTS)]
    event: Vec<String>,
    #[command(flatten, next_help_heading = EVENTS)]
    metrics: Metrics,
}

fn parse_threshold(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().trim_end_matches('%').trim().parse::<f64>().ok();
    percent
        .filter(|it| it.is_finite() && *it >= 0.0)
        .map(|it| it / 100.0)
        .ok_or("expected a percentage, such as 3% or 0.5")
}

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
    ensure!(
        are_saved[0] == are_saved[1],
        "only one of the two is a recording; give two commands, or two files of `diagnose --save`"
    );
    let (mut comparison, outcome) =
        if are_saved[0] { (saved::compare(flags)?, Ok(())) } else { commands::compare(flags)? };

    let (judged, exceeds) = (&comparison.measures[0], flags.fail_above.is_some_and(|share| comparison.exceeds(share)));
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
        _ => views::text(&comparison),
    };
    report.finish(&rendered, &views::verdict(&comparison), &views::text(&comparison)).and(outcome)?;
    ensure!(has_value, "{} could not be measured; choose another with --by", flags.by);
    Ok(exceeds)
}

fn threshold(share: f64) -> f64 {
    (share * 1e6).round() / 1e4
}

/// What every run has, in the order of `usual_values`.
fn usual_series() -> Vec<Series> {
    vec![Series::new("time", Unit::Seconds), Series::new("cpu-time", Unit::Seconds), Series::new("memory", Unit::Bytes)]
}

fn usual_values(elapsed_ns: u64, usage: Option<Usage>, resident_bytes: u64) -> [Result<f64, String>; 3] {
    let cpu_time = usage.map(|it| (it.user_us as f64 + it.system_us as f64) / 1e6);
    let resident = Some(resident_bytes as f64).filter(|&bytes| bytes > 0.0);
    [Some(elapsed_ns as f64 / 1e9), cpu_time, resident].map(|value| value.ok_or_else(|| "it was not recorded".into()))
}

fn add_pair(series: &mut [Series], [a, b]: [Vec<Result<f64, String>>; 2]) {
    for (series, values) in series.iter_mut().zip(a.into_iter().zip(b)) {
        match values {
            (Ok(a), Ok(b)) => series.pairs.push([a, b]),
            (Err(why), _) | (_, Err(why)) => series.missing = Some(why),
        }
    }
}

impl Compare {
    /// An event may have got a modifier that was not typed.
    fn judged_among(&self, series: &[Series]) -> Result<usize> {
        let find = |name: fn(&Series) -> &str| series.iter().position(|it| name(it).eq_ignore_ascii_case(&self.by));
        let names = || Vec::from_iter(series.iter().map(|it| it.name.as_str())).join(", ");
        let found = find(|it| &it.name).or_else(|| find(|it| it.name.trim_end_matches(":u")));
        found.ok_or_else(|| anyhow!("--by {} is none of {}; add it with -e or -M", self.by, names()))
    }

    fn conclude(
        &self,
        mut series: Vec<Series>,
        changes: stallscope_analysis::comparison::Changes,
        notes: Vec<String>,
    ) -> Result<Comparison> {
        let judged = self.judged_among(&series)?;
        series[..=judged].rotate_right(1);
        Ok(Comparison::of([&self.a, &self.b].map(|side| side.to_string_lossy().into_owned()), &series, changes, notes))
    }
}
