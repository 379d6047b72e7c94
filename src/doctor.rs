//! The `doctor` command.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use stallscope_views::doctor as views;

use crate::destination::{Destination, SHARED};
use crate::exit;
use crate::output::{Format, TextOrJson};
use crate::progress::Status;
use crate::streams::print;

pub const EXAMPLES: &str = "Examples:
  stallscope doctor                       try everything, as this user
  stallscope doctor -o checks.json        the same, for a program
  stallscope doctor --report report.json  also test each feature of the counters on known loops";

#[derive(Args)]
pub struct Doctor {
    /// Also run known loops under every feature of the counters, and write what was expected and seen to FILE, as JSON.
    /// It has no host name or serial number
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    output: TextOrJson,
}

pub fn run(flags: &Doctor) -> ExitCode {
    exit::after(check_up(flags))
}

fn check_up(flags: &Doctor) -> Result<()> {
    let outlet = flags.output.open()?;
    let render = if outlet.format == Format::Json { views::json } else { views::text };
    let Some(path) = &flags.report else { return outlet.deliver(&render(&stallscope_doctor::check_up())) };
    let (outlet, file) = (outlet.sparing([path])?, Destination::check(path, SHARED)?);
    let report = {
        let status = Status::new();
        stallscope_doctor::report(|step| status.show(step))
    };
    let written = file.write(|out| out.write_all(views::report_json(&report).as_bytes()));
    outlet.deliver(&render(&report.checkup))?;
    written?;
    // JSON on standard output stays alone there.
    print(&views::report_summary(&report, path), outlet.format == Format::Json && outlet.file.is_none())
}
