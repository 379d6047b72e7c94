//! Finds the metrics that names and groups stand for.

use stallscope_catalog::{Catalog, MetricInfo, elsewhere, suggestion};

use crate::MetricError;

/// Each name is looked for in the layers in turn, and then among other tools' names for our own metrics.
pub fn select(catalog: &Catalog, names: &[String]) -> Result<Vec<MetricInfo>, MetricError> {
    let mut chosen: Vec<MetricInfo> = Vec::new();
    for name in names {
        let found = find(catalog, name)?;
        if found.is_empty() {
            return Err(unknown(catalog, name)?);
        }
        for metric in found {
            if !chosen.contains(&metric) {
                chosen.push(metric);
            }
        }
    }
    chosen.sort_by(|a, b| b.pmu.cmp(&a.pmu));
    Ok(chosen)
}

fn find(catalog: &Catalog, name: &str) -> Result<Vec<MetricInfo>, MetricError> {
    let is_meant =
        |metric: &&MetricInfo| metric.groups.iter().chain([&metric.name]).any(|known| known.eq_ignore_ascii_case(name));
    let in_first_layer = |metrics: &[MetricInfo]| {
        let layer = metrics.iter().find(is_meant).map(|metric| metric.layer);
        Vec::from_iter(metrics.iter().filter(is_meant).filter(|metric| Some(metric.layer) == layer).cloned())
    };
    let mut found = in_first_layer(&[&catalog.user_metrics, catalog.built_in_metrics()].concat());
    if found.is_empty() {
        found = in_first_layer(&catalog.metrics()?);
    }
    if found.is_empty() {
        let is_alias = |metric: &&MetricInfo| metric.also.iter().any(|known| known.eq_ignore_ascii_case(name));
        found.extend(catalog.built_in_metrics().iter().filter(is_alias).cloned());
    }
    // A CPU whose memory controllers we cannot count has only the estimate.
    match elsewhere(name).filter(|_| found.is_empty()).and_then(|other| other.instead) {
        Some(instead) => find(catalog, instead),
        None => Ok(found),
    }
}

fn unknown(catalog: &Catalog, name: &str) -> Result<MetricError, MetricError> {
    let title = &catalog.model().title;
    Ok(MetricError::Invalid(match elsewhere(name).filter(|other| !other.is_event) {
        Some(other) => format!(
            "{title} has no metric `{name}`; `stallscope events explain {}` says what comes closest",
            other.name
        ),
        None => {
            let known =
                catalog.metrics()?.into_iter().flat_map(|metric| metric.groups.into_iter().chain([metric.name]));
            let advice = suggestion(name, known).unwrap_or("`stallscope events list metric` shows them".into());
            let tables = catalog.missing_tables().map(|text| format!("\n{text}")).unwrap_or_default();
            format!("{title} has no metric or group `{name}`; {advice}{tables}")
        }
    }))
}

/// The names of the groups down to a level. Levels beyond the built-in ones come from the vendor's tables.
pub fn topdown(catalog: &Catalog, level: u8) -> Result<Vec<String>, MetricError> {
    let groups = Vec::from_iter((1..=level).map(|level| format!("TopdownL{level}")));
    for (deepest, group) in groups.iter().enumerate() {
        if find(catalog, group)?.is_empty() {
            let title = &catalog.model().title;
            let tables = catalog.missing_tables().map(|text| format!("\n{text}")).unwrap_or_default();
            return Err(MetricError::Invalid(match deepest {
                0 => format!("{title} has no top-down metrics; `stallscope diagnose` needs none{tables}"),
                _ => format!("top-down goes to level {deepest} on {title}{tables}"),
            }));
        }
    }
    Ok(groups)
}
