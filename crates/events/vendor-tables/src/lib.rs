//! Internal to stallscope: turns the event tables of Linux, Intel and Arm into the catalog's own.
#![forbid(unsafe_code)]

mod arm;
mod fetch;
mod folder;
mod linux;
mod perfmon;
mod perfmon_metrics;
mod record;
mod tree;

pub use fetch::{Fetched, fetch};
pub use folder::read_folder;
pub use tree::Error;
