//! Shows on a terminal that watching goes on.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use stallscope_collect::Progress;

const QUIET_START: Duration = Duration::from_secs(1);
const FIRST_PLAIN_LINE: Duration = Duration::from_secs(10);
const ERASE_LINE: &str = "\r\x1b[K";

pub enum ProgressLine {
    Hidden,
    /// One line, rewritten in place. True once it is on the screen.
    Live(bool),
    /// Rewriting would garble what the program prints, so whole lines come at doubling times.
    Occasional(Duration),
}

impl ProgressLine {
    pub fn new(runs_child: bool) -> Self {
        match () {
            () if !io::stderr().is_terminal() => Self::Hidden,
            () if runs_child || std::env::var_os("TERM").is_some_and(|term| term == "dumb") => {
                Self::Occasional(FIRST_PLAIN_LINE)
            }
            () => Self::Live(false),
        }
    }

    pub fn show(&mut self, Progress { elapsed, threads, samples }: Progress) {
        let time = humantime::format_duration(Duration::from_secs(elapsed.as_secs()));
        let plural = if threads == 1 { "" } else { "s" };
        let text =
            format!("stallscope: watching for {time}, {threads} thread{plural}, {samples} samples. Ctrl-C reports.");
        // A terminal that has gone away is no reason to stop watching.
        let _ = match self {
            Self::Live(shown) if elapsed >= QUIET_START => {
                *shown = true;
                write!(io::stderr(), "{ERASE_LINE}{text}")
            }
            Self::Occasional(next) if elapsed >= *next => {
                *next *= 2;
                writeln!(io::stderr(), "{text}")
            }
            _ => Ok(()),
        };
    }
}

/// One line on a terminal, rewritten in place and gone at the end.
pub struct Status(bool);

impl Status {
    pub fn new() -> Self {
        Self(io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb"))
    }

    pub fn show(&self, text: &str) {
        if self.0 {
            let _ = write!(io::stderr(), "{ERASE_LINE}stallscope: {text}");
        }
    }
}

impl Drop for Status {
    fn drop(&mut self) {
        if self.0 {
            let _ = write!(io::stderr(), "{ERASE_LINE}");
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if let Self::Live(true) = self {
            let _ = write!(io::stderr(), "{ERASE_LINE}");
        }
    }
}
