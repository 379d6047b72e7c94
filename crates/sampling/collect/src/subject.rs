//! What is being watched: a command that we started, or a process that was already running.

use std::rc::Rc;
use std::time::{Duration, Instant};

use stallscope_evidence::Ending;
use stallscope_process::child::Child;
use stallscope_process::clock::GRACE;
use stallscope_process::signals::{Received, Signals};

use crate::os::status_of;

pub(crate) enum Subject {
    Launched(Child),
    Attached { pid: u32, signals: Rc<Signals> },
}

/// The process that a PID or a thread's ID belongs to, and its command line.
pub(crate) fn find_process(id: u32) -> Option<(u32, Vec<String>)> {
    let status = status_of(id).filter(|status| !status.state.starts_with('Z') || status.threads > 1)?;
    let line = std::fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default();
    let words =
        Vec::from_iter(String::from_utf8_lossy(&line).split('\0').filter(|word| !word.is_empty()).map(String::from));
    let command = Some(words).filter(|words| !words.is_empty());
    Some((status.tgid as u32, command.unwrap_or_else(|| vec![status.name])))
}

impl Subject {
    pub fn pid(&self) -> u32 {
        match self {
            Self::Launched(child) => child.pid,
            Self::Attached { pid, .. } => *pid,
        }
    }

    pub fn signals(&self) -> &Signals {
        match self {
            Self::Launched(Child { signals, .. }) | Self::Attached { signals, .. } => signals,
        }
    }

    pub fn child(&mut self) -> Option<&mut Child> {
        if let Self::Launched(child) = self { Some(child) } else { None }
    }

    pub fn ending(&self) -> Option<Ending> {
        match self {
            Self::Launched(child) => child.ending,
            Self::Attached { pid, .. } => find_process(*pid).is_none().then_some(Ending::Gone),
        }
    }

    /// Waits without watching. False if the program ended or we were told to stop.
    pub fn wait_out(&mut self, time: Duration) -> bool {
        let started = Instant::now();
        while let Some(left) = time.checked_sub(started.elapsed()).filter(|left| !left.is_zero()) {
            if self.ending().is_some() {
                return false;
            }
            match self.signals().wait(left.min(GRACE / 10)) {
                Some(Received::Child) | None => self.child().into_iter().for_each(Child::reap),
                Some(Received::End) => return false,
            }
        }
        true
    }
}
