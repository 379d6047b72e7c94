//! Internal to stallscope: perf's metric expressions, and the groups of events that they need.
#![forbid(unsafe_code)]

mod diagnosis;
mod error;
mod expression;
mod formula;
mod machine_facts;
mod metric;
mod own;
mod resolve;
mod schedule;
mod select;
mod tree;

pub use diagnosis::{as_built_in, borrowed_for_diagnosis, for_diagnosis};
pub use error::MetricError;
pub use expression::check_syntax;
pub use formula::Formula;
pub use machine_facts::{Machine, MachineFacts};
pub use metric::{Metric, as_share};
pub use own::{parse_definition, parse_definitions};
pub use resolve::resolve_on;
pub use schedule::{Counters, schedule};
pub use select::{select, topdown};
pub use tree::{Node, Tree};
