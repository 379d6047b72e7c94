//! The output of `perf stat`, and its verdict.
#![no_main]

use stallscope_catalog::{Catalog, CpuId};

// Without one, each log is tried against every CPU.
thread_local!(static CATALOG: Catalog = Catalog::of_cpu(CpuId::parse("06-55").expect("an ID")));

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(log) = CATALOG.with(|catalog| stallscope_stat_log::read(text, Some(catalog))) {
        stallscope_views::text(&stallscope_verdict::diagnose_log(&log).into());
    }
});
