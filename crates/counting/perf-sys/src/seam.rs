//! What counting needs from the kernel. Tests stand in here, to refuse, multiplex or starve.

use std::io;
use std::os::fd::BorrowedFd;

use stallscope_event_syntax::{Encoding, Modifiers};

pub trait Kernel {
    type Counter: Counter;

    fn open(&self, request: &Request, site: Site, leader: Option<&Self::Counter>) -> io::Result<Self::Counter>;

    /// Does a fraction of a millisecond of varied work on this thread, on one of `cpus` if given.
    /// False if it may run on none of them.
    fn exercise(&self, cpus: Option<&[u32]>) -> bool;
}

pub trait Counter {
    /// Switching a leader switches its group, and the copies that threads inherited.
    fn set_enabled(&self, enabled: bool) -> io::Result<()>;

    /// None if it is pinned and found no counter.
    fn read(&self) -> io::Result<Option<Reading>>;
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub encoding: &'a Encoding,
    pub modifiers: Modifiers,
    pub inherit: bool,
    /// For a leader. Otherwise it stays off until it is enabled.
    pub starts_at_exec: bool,
    /// Every member of a group that samples needs this, since they must share a clock.
    pub sampling: Option<Sampling>,
    /// For samples that go into a perf.data, instead of `sampling`.
    pub layout: Option<Layout>,
}

/// The masks are those of `perf_event_attr`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Layout {
    /// With 0 it is only read.
    pub period: u64,
    /// Whether `period` is samples a second.
    pub is_frequency: bool,
    pub precision: u8,
    pub sample_type: u64,
    pub read_format: u64,
    pub branch_filter: u64,
    pub user_registers: u64,
    pub stack_bytes: u32,
    /// Leave the user's frames out of the call chain, since they are found another way.
    pub skips_user_chain: bool,
    /// Also report names, forks, exits and mappings of code.
    pub tracks: bool,
    pub tracks_data: bool,
    /// Put build IDs into mappings, which needs Linux 5.12.
    pub build_ids: bool,
    pub is_monotonic: bool,
    /// Also report context switches.
    pub switches: bool,
}

/// Records start with the thread, the time and the ID of the thread's own copy of the event.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampling {
    /// With 0 it takes no samples.
    pub period: u64,
    pub reads_group: bool,
    /// Also report forks, exits and names.
    pub threads: bool,
    /// Wake a reader of its ring for every record.
    pub wakes: bool,
}

/// Whose events are counted.
#[derive(Clone, Copy, Debug)]
pub enum Site<'a> {
    Thread(u32),
    ThreadOnCpu(u32, u32),
    Cpu(u32),
    CgroupOnCpu(BorrowedFd<'a>, u32),
}

/// The count is of the running time alone, which multiplexing makes shorter than the enabled time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub count: u64,
    pub enabled_ns: u64,
    pub running_ns: u64,
}

impl<'a> Request<'a> {
    pub fn new(encoding: &'a Encoding, modifiers: Modifiers) -> Self {
        Self { encoding, modifiers, inherit: false, starts_at_exec: false, sampling: None, layout: None }
    }
}

impl Site<'_> {
    pub const THIS_THREAD: Self = Self::Thread(0);

    pub fn is_cpu_wide(self) -> bool {
        matches!(self, Self::Cpu(_) | Self::CgroupOnCpu(..))
    }
}

impl Reading {
    pub fn plus(self, more: Self) -> Self {
        Self {
            count: self.count.saturating_add(more.count),
            enabled_ns: self.enabled_ns.saturating_add(more.enabled_ns),
            running_ns: self.running_ns.saturating_add(more.running_ns),
        }
    }

    #[inline]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            count: self.count.saturating_sub(earlier.count),
            enabled_ns: self.enabled_ns.saturating_sub(earlier.enabled_ns),
            running_ns: self.running_ns.saturating_sub(earlier.running_ns),
        }
    }
}
