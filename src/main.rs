//! The command line: parses arguments, wires the crates together and picks the exit status.
#![forbid(unsafe_code)]

mod arguments;
mod diagnose;
mod output;
mod progress;

use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::Parser;

fn main() -> ExitCode {
    match Arguments::parse().command {
        Command::Diagnose(arguments) => diagnose::run(&arguments),
    }
}
