//! Internal to stallscope: counts and checks as plain data, with their coverage or their reason. No I/O.
#![forbid(unsafe_code)]

mod average;
mod checkup;
mod counter_report;
mod drill;
mod mean;
mod metric;
mod ratio;
mod reason;
mod table;

pub use average::Average;
pub use checkup::{Check, Checkup, Status};
pub use counter_report::{Answer, CounterReport, Trial};
pub use drill::Drill;
pub use mean::Mean;
pub use metric::{MetricRow, metric_rows};
pub use ratio::{Ratio, Ratios};
pub use reason::{Need, Reason};
pub use table::{Count, Mark, Note, Place, RegionCounts, Row, Stretch, Summary, Table, Value};
