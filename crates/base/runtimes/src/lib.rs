//! Internal to stallscope: what is known of each language runtime and system library, as one record each.
//!
//! Only the interfaces of libraries are matched, never a program's own names.
#![forbid(unsafe_code)]

mod known;
mod runtime;

pub use known::{RUNTIMES, runtime_of};
pub use runtime::{Advice, Kind, Naming, Runtime};
