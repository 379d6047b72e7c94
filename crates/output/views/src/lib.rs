//! Internal to stallscope: results as text, JSON, CSV, HTML and exports.
#![forbid(unsafe_code)]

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
pub mod scaling;
pub mod stat;
mod text;

pub use data::{csv, json, ranks_of_report};
pub use lines::notes;
pub use lines::printable;
pub use text::{text, verdict};
