//! Decides whether a perf map is the process's own.
//!
//! Maps lie in /tmp under a PID, and nobody removes them. So one may be left from an earlier process with that PID, or
//! have been put there by another user, perhaps as a link to a private file.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_gettime};
use stallscope_evidence::{Distrust, Gap};

use crate::target::{Roots, path_of};

/// File times and process times are both coarse.
const SLACK: Duration = Duration::from_secs(2);

/// What is known of the process that should have written a map.
#[derive(Clone, Debug, Default)]
pub(crate) struct Writer {
    /// Besides these, we and root are always trusted.
    pub users: Vec<u32>,
    pub started: Option<SystemTime>,
    pub ended_before: Option<SystemTime>,
}

/// Where a running process's map is or will be.
pub(crate) struct LiveMap {
    root: Option<Arc<File>>,
    /// In a container it has another PID.
    own_pid: u32,
    pub writer: Writer,
}

impl Writer {
    /// Ok(None) if there is no such map.
    pub fn open(&self, path: &Path) -> Result<Option<File>, Distrust> {
        let Some(file) = open_unless_link(path)? else { return Ok(None) };
        let Ok((status, written)) = file.metadata().and_then(|it| it.modified().map(|written| (it, written))) else {
            return Ok(None);
        };
        match () {
            () if status.nlink() > 1 => Err(Distrust::Link),
            () if ![0, nix::unistd::geteuid().as_raw()].iter().chain(&self.users).any(|&it| it == status.uid()) => {
                Err(Distrust::OtherOwner)
            }
            () if self.started.is_some_and(|it| written + SLACK < it)
                || self.ended_before.is_some_and(|it| written > it) =>
            {
                Err(Distrust::OtherProcess)
            }
            () => Ok(Some(file)),
        }
    }
}

pub(crate) fn open_unless_link(path: &Path) -> Result<Option<File>, Distrust> {
    let flags = nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK | nix::libc::O_NOCTTY;
    match File::options().read(true).custom_flags(flags).open(path) {
        Err(error) if error.raw_os_error() == Some(nix::libc::ELOOP) => Err(Distrust::Link),
        opened => Ok(opened.ok().filter(|file| file.metadata().is_ok_and(|it| it.is_file()))),
    }
}

impl LiveMap {
    /// If the process has already gone, it is taken to be one that began after `watching_since`.
    pub fn of(pid: u32, roots: &mut Roots, watching_since: SystemTime) -> Self {
        let read = |name: &str| {
            String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default()).into_owned()
        };
        let (status, stat) = (read("status"), read("stat"));
        let numbers = |name: &str| {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
            Vec::from_iter(line.split_whitespace().filter_map(|number| number.parse::<u32>().ok()))
        };
        // The start is the twentieth field after the name, in hundredths of a second.
        let ticks = stat.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(19)?.parse::<u64>().ok());
        let started =
            ticks.zip(boot_time()).map_or(watching_since, |(ticks, boot)| boot + Duration::from_millis(10 * ticks));
        let writer = Writer { users: numbers("Uid:"), started: Some(started), ended_before: None };
        Self { root: roots.of(pid), own_pid: numbers("NSpid:").pop().unwrap_or(pid), writer }
    }

    pub fn path(&self) -> PathBuf {
        self.root.as_deref().map_or("/".into(), path_of).join(format!("tmp/perf-{}.map", self.own_pid))
    }

    pub fn open(&self) -> Result<Option<File>, Gap> {
        self.writer.open(&self.path()).map_err(|why| Gap::DistrustedMap { pid: self.own_pid, why })
    }
}

pub(crate) fn boot_time() -> Option<SystemTime> {
    SystemTime::now().checked_sub(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?.into())
}
