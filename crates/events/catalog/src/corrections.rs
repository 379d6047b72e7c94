//! Mends what the vendors' tables mean otherwise than the kernel or perf's language does.
//!
//! This is done as entries are read, so that tables which were installed earlier are mended too.

use crate::{EventInfo, Layer, MetricInfo};

/// Intel numbers Skymont's fixed top-down counters as unit masks of event 0. The kernel knows them only by the codes that
/// count the same on general counters (`intel_skt_event_constraints`).
const FIXED_TOP_DOWN: [(&str, &str); 3] = [
    ("event=0x0,umask=0x5", "event=0x73"),
    ("event=0x0,umask=0x6", "event=0x9c,umask=0x1"),
    ("event=0x0,umask=0x7", "event=0xc2,umask=0x2"),
];
const TSC_HERTZ: &str = "#system_tsc_freq";

pub(crate) fn of_event(event: EventInfo) -> EventInfo {
    match FIXED_TOP_DOWN.iter().find(|(theirs, _)| event.is_in_core() && event.terms == *theirs) {
        Some((_, terms)) => EventInfo { terms: (*terms).into(), ..event },
        None => event,
    }
}

/// In Intel's top-down metrics, whose names alone start with a capital, the TSC's frequency stands for its ticks in the run.
pub(crate) fn of_metric(metric: MetricInfo) -> MetricInfo {
    if metric.layer != Layer::Perfmon || !metric.name.starts_with(char::is_uppercase) {
        return metric;
    }
    MetricInfo { expression: metric.expression.replace(TSC_HERTZ, &format!("({TSC_HERTZ} * duration_time)")), ..metric }
}
