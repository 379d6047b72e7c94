//! Internal to stallscope: opens events in groups that can run, reads them, and explains what is missing.
#![forbid(unsafe_code)]

mod host;
mod lanes;
mod meter;
mod plan;
mod questions;
mod refusal;
mod sampling;
mod scope;
mod selection;
mod stopwatch;
mod thread_counters;
mod value;

pub use host::Host;
pub use meter::{Meter, Span};
pub use plan::{Group, Plan};
pub use sampling::{CallGraph, Rate, SamplePlan, Sampler, Wish};
pub use scope::{Scope, Split, Subject};
pub use thread_counters::ThreadCounters;
