//! The flags of `scale`, and the job that they make for each number of threads.

use std::ffi::OsString;

use clap::Args;
use stallscope_process::Job;

use crate::flags::fill;
use crate::output::UpToHtml;
use crate::rerun::{Pace, Repeats};

// clap makes a line break of `{n}`, unless a style stands within it.
const EXAMPLES: &str = "Examples:
  stallscope scale -- ./program args                   sets OMP_NUM_THREADS and its kin
  stallscope scale -- xz -T{\x1b[0mn} -k -f big.tar           for a program with an option of its own
  stallscope scale --prepare 'make clean' -- make -j{\x1b[0mn}
  stallscope scale --duration 20s --progress '^step' -- ./long-job";

const PLACEHOLDER: &str = "{n}";
const MOST_POINTS: usize = 256;

#[derive(Args)]
#[command(before_help = EXAMPLES, args_override_self = true, arg_required_else_help = true)]
#[command(override_usage = "stallscope scale [OPTIONS] [--] <COMMAND>...")]
pub struct Scale {
    #[arg(trailing_var_arg = true, required = true)]
    #[arg(help = "The program to run, and its arguments, in which {\x1b[0mn} stands for the number of threads")]
    pub command: Vec<OsString>,
    /// Such as 1,2,6 or 1-4 [default: 1, 2, 4 ... up to what affinity and the cgroup allow]
    #[arg(long, value_name = "LIST", value_parser = parse_counts)]
    pub threads: Option<Counts>,
    #[command(flatten)]
    pub pace: Pace,
    #[command(flatten)]
    pub repeats: Repeats,
    #[command(flatten)]
    pub output: UpToHtml,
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
        self.command.iter().any(|word| fill(word, PLACEHOLDER, 1).is_some())
    }

    /// With `{n}`, the environment stays as it is: n processes of n threads each would not be n threads.
    pub fn job(&self, threads: u32) -> Job {
        let names = stallscope_runtimes::RUNTIMES
            .iter()
            .flat_map(|runtime| runtime.thread_counts)
            .copied()
            .filter(|_| !self.has_placeholder());
        Job {
            may_start_servers: false,
            command: self
                .command
                .iter()
                .map(|word| fill(word, PLACEHOLDER, threads).unwrap_or_else(|| word.clone()))
                .collect(),
            environment: names.map(|name| (name, threads.to_string())).collect(),
            progress: self.pace.progress.clone(),
        }
    }
}
