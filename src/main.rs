//! The command line: parses arguments, wires the crates together and picks the exit status.
#![forbid(unsafe_code)]

mod annotate;
mod arguments;
mod browse;
mod catalog;
mod compare;
mod destination;
mod diagnose;
mod doctor;
mod events;
mod exit;
mod flags;
mod input;
mod input_file;
mod machine;
mod manuals;
mod misuse;
mod output;
mod page;
mod perf_commands;
mod progress;
mod query;
mod rank_files;
mod record;
mod recorded;
mod report;
mod rerun;
mod scale;
mod serve;
mod stat;
mod streams;
mod top;
mod tune;

use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::Parser;

fn main() -> ExitCode {
    if let Some(answer) = std::env::args_os().nth(1).and_then(|word| perf_commands::answer(word.to_str()?)) {
        return exit::after(Err(misuse::Misuse(answer).into()));
    }
    match Arguments::parse().command {
        Command::Diagnose(arguments) => diagnose::run(&arguments),
        Command::Scale(arguments) => scale::run(&arguments),
        Command::Tune(arguments) => tune::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Machine(arguments) => machine::run(&arguments),
        Command::Stat(arguments) => stat::run(&arguments),
        Command::Record(arguments) => record::run(&arguments),
        Command::Report(arguments) => report::run(&arguments),
        Command::Annotate(arguments) => annotate::run(&arguments),
        Command::Top(arguments) => top::run(&arguments),
        Command::Query(arguments) => query::run(&arguments),
        Command::Serve(arguments) => serve::run(&arguments),
        Command::Events(arguments) => events::run(&arguments.question, &arguments.flags),
        Command::List { search, flags } => events::run(&events::Question::List(search), &flags),
        Command::Catalog(arguments) => catalog::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::Manuals { folder } => manuals::run(&folder),
    }
}
