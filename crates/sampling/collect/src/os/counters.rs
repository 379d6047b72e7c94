//! One thread's state and running totals.

use std::fs::File;
use std::os::unix::fs::FileExt;

use procfs::FromRead;
use procfs::process::{Schedstat, Stat};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counters {
    pub running_ns: u64,
    pub queued_ns: u64,
    pub system_ns: u64,
    pub faults: u64,
    /// How often it came onto a CPU. It is 0 on kernels without scheduler statistics.
    pub switches: u64,
}

impl Counters {
    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            running_ns: with(self.running_ns, other.running_ns),
            queued_ns: with(self.queued_ns, other.queued_ns),
            system_ns: with(self.system_ns, other.system_ns),
            faults: with(self.faults, other.faults),
            switches: with(self.switches, other.switches),
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    pub fn max(self, other: Self) -> Self {
        self.combine(other, u64::max)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Reading {
    pub counters: Counters,
    pub state: char,
    pub name: String,
    pub parent_pid: u32,
    /// Where code and stack begin, which changes at an exec.
    pub layout: (u64, u64),
}

/// The files stay open, which makes a look several times cheaper.
pub(crate) struct TaskFiles {
    folder: String,
    stat: Option<File>,
    schedstat: Option<File>,
}

impl TaskFiles {
    pub fn new(pid: u32, tid: u32) -> Self {
        Self { folder: format!("/proc/{pid}/task/{tid}"), stat: None, schedstat: None }
    }

    pub fn folder(&self) -> &str {
        &self.folder
    }

    /// Gives the descriptors back, for a program with more threads than we may open files.
    pub fn close(&mut self) {
        (self.stat, self.schedstat) = (None, None);
    }

    pub fn has_not_run_since(&mut self, earlier: &Reading) -> bool {
        let now = read::<Schedstat>(&mut self.schedstat, &self.folder, "schedstat");
        now.is_some_and(|now| {
            now.pcount > 0
                && (now.sum_exec_runtime, now.pcount) == (earlier.counters.running_ns, earlier.counters.switches)
        })
    }

    pub fn read(&mut self) -> Option<Reading> {
        // Kernels that keep no such statistics show zeros.
        let scheduler =
            read::<Schedstat>(&mut self.schedstat, &self.folder, "schedstat").filter(|stats| stats.pcount > 0);
        let stat = read::<Stat>(&mut self.stat, &self.folder, "stat")?;
        let tick_ns = 1_000_000_000 / procfs::ticks_per_second();
        let counters = Counters {
            running_ns: scheduler.as_ref().map_or((stat.utime + stat.stime) * tick_ns, |stats| stats.sum_exec_runtime),
            queued_ns: scheduler.as_ref().map_or(0, |stats| stats.run_delay),
            system_ns: stat.stime * tick_ns,
            faults: stat.minflt + stat.majflt,
            switches: scheduler.as_ref().map_or(0, |stats| stats.pcount),
        };
        Some(Reading {
            counters,
            state: stat.state,
            layout: (stat.startcode, stat.startstack),
            parent_pid: stat.ppid as u32,
            name: stat.comm,
        })
    }
}

fn read<T: FromRead>(file: &mut Option<File>, folder: &str, name: &str) -> Option<T> {
    if file.is_none() {
        *file = File::open(format!("{folder}/{name}")).ok();
    }
    let mut buffer = [0; 1200];
    let length = file.as_ref()?.read_at(&mut buffer, 0).ok()?;
    T::from_read(&buffer[..length]).ok()
}
