//! Event lists.
#![no_main]

use stallscope_catalog::{Catalog, CpuId};
use stallscope_event_syntax::{Resolver, TracefsGap};

thread_local!(static CATALOG: Catalog = Catalog::of_cpu(CpuId::parse("06-55").expect("an ID")));

libfuzzer_sys::fuzz_target!(|list: &str| {
    CATALOG.with(|catalog| {
        let resolver = Resolver { pmus: &catalog.core_pmus(), find_tracefs: || Err(TracefsGap::Unmounted), catalog };
        let _ = resolver.extend(&mut Vec::new(), list).map_err(|error| error.to_string());
    });
});
