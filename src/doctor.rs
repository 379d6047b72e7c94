//! The `doctor` command.

use std::process::ExitCode;

use stallscope_views::doctor as views;

use crate::exit;
use crate::output::TextOrJson;

pub const EXAMPLES: &str = "Examples:
  stallscope doctor                  try everything, as this user
  stallscope doctor -o checks.json   the same, for a program";

pub fn run(output: &TextOrJson) -> ExitCode {
    let render = |as_json| Ok(if as_json { views::json } else { views::text }(&stallscope_doctor::check_up()));
    exit::after(output.write(render))
}
