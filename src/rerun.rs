//! What `scale`, `tune` and `compare` share: they run a command many times.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use regex_lite::Regex;
use stallscope_collect::rerun::{Leftovers, Ran, Runner};
use stallscope_process::Job;
use stallscope_process::hidden_output::Marks;
use stallscope_views::wording::describe_ending;

use crate::flags::{Source, parse_positive_time};

pub const USUAL_BUDGET: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Repeats {
    /// How long to go on repeating runs that are not yet steady [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_positive_time)]
    pub budget: Option<Duration>,
    /// A shell line to run before each run, such as one that resets its files
    #[arg(long, value_name = "LINE")]
    pub prepare: Option<OsString>,
    /// Where evidence comes from [default: the first of these that works]
    #[arg(long, ignore_case = true)]
    pub source: Option<Source>,
}

// A doc comment here would become each command's description.
#[derive(Args)]
pub struct Pace {
    /// End each run after this long, and compare the rates of --progress
    #[arg(long, value_name = "TIME", value_parser = parse_positive_time, requires = "progress")]
    pub duration: Option<Duration>,
    /// Each line of output that matches is one unit of work
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    pub progress: Option<Regex>,
}

impl Pace {
    /// Returns when the work began, and the nanoseconds for a line of progress or else for the whole run. The error's words
    /// follow the command's name.
    pub fn unit_of_work(&self, marks: Option<Marks>, elapsed_ns: u64) -> Result<(u64, f64), String> {
        /// So many must follow the first, for a rate to mean anything.
        const FEWEST_LINES: u64 = 3;
        match marks.filter(|marks| marks.later >= FEWEST_LINES) {
            Some(it) => Ok((it.first_ns, (it.last_ns - it.first_ns) as f64 / it.later as f64)),
            None if self.progress.is_none() => Ok((0, elapsed_ns as f64)),
            None => Err(format!(
                "printed fewer than {} lines that match --progress at different times; check the pattern, or raise --duration",
                FEWEST_LINES + 1
            )),
        }
    }
}

impl Repeats {
    pub fn reset_hint(&self) -> &'static str {
        if self.prepare.is_none() { " If it changes its own files, reset them with --prepare." } else { "" }
    }

    /// False if we were asked to end.
    pub fn get_ready(&self, runner: &Runner) -> Result<bool> {
        if let Some(line) = self.prepare.as_ref().filter(|_| !runner.is_interrupted())
            && let Some(reason) = failure(&runner.time(&Job { may_start_servers: true, ..Job::shell(line) }, None)?)
            && !runner.is_interrupted()
        {
            bail!("the command of --prepare {reason}");
        }
        Ok(!runner.is_interrupted())
    }
}

/// Words that follow the command's name.
pub fn failure<T>(ran: &Ran<T>) -> Option<String> {
    let words = String::from_iter(ran.last_words.chars().take(200));
    describe_ending(ran.ending).map(|how| if words.is_empty() { how } else { format!("{how}, after saying: {words}") })
}

const BACKGROUND_ADVICE: &str = "In sh, `&>` means \"in the background\": write `>FILE 2>&1`. End a line that has `&` with `wait`, and start a server with --prepare";

/// Why the time of a run is not that of its work, in words that follow the command's name.
pub fn unfinished_work(leftovers: Option<&Leftovers>, was_waited_for: bool) -> Option<String> {
    match leftovers? {
        Leftovers::Running { name, pid } => {
            Some(format!("ended before its work did: it left {name} running, as process {pid}. {BACKGROUND_ADVICE}"))
        }
        Leftovers::Ended { name, .. } if !was_waited_for => {
            Some(format!("ended before its work did: it left {name} running. {BACKGROUND_ADVICE}"))
        }
        _ => None,
    }
}

pub fn note_on_leftovers(command: &str, leftovers: &Leftovers) -> String {
    match leftovers {
        Leftovers::Daemons { name } => {
            format!("{command} started {name}, which stays as a daemon. What that does is not in the CPU time.")
        }
        Leftovers::Ended { name, .. } | Leftovers::Running { name, .. } => {
            format!("{command} left {name} running in the background, so it was timed until that ended.")
        }
    }
}
