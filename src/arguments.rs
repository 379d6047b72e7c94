//! The commands and their flags. The larger sets are with their commands.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use stallscope_collect::SourceChoice;

/// Says why a program is slow, on any Linux machine.
///
/// Example: stallscope diagnose -- ./program args
#[derive(Parser)]
#[command(version, verbatim_doc_comment, arg_required_else_help = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Say what limits a program, where, how we know, and what to try
    #[command(before_help = DIAGNOSE_EXAMPLES)]
    Diagnose(Diagnose),
    /// Run a program with 1, 2, 4 ... threads, and say why more do not help
    Scale(Box<crate::scale::Scale>),
    /// Say whether one command is really faster than another, and what changed
    Compare(Box<crate::compare::Compare>),
    /// Count events as `perf stat` does, with a reason for every missing number
    Stat(Box<crate::stat::Stat>),
    /// Sample a program into a perf.data, as `perf record` does
    Record(Box<crate::record::Record>),
    /// Show a recording by function, line, thread or caller, as text, a page or an export
    Report(Box<crate::report::Report>),
    /// Show a function's source and assembly, with the samples of each instruction
    Annotate(Box<crate::annotate::Annotate>),
    /// Load request traces and saved runs into SQLite, and answer SQL over them
    Query(Box<crate::query::Query>),
    /// Give Prometheus the counters and metrics of each CPU, socket and cgroup
    Serve(Box<crate::serve::Serve>),
    /// List, explain, encode and decode the events and metrics of any CPU
    #[command(before_help = crate::events::EXAMPLES)]
    Events(crate::events::Events),
    /// The same as `events list`
    #[command(before_help = "Example: stallscope list cache")]
    List {
        words: Vec<String>,
        #[command(flatten)]
        flags: crate::events::Flags,
    },
    /// Install the vendors' full event tables
    #[command(before_help = crate::catalog::EXAMPLES)]
    Catalog(crate::catalog::Catalog),
    /// Describe the CPU, caches, memory and devices, and measure what they can do
    Machine(crate::machine::Machine),
    /// Say what can be measured here, why the rest cannot, and how to fix that
    #[command(before_help = DOCTOR_EXAMPLES)]
    Doctor(crate::output::TextOrJson),
}

const DIAGNOSE_EXAMPLES: &str = "Examples:
  stallscope diagnose -- ./program args          run it once and say why it is slow
  stallscope diagnose -p 1234 --duration 10s     watch a running process
  stallscope diagnose -o why.html -- ./program   write a page to look at and send
  stallscope diagnose --save run.data -- make    keep the evidence...
  stallscope diagnose -i run.data -o run.json    ...and judge it again anywhere
  stallscope diagnose -i perf-stat.txt           judge what perf stat printed
  stallscope diagnose -- mpirun -n 4 ./program   one verdict for the ranks on this host";

#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).args(["command", "pid", "input"])), arg_required_else_help = true)]
#[command(override_usage = "stallscope diagnose [OPTIONS] <-- COMMAND... | -p PID | -i FILE>")]
pub struct Diagnose {
    /// The program to run, and its arguments
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
    /// Watch a running process and its descendants, until Ctrl-C or its end
    #[arg(short, long)]
    pub pid: Option<u32>,
    /// Judge what --save kept, any perf.data, or a log of `perf stat`; - is standard input. Several files are a job's ranks
    #[arg(short, long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["save", "source", "delay", "duration"])]
    pub input: Vec<PathBuf>,
    /// The CPU that a log is from, such as skylake, zen4 or 06-3E [default: told from its events' names]
    #[arg(long, value_name = "ID", conflicts_with_all = ["command", "pid"], value_parser = stallscope_catalog::Model::find_cpu)]
    pub cpu_model: Option<stallscope_catalog::CpuId>,
    /// Write the report to FILE, in the format that its extension names; {rank} is filled in under mpirun or srun
    #[arg(short, long, value_name = "FILE", value_parser = crate::ranks::parser())]
    pub output: Option<PathBuf>,
    /// The report's format: text, json, csv or html [default: by the extension of -o, else text]
    #[arg(long, ignore_case = true, hide_possible_values = true)]
    pub format: Option<Format>,
    /// Keep the evidence in FILE, a perf.data that -i and perf can read; {rank} as for -o
    #[arg(long, value_name = "FILE", value_parser = crate::ranks::parser())]
    pub save: Option<PathBuf>,
    /// Where evidence comes from [default: the first of these that works]
    #[arg(long, ignore_case = true)]
    pub source: Option<Source>,
    /// Start watching after this long, such as 500ms, 30s or 2m; a bare number is seconds
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub delay: Option<Duration>,
    /// Report after watching for this long, and let the program run on
    #[arg(long, value_name = "TIME", value_parser = parse_positive_time)]
    pub duration: Option<Duration>,
    #[command(flatten)]
    pub symbols: crate::recorded::Symbols,
}

const DOCTOR_EXAMPLES: &str = "Examples:
  stallscope doctor                  try everything, as this user
  stallscope doctor -o checks.json   the same, for a program";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Csv,
    Html,
    /// A line for each stack, for flame graph tools
    Folded,
    Pprof,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Source {
    /// Timer samples from perf events
    Perf,
    /// Samples by briefly stopping threads
    Ptrace,
    /// /proc and rusage alone
    Os,
}

impl From<Source> for SourceChoice {
    fn from(source: Source) -> Self {
        match source {
            Source::Perf => Self::Perf,
            Source::Ptrace => Self::Ptrace,
            Source::Os => Self::Os,
        }
    }
}

pub fn parse_time(text: &str) -> Result<Duration, String> {
    let time = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    time.ok_or_else(|| "expected a time such as 500ms, 1.5s or 2m".into())
}

pub fn parse_positive_time(text: &str) -> Result<Duration, String> {
    Some(parse_time(text)?).filter(|time| !time.is_zero()).ok_or_else(|| "it must be longer than 0".into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn impossible_times_are_refused() {
        for text in ["", "-1", "nan", "inf", "1e30", "1,5", "soon"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
        assert!(parse_positive_time("0s").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_spelling_of_a_time_agrees(quarters in 0..100_000u64) {
            let seconds = quarters as f64 / 4.0;
            for text in [format!("{seconds}"), format!("{seconds}s"), format!("{} ms", quarters * 250)] {
                prop_assert_eq!(parse_time(&text), Ok(Duration::from_millis(quarters * 250)));
            }
        }
    }
}
