//! The flags of `diagnose`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};

use crate::flags::{Source, parse_positive_time, parse_time};
use crate::output::UpToHtml;

const EXAMPLES: &str = "Examples:
  stallscope diagnose -- ./program args          run it once and say why it is slow
  stallscope diagnose -p 1234 --duration 10s     watch a running process
  stallscope diagnose -a                         say what this machine is short of, and who uses it
  stallscope diagnose -o why.html -- ./program   write a page to look at and send
  stallscope diagnose --save run.data -- make    keep the evidence...
  stallscope diagnose -i run.data -o run.json    ...and judge it again anywhere
  stallscope diagnose -i perf-stat.txt           judge what perf stat printed
  stallscope diagnose -- mpirun -n 4 ./program   one verdict for the ranks on this host";

const NOT_FOR_SURVEYS: [&str; 4] = ["save", "source", "delay", "cpu_model"];

#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).args(["command", "pid", "input", "all_cpus", "cgroup"])), arg_required_else_help = true)]
#[command(before_help = EXAMPLES, override_usage = "stallscope diagnose [OPTIONS] <-- COMMAND... | -p PID | -i FILE | -a | -G CGROUP>")]
pub struct Diagnose {
    /// The program to run, and its arguments
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
    /// Watch a running process and its descendants, until Ctrl-C or its end
    #[arg(short, long)]
    pub pid: Option<u32>,
    /// Say what the whole machine is short of, who uses it and who suffers
    #[arg(short, long, conflicts_with_all = NOT_FOR_SURVEYS)]
    pub all_cpus: bool,
    /// The same for a cgroup, such as a container's or system.slice/cron.service
    #[arg(short = 'G', long, value_name = "NAME", conflicts_with_all = NOT_FOR_SURVEYS)]
    pub cgroup: Option<String>,
    /// Judge what --save kept, any perf.data, or a log of `perf stat`; - is standard input. Several files are a job's ranks
    #[arg(short, long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["save", "source", "delay", "duration"])]
    pub input: Vec<PathBuf>,
    /// The CPU that a log is from, such as skylake, zen4 or 06-3E [default: told from its events' names]
    #[arg(long, value_name = "ID", conflicts_with_all = ["command", "pid"], value_parser = stallscope_catalog::Model::find_cpu)]
    pub cpu_model: Option<stallscope_catalog::CpuId>,
    /// Keep the evidence in FILE, a perf.data that -i and perf can read; {rank} in its name is the MPI rank
    #[arg(long, value_name = "FILE", value_parser = crate::rank_files::parser())]
    pub save: Option<PathBuf>,
    /// Where evidence comes from [default: the first of these that works]
    #[arg(long, ignore_case = true)]
    pub source: Option<Source>,
    /// Start watching after this long, such as 500ms, 30s or 2m
    #[arg(long, value_name = "TIME", value_parser = parse_delay)]
    pub delay: Option<Duration>,
    /// Report after watching for this long, and let the program run on [default with -a and -G: 3s]
    #[arg(long, value_name = "TIME", value_parser = parse_positive_time)]
    pub duration: Option<Duration>,
    #[command(flatten)]
    pub output: UpToHtml,
    #[command(flatten)]
    pub symbols: crate::recorded::Symbols,
}

/// A bare number would be milliseconds to `stat`, as in perf, and seconds to every other flag.
fn parse_delay(text: &str) -> Result<Duration, String> {
    match text.trim().parse::<f64>() {
        Ok(number) if number > 0.0 => Err(format!("give it a unit, as in {number}s or {number}ms")),
        _ => parse_time(text),
    }
}
