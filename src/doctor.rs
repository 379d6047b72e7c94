//! The `doctor` command.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};
use stallscope_views::doctor as views;

use crate::arguments::{Doctor, Format};
use crate::exit;
use crate::output::{Destination, format_of, print};

pub fn run(arguments: &Doctor) -> ExitCode {
    exit::status(&doctor(arguments).inspect_err(exit::complain), None, false)
}

fn doctor(arguments: &Doctor) -> Result<()> {
    let render = match format_of(arguments.format, arguments.output.as_deref())? {
        Format::Text => views::text,
        Format::Json => views::json,
        Format::Csv => bail!("doctor writes no CSV; choose text or JSON"),
    };
    let file = arguments.output.as_deref().map(|path| Destination::check(path, 0o666)).transpose()?;
    let report = render(&stallscope_collect::check_up());
    match file {
        Some(file) => file.write(|out| write!(out, "{}", anstream::adapter::strip_str(&report))),
        None => print(&report, false),
    }
}
