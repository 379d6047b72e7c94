//! Counts one event during a piece of our own work.

use stallscope_event_syntax::Event;
use stallscope_perf_sys::{Counter, Kernel, Request, Site};
use stallscope_pmu::Host;
use stallscope_readings::Reason;

pub(super) fn event(host: &Host, name: &str) -> Result<Event, Reason> {
    host.event(name).ok_or_else(|| Reason::Rejected(format!("it has no event {name}")))
}

/// What the event counts at `site` during `work`, on its first PMU.
pub(super) fn count_during(host: &Host, event: &Event, site: Site, work: impl FnOnce()) -> Result<u64, Reason> {
    host.obstacle(event, site).map_or(Ok(()), Err)?;
    let counted = event.encodings().first().map(|encoding| {
        let counter = host.kernel.open(&Request::new(encoding, event.modifiers), site, None)?;
        counter.set_enabled(true)?;
        work();
        counter.read()
    });
    let reading = counted.transpose().map_err(|error| Reason::Rejected(error.to_string()))?.flatten();
    let reading = reading.filter(|reading| reading.running_ns > 0).ok_or(Reason::NeverScheduled)?;
    Ok((reading.count as f64 * reading.enabled_ns as f64 / reading.running_ns as f64) as u64)
}
