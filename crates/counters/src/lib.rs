//! Hardware counters, metrics and named regions from inside a program, on Linux.
//!
//! ```
//! use stallscope_counters::{Counters, Value, region};
//!
//! let counters = Counters::open("task-clock,instructions,ipc")?;
//! let (sum, counts) = counters.measure(|| (0..1_000_000u64).map(std::hint::black_box).sum::<u64>());
//! match counts.get("instructions") {
//!     Some(Value::Missing(reason)) => println!("{sum}, but no count: {reason}"),
//!     _ => println!("{counts}"),
//! }
//!
//! // `stallscope stat` and `stallscope diagnose` report this by name. Alone, it costs a nanosecond.
//! let _solving = region("solve");
//! # Ok::<(), stallscope_counters::Error>(())
//! ```
//!
//! The feature `trace` adds the module of that name, which gives counters to the spans of `tracing`.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod counters;
mod counts;
mod region;
mod selection;
#[cfg(feature = "trace")]
pub mod trace;

use std::fmt;

pub use counters::{Counters, Measurement};
pub use counts::{Counts, Value};
pub use region::{Region, begin_region, end_region, is_measured, region};

/// Something that was asked for makes no sense. The text says what, and what to do.
///
/// An event that this machine cannot count is no error, but a [`Value::Missing`].
#[derive(Debug)]
pub struct Error(String);

impl Error {
    fn of(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
