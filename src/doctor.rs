//! The `doctor` command.

use std::process::ExitCode;

use stallscope_views::doctor as views;

use crate::exit;
use crate::output::TextOrJson;

pub fn run(output: &TextOrJson) -> ExitCode {
    let render = |as_json| Ok(if as_json { views::json } else { views::text }(&stallscope_collect::check_up()));
    exit::status(&output.write(render).inspect_err(exit::complain), None, false)
}
