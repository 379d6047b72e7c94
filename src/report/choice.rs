//! The flags that `report` and `annotate` share: which file, and which samples.

use std::ops::Range;
use std::path::PathBuf;

use clap::Args;
use stallscope_evidence::{Filter, Stretch};

use crate::flags::{Cpus, parse_cpus, parse_time};
use crate::recorded::Symbols;

const FILTERS: &str = "Which samples";

#[derive(Args)]
pub struct Choice {
    /// A recording from `record`, `perf record` or `diagnose --save`; - is standard input
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    pub input: PathBuf,

    /// Only this time: 1s-2.5s from the start, 10%-50%, 10%/2 for the second tenth, or START,STOP as --samples shows them
    #[arg(long, value_name = "RANGE", value_parser = parse_stretches, help_heading = FILTERS)]
    time: Vec<Stretches>,
    /// Only these processes
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = FILTERS)]
    pid: Vec<u32>,
    /// Only these threads
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = FILTERS)]
    tid: Vec<u32>,
    /// Only threads with these names
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', help_heading = FILTERS)]
    comms: Vec<String>,
    /// Only these CPUs, such as 0,2-5
    #[arg(short = 'C', long, value_name = "LIST", value_parser = parse_cpus, help_heading = FILTERS)]
    cpu: Option<Cpus>,
    /// The blocked time of `record --off-cpu`, instead of the time on the CPU
    #[arg(long, help_heading = FILTERS)]
    off_cpu: bool,

    /// Show the interpreter's own functions instead of a script's lines
    #[arg(long)]
    native: bool,

    // perf needs these for what we always do.
    #[arg(long, hide = true)]
    stdio: bool,
    #[arg(short, long, hide = true)]
    force: bool,
    #[arg(short = 'n', long, hide = true)]
    show_nr_samples: bool,

    #[command(flatten)]
    pub symbols: Symbols,
}

impl Choice {
    pub fn filter(&self) -> Filter {
        Filter {
            stretches: self.time.iter().flat_map(|some| some.0.clone()).collect(),
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            names: self.comms.clone(),
            cpus: self.cpu.as_ref().map(|cpus| cpus.0.clone()).unwrap_or_default(),
            off_cpu: self.off_cpu,
            native: self.native,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Stretches(Vec<Stretch>);

/// perf separates ranges of percent with commas, and ranges of time with spaces.
fn parse_stretches(text: &str) -> Result<Stretches, String> {
    let parts: Option<Vec<Stretch>> = match () {
        () if text.contains('%') => text.split(',').map(|part| parse_part(part).map(Stretch::Part)).collect(),
        () if text.contains('-') => parse_times(text, '-').map(|range| vec![Stretch::Elapsed(range)]),
        () => text.split_whitespace().map(|part| parse_times(part, ',').map(Stretch::Clock)).collect(),
    };
    let expected = "expected a range that ends after it starts, such as 1s-2.5s, 10%-50%, 10%/2 or 8120.5,8121";
    parts.filter(|parts| !parts.is_empty()).map(Stretches).ok_or_else(|| expected.into())
}

fn parse_part(text: &str) -> Option<Range<f64>> {
    let share =
        |text: &str| text.trim().trim_end_matches('%').trim().parse::<f64>().ok().map(|percent| percent / 100.0);
    let range = match (text.split_once('-'), text.split_once('/')) {
        (Some((start, end)), _) => share(start)?..share(end)?,
        (_, Some((length, which))) => {
            let (length, which) = (share(length)?, f64::from(which.trim().parse::<u32>().ok()?));
            length * (which - 1.0)..length * which
        }
        _ => 0.0..share(text)?,
    };
    (0.0 <= range.start && range.start < range.end && range.end < 1.000_001).then_some(range)
}

/// Either end may be left out. The end counts as inside.
fn parse_times(text: &str, separator: char) -> Option<Range<u64>> {
    let nanoseconds = |text: &str, otherwise: u64| match text.trim() {
        "" => Some(otherwise),
        text => parse_time(text).ok()?.as_nanos().try_into().ok(),
    };
    let (start, end) = text.split_once(separator)?;
    Some(nanoseconds(start, 0)?..nanoseconds(end, u64::MAX)?.saturating_add(1)).filter(|range| !range.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn ranges_follow_perf() {
        let parsed = |text| parse_stretches(text).map(|it| it.0).ok();
        assert_eq!(parsed("25%/2,0%-10%"), Some(vec![Stretch::Part(0.25..0.5), Stretch::Part(0.0..0.1)]));
        assert_eq!(parsed("8120.5,"), Some(vec![Stretch::Clock(8_120_500_000_000..u64::MAX)]));
        for text in ["", "3", "2-1", "5,4", "50%-10%", "10%/0", "10%/11", "nan%", "1,5-2,5"] {
            assert_eq!(parsed(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_spelling_of_a_range_agrees(start in 0..4000u64, length in 0..4000u64, gap in " ?") {
            let (from, to) = (start as f64 / 4.0, (start + length) as f64 / 4.0);
            let expected = Stretches(vec![Stretch::Elapsed(start * 250_000_000..(start + length) * 250_000_000 + 1)]);
            for text in [format!("{from}{gap}-{gap}{to}"), format!("{}ms{gap}-{gap}{to}s", start * 250)] {
                prop_assert_eq!(parse_stretches(&text), Ok(expected.clone()));
            }
        }
    }
}
