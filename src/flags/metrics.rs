//! The flags that choose and define metrics.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use stallscope_catalog::Catalog;
use stallscope_formulas::{parse_definition, parse_definitions};

use super::ExtraTables;

#[derive(Args)]
pub struct Metrics {
    /// Metrics or groups of them, such as ipc,Cache,memory_bandwidth; `stallscope list metric` shows them
    #[arg(short = 'M', long, value_name = "LIST", value_delimiter = ',')]
    metrics: Vec<String>,
    /// A metric of your own, such as 'faults_per_ms = 1e6 * page-faults / cpu-clock'
    #[arg(long, value_name = "NAME=EXPR")]
    metric: Vec<String>,
    /// A file of such metrics, one on each line. With -M, only those that it names are used
    #[arg(long, value_name = "FILE")]
    metric_file: Vec<PathBuf>,
    #[command(flatten)]
    tables: ExtraTables,
}

impl Metrics {
    pub fn is_empty(&self) -> bool {
        self.metrics.is_empty() && self.metric.is_empty() && self.metric_file.is_empty()
    }

    /// Returns the names that are wanted. The user's own go into the catalog, so that they can name each other.
    pub fn add_to(&self, catalog: &mut Catalog) -> Result<Vec<String>> {
        self.tables.add_to(catalog)?;
        for text in &self.metric {
            catalog.user_metrics.push(parse_definition(text, "--metric")?);
        }
        for path in &self.metric_file {
            let name = path.display().to_string();
            let text = crate::input::read_text(path).with_context(|| format!("cannot read {name}"))?;
            catalog.user_metrics.extend(parse_definitions(&text, &name)?);
        }
        let own = if self.metrics.is_empty() { usize::MAX } else { self.metric.len() };
        let own = catalog.user_metrics.iter().take(own).map(|metric| metric.name.clone());
        Ok(self.metrics.iter().map(|name| name.trim().to_owned()).chain(own).collect())
    }
}
