//! The flags of `scale`, and the job that they make for each number of threads.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use regex_lite::Regex;
use stallscope_collect::rerun::Job;

use crate::arguments::{Format, parse_positive_time};
use crate::rerun::Repeats;

const EXAMPLES: &str = "Examples:
  stallscope scale -- ./program args                   sets OMP_NUM_THREADS and its kin
  stallscope scale -- xz -T{n} -k -f big.tar           for a program with an option of its own
  stallscope scale --prepare 'make clean' -- make -j{n}
  stallscope scale --duration 20s --progress '^step' -- ./long-job";

const PLACEHOLDER: &[u8] = b"{n}";
const THREAD_COUNTS: [&str; 9] = [
    "OMP_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "JULIA_NUM_THREADS",
    "GOMAXPROCS",
];
const MOST_POINTS: usize = 256;

#[derive(Args)]
#[command(before_help = EXAMPLES, args_override_self = true, arg_required_else_help = true)]
#[command(override_usage = "stallscope scale [OPTIONS] [--] <COMMAND>...")]
pub struct Scale {
    /// The program to run, and its arguments, in which {n} stands for the number of threads
    #[arg(trailing_var_arg = true, required = true)]
    pub command: Vec<OsString>,
    /// Such as 1,2,6 or 1-4 [default: 1, 2, 4 ... up to what affinity and the cgroup allow]
    #[arg(long, value_name = "LIST", value_parser = parse_counts)]
    pub threads: Option<Counts>,
    /// End each run after this long, and compare the rates of --progress
    #[arg(long, value_name = "TIME", value_parser = parse_positive_time, requires = "progress")]
    pub duration: Option<Duration>,
    /// Each line of output that matches is one unit of work
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    pub progress: Option<Regex>,
    #[command(flatten)]
    pub repeats: Repeats,
    /// Write the report to FILE after every run, in the format that its extension names
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The report's format: text, json, csv or html [default: by the extension of -o, else text]
    #[arg(long, ignore_case = true, hide_possible_values = true)]
    pub format: Option<Format>,
}

#[derive(Clone)]
pub struct Counts(pub Vec<u32>);

fn parse_counts(text: &str) -> Result<Counts, &'static str> {
    let counts =
        stallscope_machine::parse_cpu_list(text).filter(|all| all.first() > Some(&0) && all.len() <= MOST_POINTS);
    counts.map(Counts).ok_or("expected up to 256 numbers from 1 to 16383, such as 1,2,6 or 1-4")
}

impl Scale {
    pub fn has_placeholder(&self) -> bool {
        self.command.iter().any(|word| filled(word, 1) != *word)
    }

    /// With `{n}`, the environment stays as it is: n processes of n threads each would not be n threads.
    pub fn job(&self, threads: u32) -> Job {
        let names = THREAD_COUNTS.into_iter().filter(|_| !self.has_placeholder());
        Job {
            command: self.command.iter().map(|word| filled(word, threads)).collect(),
            environment: names.map(|name| (name, threads.to_string())).collect(),
            progress: self.progress.clone(),
        }
    }
}

fn filled(word: &OsString, threads: u32) -> OsString {
    let (mut out, mut rest) = (Vec::new(), word.as_bytes());
    while let Some(at) = rest.windows(PLACEHOLDER.len()).position(|part| part == PLACEHOLDER) {
        out.extend([&rest[..at], threads.to_string().as_bytes()].concat());
        rest = &rest[at + PLACEHOLDER.len()..];
    }
    OsString::from_vec([&out, rest].concat())
}
