//! The commands. Their flags are with each of them, and those that they share are in `flags`.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

const EXAMPLES: &str = "Examples:
  stallscope diagnose -- ./program args   why is it slow?
  stallscope scale -- ./program args      why don't more threads help?
  stallscope tune -- ./program args       does a setting make it faster?
  stallscope doctor                       what can be measured here?";

/// Says why a program is slow, on any Linux machine
#[derive(Parser)]
#[command(version, before_help = EXAMPLES, arg_required_else_help = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Say what limits a program, where, how we know, and what to try
    Diagnose(Box<crate::diagnose::Diagnose>),
    /// Run a program with 1, 2, 4 ... threads, and say why more do not help
    Scale(Box<crate::scale::Scale>),
    /// Try the settings that need no rebuild, and prove what they gain
    Tune(Box<crate::tune::Tune>),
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
    /// Show processes live, each with what limits it and its hottest function
    Top(crate::top::Top),
    /// Load request traces and saved runs into SQLite, and answer SQL over them
    Query(Box<crate::query::Query>),
    /// Give Prometheus the counters and metrics of each CPU, socket and cgroup
    Serve(Box<crate::serve::Serve>),
    /// List, explain, encode and decode the events and metrics of any CPU
    #[command(before_help = crate::events::EXAMPLES)]
    Events(crate::events::Events),
    /// The same as `events list`
    #[command(before_help = crate::events::LIST_EXAMPLES)]
    List {
        #[command(flatten)]
        search: crate::events::Search,
        #[command(flatten)]
        flags: crate::events::Flags,
    },
    /// Install the vendors' full event tables
    #[command(before_help = crate::catalog::EXAMPLES)]
    Catalog(crate::catalog::Catalog),
    /// Describe the CPU, caches, memory and devices, and measure what they can do
    Machine(crate::machine::Machine),
    /// Say what can be measured here, why the rest cannot, and how to fix that
    #[command(before_help = crate::doctor::EXAMPLES)]
    Doctor(crate::doctor::Doctor),
    /// For packagers: write the man pages and shell completions into a folder
    #[command(hide = true)]
    Manuals { folder: PathBuf },
}
