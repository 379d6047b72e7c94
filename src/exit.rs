//! How a command ends: its last words and its status.

use std::io;
use std::process::ExitCode;

use anyhow::{Error, Result};
use nix::errno::Errno;
use stallscope_event_syntax::EventError;
use stallscope_evidence::Ending;
use stallscope_formulas::MetricError;
use stallscope_views::printable;

use crate::misuse::Misuse;

pub const FAILURE: u8 = 1;
pub const USAGE: u8 = 2;
pub const THRESHOLD_CROSSED: u8 = 3;
// When we run a command, these keep our own failures apart from its statuses, as `env` does.
const WE_FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

fn is_misuse(error: &Error) -> bool {
    use stallscope_event_guide::Error::{Event, Metric, Question};
    let is_bad_question = matches!(error.downcast_ref(), Some(Event(_) | Metric(_) | Question(_)));
    is_bad_question || error.is::<Misuse>() || error.is::<EventError>() || error.is::<MetricError>()
}

/// For a command that runs none of the user's.
pub fn after(outcome: Result<()>) -> ExitCode {
    status(&outcome.inspect_err(complain), None, false)
}

pub fn complain(error: &Error) {
    // Only errors that mark a spot have several lines of their own.
    let marks_a_spot =
        error.is::<EventError>() || error.is::<MetricError>() || error.is::<stallscope_event_guide::Error>();
    let text = match marks_a_spot {
        true => Vec::from_iter(error.to_string().lines().map(printable)).join("\n"),
        false => printable(&with_next_step(format!("{error:#}"))),
    };
    let _ = crate::streams::print(&format!("stallscope: {text}\n"), true);
}

/// The system's own words for an error do not say what to do.
fn with_next_step(text: String) -> String {
    let Some((problem, number)) = text.strip_suffix(')').and_then(|text| text.rsplit_once(" (os error ")) else {
        return text;
    };
    let step = match number.parse().map(Errno::from_raw) {
        _ if problem.contains("; ") => return problem.into(),
        Ok(Errno::ENOENT | Errno::ENOTDIR) => "check the name",
        Ok(Errno::EISDIR) => "give a file's name",
        Ok(Errno::EACCES | Errno::EPERM) => "check its permissions, or try as root",
        Ok(Errno::ENOSPC | Errno::EDQUOT | Errno::EFBIG | Errno::EROFS) => "make room, or write somewhere else",
        Ok(Errno::EMFILE) => "raise ulimit -n",
        _ => "`stallscope doctor` says what works here",
    };
    format!("{problem}; {step}")
}

/// A command's own failure comes through whatever became of us.
pub fn status(outcome: &Result<()>, ending: Option<Ending>, runs_command: bool) -> ExitCode {
    ExitCode::from(match (ending, outcome) {
        (Some(Ending::Exited(status @ 1..)), _) => status as u8,
        (Some(Ending::Killed(signal)), _) => 128 + signal as u8,
        (_, Ok(())) => 0,
        (None, Err(error)) if is_misuse(error) => USAGE,
        (_, Err(_)) if !runs_command => FAILURE,
        (_, Err(error)) => match error.downcast_ref() {
            Some(stallscope_process::Error::Start { error, .. }) if error.kind() == io::ErrorKind::NotFound => {
                NOT_FOUND
            }
            Some(stallscope_process::Error::Start { .. }) => CANNOT_EXECUTE,
            _ => WE_FAILED,
        },
    })
}
