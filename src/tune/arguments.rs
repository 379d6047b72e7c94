//! The flags of `tune`, and the job that they make under some settings.

use std::ffi::OsString;

use clap::Args;
use stallscope_process::Job;
use stallscope_views::tuning::Prefix;

use crate::output::UpToCsv;
use crate::rerun::{Pace, Repeats};

const EXAMPLES: &str = "Examples:
  stallscope tune -- ./program args
  stallscope tune --budget 5m --prepare 'rm -f out.h5' -- ./program args
  stallscope tune --duration 10s --progress '^step' -- ./long-job";

#[derive(Args)]
#[command(before_help = EXAMPLES, args_override_self = true, arg_required_else_help = true)]
#[command(override_usage = "stallscope tune [OPTIONS] [--] <COMMAND>...")]
pub struct Tune {
    /// The program to run, and its arguments
    #[arg(trailing_var_arg = true, required = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub pace: Pace,
    #[command(flatten)]
    pub repeats: Repeats,
    #[command(flatten)]
    pub output: UpToCsv,
}

impl Tune {
    pub fn job(&self, prefix: &Prefix) -> Job {
        Job {
            command: prefix.launcher.iter().map(OsString::from).chain(self.command.iter().cloned()).collect(),
            environment: prefix.environment.clone().into_iter().collect(),
            progress: self.pace.progress.clone(),
            may_start_servers: false,
        }
    }
}
