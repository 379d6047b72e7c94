//! The flags and values that several commands share, so that each means one thing everywhere.

mod cpu;
mod metrics;
mod target;
mod values;

pub use cpu::{CpuModel, ExtraTables, catalog_of, this_cpu};
pub use metrics::Metrics;
pub use target::{Cpus, Modes, Whose, parse_cpus};
pub use values::{Source, fill, parse_positive_time, parse_time};
