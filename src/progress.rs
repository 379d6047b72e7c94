//! Shows on a terminal that watching goes on.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use stallscope_collect::Progress;

use crate::streams::tell;

const QUIET_START: Duration = Duration::from_secs(1);
const FIRST_PLAIN_LINE: Duration = Duration::from_secs(10);
const ERASE_LINE: &str = "\r\x1b[K";

pub enum ProgressLine {
    Hidden,
    /// There once it is on the screen.
    Live(Option<Status>),
    /// Rewriting would garble what the program prints, so whole lines come at doubling times.
    Occasional(Duration),
}

impl ProgressLine {
    pub fn new(runs_child: bool) -> Self {
        match () {
            () if !io::stderr().is_terminal() => Self::Hidden,
            () if runs_child || !can_rewrite() => Self::Occasional(FIRST_PLAIN_LINE),
            () => Self::Live(None),
        }
    }

    pub fn show(&mut self, Progress { elapsed, threads, samples }: Progress) {
        let time = humantime::format_duration(Duration::from_secs(elapsed.as_secs()));
        let plural = if threads == 1 { "" } else { "s" };
        let text = format!("watching for {time}, {threads} thread{plural}, {samples} samples. Ctrl-C reports.");
        match self {
            Self::Live(status) if elapsed >= QUIET_START => status.get_or_insert_with(Status::new).show(&text),
            Self::Occasional(next) if elapsed >= *next => {
                *next *= 2;
                tell(&[text]);
            }
            _ => {}
        }
    }
}

fn can_rewrite() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// One line on a terminal, rewritten in place and gone at the end.
pub struct Status(bool);

impl Status {
    pub fn new() -> Self {
        Self(can_rewrite())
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
