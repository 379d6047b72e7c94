//! Adds readings up into one value.

use stallscope_perf_sys::Reading;
use stallscope_readings::{Count, Value};

/// Counters of several core types are read one after another, so their times differ a little.
const FULL_COVERAGE: f64 = 0.998;

/// A thread runs on one type of core at a time. Its counts and running times there add up, and
/// only the time in which none of them ran is left to estimate.
pub(crate) fn across_core_types(readings: impl Iterator<Item = Reading>) -> Reading {
    let (mut sum, mut types) = (Reading::default(), 0);
    for Reading { count, enabled_ns, running_ns } in readings {
        (sum.count, sum.running_ns, types) =
            (sum.count.saturating_add(count), sum.running_ns.saturating_add(running_ns), types + 1);
        sum.enabled_ns = sum.enabled_ns.max(enabled_ns);
    }
    let is_full = types > 1 && sum.running_ns as f64 >= FULL_COVERAGE * sum.enabled_ns as f64;
    Reading { enabled_ns: if is_full { sum.running_ns } else { sum.enabled_ns.max(sum.running_ns) }, ..sum }
}

/// Each thread or CPU is scaled by its own coverage. None if nothing was counted.
pub(crate) fn total(readings: &[Reading], scales: bool) -> Option<Count> {
    let sum = |part: fn(&Reading) -> f64| readings.iter().map(part).sum::<f64>();
    let (raw, enabled, running) = (sum(|r| r.count as f64), sum(|r| r.enabled_ns as f64), sum(|r| r.running_ns as f64));
    if running == 0.0 && raw == 0.0 {
        return None;
    } else if running >= enabled || running == 0.0 {
        return Some(Count::measured(raw, running as u64));
    }
    let scaled =
        sum(|r| if r.running_ns > 0 { r.count as f64 * r.enabled_ns as f64 / r.running_ns as f64 } else { 0.0 });
    let enabled_where_it_ran = sum(|r| if r.running_ns > 0 { r.enabled_ns as f64 } else { 0.0 });
    let value = if scales { Value::Estimated(scaled * enabled / enabled_where_it_ran) } else { Value::Partial(raw) };
    Some(Count { value, running_ns: running as u64, coverage: running / enabled })
}
