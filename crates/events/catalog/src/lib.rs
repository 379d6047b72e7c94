//! Internal to stallscope: the events and metrics of each CPU, built in and from vendors' tables.
#![forbid(unsafe_code)]

mod built_in;
mod corrections;
mod cpu_id;
mod data_file;
mod entry;
mod layers;
mod models;
mod nearest;
mod store;
mod table;

pub use built_in::{Elsewhere, elsewhere};
pub use cpu_id::CpuId;
pub use entry::{ANY_CORE, EventInfo, Layer, MetricInfo, Part, PartKind, key};
pub use layers::Catalog;
pub use models::{Model, UnknownCpu};
pub use nearest::suggestion;
pub use store::{Store, StoreError};
pub use table::{Contents, Heading, Table};
