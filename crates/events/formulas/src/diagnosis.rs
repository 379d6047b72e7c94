//! The metrics that `diagnose` judges by.

use std::collections::BTreeSet;

use stallscope_catalog::{Catalog, Layer, MetricInfo, elsewhere};

const NAMES: &str = "ipc frontend_bound bad_speculation backend_bound retiring memory_bound core_bound \
    l2_miss_stalls l3_miss_stalls store_stalls tlb_walk_cycles divider_cycles fp_assist_cost l2_mpki mispredict_cost \
    miss_cost bus_utilization memory_bandwidth";

/// Those that are built in.
pub fn for_diagnosis(catalog: &Catalog) -> Vec<MetricInfo> {
    let own = catalog.built_in_metrics();
    let has_controllers = own.iter().any(|metric| metric.name == "memory_bandwidth");
    let names =
        Vec::from_iter(NAMES.split_whitespace().chain((!has_controllers).then_some("memory_bandwidth_estimate")));
    own.iter().filter(|metric| !metric.is_estimate && names.contains(&&*metric.name)).cloned().collect()
}

/// The vendor's metrics for the shares that are not built in for this CPU. A table that cannot be read gives none.
pub fn borrowed_for_diagnosis(catalog: &Catalog) -> Vec<MetricInfo> {
    let own = catalog.built_in_metrics();
    let cores = BTreeSet::from_iter(own.iter().map(|metric| &*metric.pmu));
    let shares = NAMES.split_whitespace().filter_map(elsewhere).filter(|known| known.is_share);
    let borrowed = shares.flat_map(|known| {
        let lacking = cores.iter().filter(|core| own.iter().all(|it| (&*it.name, &*it.pmu) != (known.name, core)));
        let find = |core: &&str| {
            let mut found = [known.name]
                .into_iter()
                .chain(known.also.clone())
                .filter_map(|name| catalog.metric_within(Layer::User, core, name).ok()?);
            found.find(|metric| metric.layer != Layer::BuiltIn && metric.pmu == *core && metric.is_in_percent())
        };
        Vec::from_iter(lacking.filter_map(find))
    });
    borrowed.collect()
}

/// A value under its built-in name, with a vendor's percentage as a share. None for one that no share can have.
pub fn as_built_in(metric: &MetricInfo, value: f64) -> Option<(String, f64)> {
    if metric.layer == Layer::BuiltIn {
        return Some((metric.name.clone(), value));
    }
    Some((elsewhere(&metric.name)?.name.into(), crate::as_share(metric.in_unit(value) / 100.0)?))
}
