//! Internal to stallscope: opens events in groups that can run, reads them, and explains what is missing.
#![forbid(unsafe_code)]

mod host;
mod kit;
mod lanes;
mod meter;
mod plan;
mod refusal;
mod sampling;
mod scope;
mod stopwatch;
mod value;

pub use host::Host;
pub use kit::Kit;
pub use meter::{Meter, Span};
pub use plan::{Group, Plan};
pub use sampling::{CallGraph, Rate, SamplePlan, Sampler, Wish};
pub use scope::{Scope, Split, Subject};
