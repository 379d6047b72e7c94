//! Internal to stallscope: perf's metric expressions, and the groups of events that they need.
#![forbid(unsafe_code)]

mod error;
mod expression;
mod formula;
mod metric;
mod own;
mod schedule;
mod select;
mod world;

pub use error::MetricError;
pub use expression::check_syntax;
pub use formula::Formula;
pub use metric::Metric;
pub use own::{parse_definition, parse_definitions};
pub use schedule::{Counters, resolve_on, schedule};
pub use select::{for_diagnosis, select, topdown};
pub use world::{Machine, World};
