//! The command line: parses arguments, wires the crates together and picks the exit status.
#![forbid(unsafe_code)]

mod arguments;
mod diagnose;
mod doctor;
mod exit;
mod output;
mod progress;
mod stat;

use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::Parser;

fn main() -> ExitCode {
    match Arguments::parse().command {
        Command::Diagnose(arguments) => diagnose::run(&arguments),
        Command::Stat(arguments) => stat::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
    }
}
