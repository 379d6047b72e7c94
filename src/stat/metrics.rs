//! Works out from the flags which metrics are shown.

use anyhow::{Context, Result};
use stallscope_catalog::{Catalog, MetricInfo};
use stallscope_metrics::{parse_definition, parse_definitions, select, topdown};

use super::Stat;

/// The user's own go into the catalog too, so that they can name each other.
pub fn wanted(flags: &Stat, catalog: &mut Catalog) -> Result<Vec<MetricInfo>> {
    for text in &flags.metric {
        catalog.user_metrics.push(parse_definition(text, "--metric")?);
    }
    for path in &flags.metric_file {
        let name = path.display().to_string();
        let text = crate::input::read_text(path).with_context(|| format!("cannot read {name}"))?;
        catalog.user_metrics.extend(parse_definitions(&text, &name)?);
    }
    let level = flags.td_level.or(flags.topdown.then_some(1));
    let mut names = level.map(|level| topdown(catalog, level.max(1))).transpose()?.unwrap_or_default();
    names.extend(flags.metrics.iter().map(|name| name.trim().to_owned()));
    // With -M, a file is a library to choose from.
    let shown = if flags.metrics.is_empty() { usize::MAX } else { flags.metric.len() };
    names.extend(catalog.user_metrics.iter().take(shown).map(|metric| metric.name.clone()));
    if names.is_empty() && flags.metric_only {
        names.extend(["ipc", "branch_miss_rate"].map(String::from));
    }
    Ok(select(catalog, &names)?)
}
