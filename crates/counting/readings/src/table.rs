//! What was counted, and how far each value can be trusted.

use std::fmt;

use crate::{Mean, Reason};

/// The kernel rotates events every 1 to 4 ms, and an estimate needs some ten turns.
const THIN_RUNNING_NS: u64 = 40_000_000;
const THIN_COVERAGE: f64 = 0.05;
/// With this much, little is left to estimate.
const AMPLE_COVERAGE: f64 = 0.9;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Measured(f64),
    /// Scaled up from the part of the time in which it was counted.
    Estimated(f64),
    /// The count of a part, which says nothing of the rest.
    Partial(f64),
    Missing(Reason),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Count {
    pub value: Value,
    pub running_ns: u64,
    /// The share of the time in which it was counted.
    pub coverage: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Whole,
    Cpu(u32),
    Thread { tid: u32, name: String },
    Core { socket: i32, die: i32, core: i32 },
    Die { socket: i32, die: i32 },
    Socket(i32),
    Node(i32),
    Region(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// An index into the events that were asked for.
    pub event: usize,
    pub place: Place,
    /// How many CPUs were summed.
    pub cpus: usize,
    pub count: Count,
    /// Over repeated runs, the standard error as a share of the mean.
    pub spread: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Note {
    pub event: Option<usize>,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub rows: Vec<Row>,
    /// For how long counting was switched on.
    pub elapsed_ns: u64,
    pub notes: Vec<Note>,
}

/// The totals of one run, or the means of several.
#[derive(Clone, Debug)]
pub struct Summary {
    pub table: Table,
    pub elapsed_ns: Mean,
    /// Of the command, if one was counted to its end.
    pub user_and_system_ns: Option<[f64; 2]>,
    pub regions: Vec<RegionCounts>,
}

/// What all threads counted inside a region that the program named.
#[derive(Clone, Debug)]
pub struct RegionCounts {
    pub path: String,
    pub calls: f64,
    pub threads: usize,
    /// Of all threads together. The table has that of the busiest.
    pub thread_ns: f64,
    pub table: Table,
}

/// What one thread counted between two samples of a leading event.
#[derive(Clone, Debug, PartialEq)]
pub struct Stretch {
    pub end_ns: u64,
    pub table: Table,
    pub mark: Option<Mark>,
}

/// Why a stretch is not simply one period of the leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The kernel stopped the leader for a while.
    Throttled,
    /// Samples were dropped, so it spans several periods.
    Lost,
    /// The thread had run for a while before its counting began.
    Late,
    /// What all threads counted after their last samples.
    Rest,
}

impl Mark {
    pub fn name(self) -> &'static str {
        match self {
            Self::Throttled => "throttled",
            Self::Lost => "lost",
            Self::Late => "late",
            Self::Rest => "rest",
        }
    }
}

impl Count {
    pub fn measured(value: f64, running_ns: u64) -> Self {
        Self { value: Value::Measured(value), running_ns, coverage: 1.0 }
    }

    /// As in perf, only an event that waited for a counter in vain has less than full coverage.
    pub fn missing(reason: Reason) -> Self {
        let coverage = if reason.is_starvation() { 0.0 } else { 1.0 };
        Self { value: Value::Missing(reason), running_ns: 0, coverage }
    }

    pub fn number(&self) -> Option<f64> {
        match self.value {
            Value::Measured(number) | Value::Estimated(number) | Value::Partial(number) => Some(number),
            Value::Missing(_) => None,
        }
    }

    pub fn reason(&self) -> Option<&Reason> {
        if let Value::Missing(reason) = &self.value { Some(reason) } else { None }
    }

    /// Whether it is an estimate from too little.
    pub fn is_thin(&self) -> bool {
        matches!(self.value, Value::Estimated(_)) && (self.is_brief() || self.coverage < THIN_COVERAGE)
    }

    pub(crate) fn is_brief(&self) -> bool {
        self.running_ns < THIN_RUNNING_NS && self.coverage < AMPLE_COVERAGE
    }
}

impl Row {
    pub fn new(event: usize, place: Place, count: Count) -> Self {
        Self { event, place, cpus: 1, count, spread: None }
    }
}

impl Note {
    pub fn general(text: impl Into<String>) -> Self {
        Self { event: None, text: text.into() }
    }

    pub fn on(event: usize, text: impl Into<String>) -> Self {
        Self { event: Some(event), text: text.into() }
    }
}

impl Place {
    pub fn spans_cpus(&self) -> bool {
        matches!(self, Self::Core { .. } | Self::Die { .. } | Self::Socket(_) | Self::Node(_))
    }
}

impl Table {
    /// Puts the rows in perf's order.
    pub fn sort(&mut self) {
        self.rows.sort_by(|a, b| match a.place {
            Place::Thread { .. } => {
                let size = |row: &Row| row.count.number().unwrap_or(-1.0);
                a.event.cmp(&b.event).then(size(b).total_cmp(&size(a))).then(a.place.cmp(&b.place))
            }
            _ if a.place.spans_cpus() => (&a.place, a.event).cmp(&(&b.place, b.event)),
            _ => (a.event, &a.place).cmp(&(b.event, &b.place)),
        });
    }

    /// The rows whose value was wanted and could not be had.
    pub fn failures(&self) -> impl Iterator<Item = (&Row, &Reason)> {
        self.rows.iter().filter_map(|row| Some((row, row.count.reason().filter(|reason| reason.is_failure())?)))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Whole => Ok(()),
            Self::Cpu(cpu) => write!(out, "CPU{cpu}"),
            Self::Thread { tid, name } => write!(out, "{name}-{tid}"),
            Self::Core { socket, die, core } => write!(out, "S{socket}-D{die}-C{core}"),
            Self::Die { socket, die } => write!(out, "S{socket}-D{die}"),
            Self::Socket(socket) => write!(out, "S{socket}"),
            Self::Node(node) => write!(out, "N{node}"),
            Self::Region(path) => out.write_str(path),
        }
    }
}
