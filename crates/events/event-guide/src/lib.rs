//! Internal to stallscope: answers questions about the events and metrics of any CPU, as plain data.
#![forbid(unsafe_code)]

mod codes;
mod explain;
mod list;

pub use codes::{Decoding, Encoded};
pub use explain::{Explanation, Relative};
pub use list::Listed;
use stallscope_catalog::{Catalog, StoreError};
use stallscope_event_syntax::{EventError, Resolver, TracefsGap};
use stallscope_formulas::{Machine, MetricError};
use stallscope_machine::Pmu;
use stallscope_pmu::Host;

pub struct Guide<'a> {
    catalog: &'a Catalog,
    /// This machine, unless the questions are about another CPU.
    host: Option<&'a Host>,
    pmus: Vec<Pmu>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Event(#[from] EventError),
    #[error(transparent)]
    Metric(#[from] MetricError),
    #[error(transparent)]
    Catalog(#[from] StoreError),
    #[error("{0}")]
    Question(String),
}

impl<'a> Guide<'a> {
    /// A VM without a PMU gets the answers of its CPU all the same.
    pub fn new(catalog: &'a Catalog, host: Option<&'a Host>) -> Self {
        let mut pmus = host.map_or_else(|| vec![Pmu::software()], |host| host.pmus.clone());
        if !pmus.iter().any(|pmu| pmu.is_core) {
            pmus.extend(catalog.core_pmus());
        }
        Self { catalog, host, pmus }
    }

    pub fn resolver(&self) -> Resolver<'_> {
        let find_tracefs =
            self.host.map_or::<fn() -> _, _>(|| Err(TracefsGap::Unmounted), |host| host.resolver().find_tracefs);
        Resolver { pmus: &self.pmus, find_tracefs, catalog: self.catalog }
    }

    /// Its model, and its ID.
    pub fn cpu(&self) -> String {
        format!("{} ({})", self.catalog.model().title, self.catalog.cpu())
    }

    fn machine<'r>(&'r self, resolver: &'r Resolver) -> Machine<'r> {
        Machine { resolver, root: self.host.map(|host| &*host.root), counts_whole_cpus: false }
    }
}
