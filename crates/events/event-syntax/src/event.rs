//! An event, ready to be opened.

use std::fmt;

use crate::{Levels, Modifiers, Tool, TracefsGap, generic};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// As perf would print it.
    pub name: String,
    pub source: Source,
    pub modifiers: Modifiers,
    pub origin: Origin,
    pub unit: String,
    /// Turns a count into the unit.
    pub scale: f64,
    /// Events that were typed in one pair of braces have the same number.
    pub group: Option<usize>,
    pub cgroup: Option<String>,
    /// For sampling, if it was typed with the event.
    pub period: Option<u64>,
    /// Whether the kernel is left out only because this user may not count it.
    pub is_narrowed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// One for each type of core, or for each box of an uncore PMU.
    Counters(Vec<Encoding>),
    Tool(Tool),
    Absent(Absence),
}

/// Why a well-formed event cannot even be encoded here.
#[derive(Clone, Debug, PartialEq)]
pub enum Absence {
    Pmu { name: String, is_core: bool },
    Tracefs(TracefsGap),
}

/// Who vouches that the event exists.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// The kernel, under this usual name.
    Generic(String),
    /// sysfs or tracefs.
    Listed,
    /// Nobody, as the user typed its numbers; or it is one that any program moves.
    Code,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    pub pmu: String,
    pub pool: Pool,
    /// `type` in `perf_event_attr`.
    pub kind: u32,
    pub config: [u64; 4],
    pub breakpoint_access: u32,
    /// The CPUs that can open it, unless all can.
    pub cpus: Option<Vec<u32>>,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    Slots,
    /// Intel's top-down events are shares of the slots counter, and open only in a group that it leads.
    ShareOfSlots,
    /// AMD's IBS and Arm's SPE follow single instructions, and count nothing.
    OnlySamples,
}

/// The counters that an event competes for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    /// None: it always runs.
    Software,
    Core,
    Uncore,
}

impl Event {
    pub fn encodings(&self) -> &[Encoding] {
        if let Source::Counters(encodings) = &self.source { encodings } else { &[] }
    }

    pub fn pool(&self) -> Pool {
        self.encodings().first().map_or(Pool::Software, |encoding| encoding.pool)
    }

    pub fn generic_name(&self) -> Option<&str> {
        if let Origin::Generic(name) = &self.origin { Some(name) } else { None }
    }

    pub fn has_role(&self, role: Role) -> bool {
        self.encodings().iter().any(|encoding| encoding.role == role)
    }

    pub(crate) fn leads_share(&self, share: &Self) -> bool {
        self.has_role(Role::Slots) && (self.group, &self.cgroup) == (share.group, &share.cgroup)
    }

    pub fn is_clock(&self) -> bool {
        matches!(self.generic_name(), Some("task-clock" | "cpu-clock"))
    }

    /// Such an event reads 0 in user mode, however often it happened.
    pub fn happens_only_in_kernel(&self) -> bool {
        let is_tracepoint = self.encodings().iter().any(|encoding| encoding.kind == generic::TRACEPOINT);
        // System calls are traced with the caller's registers.
        is_tracepoint && !self.name.starts_with("syscalls:")
            || matches!(self.generic_name(), Some("context-switches" | "cpu-migrations" | "cgroup-switches"))
    }

    /// Leaves out the kernel, and says so in the name as perf does.
    pub fn narrow_to_user(&mut self) {
        self.name += if self.name.contains(['/', ':']) { "u" } else { ":u" };
        (self.modifiers.levels, self.is_narrowed) = (Some(Levels::USER), true);
    }

    /// One event for each PMU that this one is the sum of.
    pub fn unmerged(self) -> Vec<Self> {
        if self.encodings().len() < 2 {
            return vec![self];
        }
        let part = |encoding: &Encoding| Self {
            name: match encoding.pool {
                Pool::Core if !self.name.contains('/') => format!("{}/{}/", encoding.pmu, self.name),
                _ => format!("{} [{}]", self.name, encoding.pmu),
            },
            source: Source::Counters(vec![encoding.clone()]),
            ..self.clone()
        };
        self.encodings().iter().map(part).collect()
    }
}

impl Encoding {
    pub(crate) const SLOTS: u64 = 0x400;

    /// The event without which it does not open.
    pub fn needed_leader(&self) -> Option<Self> {
        (self.role == Role::ShareOfSlots).then(|| Self {
            config: [Self::SLOTS, 0, 0, 0],
            role: Role::Slots,
            ..self.clone()
        })
    }

    pub(crate) fn software(pmu: &str, kind: u32, config: u64) -> Self {
        Self {
            pmu: pmu.into(),
            pool: Pool::Software,
            kind,
            config: [config, 0, 0, 0],
            breakpoint_access: 0,
            cpus: None,
            role: Role::Plain,
        }
    }

    /// Counts nothing. It shows what the kernel allows, and carries records.
    pub fn dummy() -> Self {
        Self::software("software", generic::SOFTWARE, 9)
    }

    pub fn cpu_clock() -> Self {
        Self::software("software", generic::SOFTWARE, 0)
    }

    pub fn covers(&self, cpu: u32) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu))
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} type={} config={:#x}", self.pmu, self.kind, self.config[0])?;
        let mut extra = self.config.iter().enumerate().skip(1).filter(|(_, value)| **value != 0);
        extra.try_for_each(|(index, value)| write!(out, " config{index}={value:#x}"))
    }
}
