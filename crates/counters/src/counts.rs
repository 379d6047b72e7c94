//! What a measurement found.

use std::fmt;
use std::time::Duration;

/// One event's or metric's value. Clocks are in nanoseconds, and metrics in the units that `stallscope stat` shows.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// It was counted all the time.
    Measured(f64),
    /// It had to share a counter, and is scaled up.
    #[non_exhaustive]
    Estimated {
        /// For the whole time.
        value: f64,
        /// The share of the time in which it was counted.
        coverage: f64,
    },
    /// Only some types of core have it, so it says nothing of the time on the others.
    #[non_exhaustive]
    Partial {
        /// Not scaled.
        value: f64,
        /// The share of the time in which it was counted.
        coverage: f64,
    },
    /// Why there is no value, and what would bring one.
    Missing(String),
}

/// The values of one measurement: the events in the order of their names, and then the metrics.
#[derive(Clone, Debug, PartialEq)]
pub struct Counts {
    pub(crate) values: Vec<(String, Value)>,
    pub(crate) elapsed: Duration,
}

impl Value {
    /// None if it is missing.
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Measured(value) | Self::Estimated { value, .. } | Self::Partial { value, .. } => Some(value),
            Self::Missing(_) => None,
        }
    }

    /// The share of the time in which it was counted, from 0 to 1.
    pub fn coverage(&self) -> f64 {
        match *self {
            Self::Measured(_) => 1.0,
            Self::Estimated { coverage, .. } | Self::Partial { coverage, .. } => coverage,
            Self::Missing(_) => 0.0,
        }
    }
}

impl Counts {
    /// None if nothing of that name was opened. A group of metrics gives its members, each under its own name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Each name with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The time on the wall.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let decimals = |value: &f64| if value.fract() == 0.0 || value.abs() >= 1000.0 { 0 } else { 3 };
        let counted = 100.0 * self.coverage();
        match self {
            Self::Measured(value) => write!(out, "{value:.*}", decimals(value)),
            Self::Estimated { value, .. } => write!(out, "{value:.*} (estimated from {counted:.0}%)", decimals(value)),
            Self::Partial { value, .. } => write!(out, "{value:.*} (in {counted:.0}% of the time)", decimals(value)),
            Self::Missing(reason) => write!(out, "missing: {reason}"),
        }
    }
}

/// A line for each value.
impl fmt::Display for Counts {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let width = self.iter().map(|(name, _)| name.len()).fold("elapsed".len(), usize::max).min(64);
        self.iter().try_for_each(|(name, value)| writeln!(out, "{name:width$}  {value}"))?;
        write!(out, "{:width$}  {:?}", "elapsed", self.elapsed)
    }
}
