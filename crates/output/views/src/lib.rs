//! Internal to stallscope: results as text, JSON, CSV, HTML and exports.
#![forbid(unsafe_code)]

pub mod browse;
pub mod catalog;
pub mod comparison;
mod data;
pub mod doctor;
pub mod events;
mod grid;
mod labels;
mod lines;
pub mod machine;
pub mod page;
mod parts;
pub mod profile;
pub mod query;
mod report;
pub mod scaling;
mod scaling_report;
pub mod stat;
mod steps;
mod text;
pub mod tuning;
pub mod units;
pub mod wording;

pub use data::{csv, json, ranks_of_report};
pub use lines::notes;
pub use lines::printable;
pub use report::{Report, WithMethod};
pub use scaling_report::{Failure, ScalingReport, SweepLog, place_of};
pub use text::{text, verdict};
