//! The flags of `compare`.

use std::ffi::OsString;

use anyhow::{Result, anyhow};
use clap::Args;
use stallscope_verdict::comparison::{Comparison, Series};
use stallscope_views::comparison::ComparisonReport;

use crate::flags::Metrics;
use crate::output::UpToCsvOrSvg;
use crate::rerun::Repeats;

#[derive(Args)]
#[command(before_help = EXAMPLES, args_override_self = true, arg_required_else_help = true)]
pub struct Compare {
    /// A shell line, or a recording
    pub(super) a: OsString,
    /// The same for the other side
    pub(super) b: OsString,
    /// What the verdict and --fail-above go by: time, cpu-time, memory, or one of the events and metrics
    #[arg(long, value_name = "NAME", default_value = "time")]
    pub(super) by: String,
    /// Exit with status 3 if B is measurably above A, by more than this
    #[arg(long, value_name = "PERCENT", value_parser = parse_threshold)]
    pub(super) fail_above: Option<f64>,
    #[command(flatten)]
    pub(super) repeats: Repeats,
    #[command(flatten)]
    pub(super) output: UpToCsvOrSvg,

    /// Events in perf's syntax
    #[arg(short, long, value_name = "LIST", help_heading = EVENTS)]
    pub(super) event: Vec<String>,
    #[command(flatten, next_help_heading = EVENTS)]
    pub(super) metrics: Metrics,
}

impl Compare {
    /// An event may have got a modifier that was not typed.
    pub(super) fn judged_among(&self, series: &[Series]) -> Result<usize> {
        let find = |name: fn(&Series) -> &str| series.iter().position(|it| name(it).eq_ignore_ascii_case(&self.by));
        let names = || Vec::from_iter(series.iter().map(|it| it.name.as_str())).join(", ");
        let found = find(|it| &it.name).or_else(|| find(|it| it.name.trim_end_matches(":u")));
        found.ok_or_else(|| anyhow!("--by {} is none of {}; add it with -e or -M", self.by, names()))
    }

    pub(super) fn conclude(
        &self,
        mut series: Vec<Series>,
        changes: stallscope_verdict::comparison::Changes,
        notes: Vec<String>,
    ) -> Result<ComparisonReport> {
        let judged = self.judged_among(&series)?;
        series[..=judged].rotate_right(1);
        let sides = [&self.a, &self.b].map(|side| side.to_string_lossy().into_owned());
        Ok(ComparisonReport::new(Comparison::of(sides, &series, changes), notes))
    }
}

const EXAMPLES: &str = "Examples:
  stallscope compare './old input' './new input'
  stallscope compare --fail-above 3% ./old ./new                 for CI: status 3 if B is slower
  stallscope compare -e instructions --by instructions ./old ./new
  stallscope compare before.data after.data                      two recordings, of ours or of perf
  stallscope compare before.data after.data -o change.svg        a flame graph of what changed";

const EVENTS: &str = "Also compare";

fn parse_threshold(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().trim_end_matches('%').trim().parse::<f64>().ok();
    percent
        .filter(|it| it.is_finite() && *it >= 0.0)
        .map(|it| it / 100.0)
        .ok_or("expected a percentage, such as 3% or 0.5")
}
