//! A list of names, resolved once for any number of threads.

use std::time::Duration;

use stallscope_formulas::{Metric, select};
use stallscope_perf_sys::Reading;
use stallscope_pmu::{Host, Plan, ThreadCounters};
use stallscope_readings::{Place, Reason, metric_rows};

use crate::{Counts, Error, Value};

pub(crate) struct Selection {
    pub thread_counters: ThreadCounters,
    /// Those that were typed, each with the factor to its unit. The metrics' own follow them in `thread_counters`.
    pub events: Vec<(String, f64)>,
    metrics: Vec<Metric>,
}

impl Selection {
    pub fn of(list: &str) -> Result<Self, Error> {
        let (host, mut events) = (Host::live(), Vec::new());
        let is_metric = |name: &&str| {
            let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "_.".contains(it));
            is_plain && host.resolver().known(name).is_none() && select(&host.catalog, &[(*name).into()]).is_ok()
        };
        // A comma may also lie among one event's terms, so the events are joined again.
        let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
        let (metrics, typed): (Vec<_>, Vec<_>) = names.partition(is_metric);
        if !typed.is_empty() {
            host.resolver().extend(&mut events, &typed.join(",")).map_err(Error::of)?;
        }
        let typed = events.len();
        host.resolver().add_slots_leaders(&mut events);
        let wanted =
            select(&host.catalog, &Vec::from_iter(metrics.into_iter().map(String::from))).map_err(Error::of)?;
        let metrics = host.schedule(&wanted, false, &mut events).map_err(Error::of)?;
        let named = events[..typed].iter().map(|it| (it.name.clone(), if it.is_clock() { 1.0 } else { it.scale }));
        let named = named.collect();
        host.narrow_to_what_is_allowed(&mut events);
        let mut thread_counters =
            ThreadCounters::new(&host, &events, &Plan::new(&host, &events, false).passes.concat());
        thread_counters.vet(&host, &events);
        Ok(Self { thread_counters, events: named, metrics })
    }

    /// The names that will have no value on any thread, each with the reason.
    #[cfg(feature = "trace")]
    pub fn missing(&self) -> impl Iterator<Item = (&str, String)> {
        let reason = |event: usize| self.thread_counters.lasting_reason(event).map(Reason::to_string);
        let events = self.events.iter().enumerate().map(move |(event, (name, _))| (name, reason(event)));
        let metrics = self.metrics.iter().map(move |metric| {
            (&metric.label, metric.formula.as_ref().err().cloned().or(metric.events.iter().copied().find_map(reason)))
        });
        events.chain(metrics).filter_map(|(name, reason)| Some((name.as_str(), reason?)))
    }

    pub fn counts(&self, readings: &[Option<Reading>], elapsed: Duration) -> Counts {
        let table = self.thread_counters.table(readings, elapsed.as_nanos() as u64, &Place::Whole, true);
        let of_events = self.events.iter().zip(&table.rows).map(|((name, scale), row)| {
            use stallscope_readings::Value::*;
            let coverage = row.count.coverage;
            let value = match &row.count.value {
                Measured(count) => Value::Measured(count * scale),
                Estimated(count) => Value::Estimated { value: count * scale, coverage },
                Partial(count) => Value::Partial { value: count * scale, coverage },
                Missing(reason) => Value::Missing(reason.to_string()),
            };
            (name.clone(), value)
        });
        let of_metrics = metric_rows(&self.metrics, &table).into_iter().map(|row| {
            let (Metric { label, info, events, .. }, coverage) = (&self.metrics[row.metric], row.coverage);
            let mut inputs = events.iter().filter_map(|&event| Some(&table.rows.get(event)?.count));
            let is_partial = inputs.clone().any(|count| matches!(count.value, stallscope_readings::Value::Partial(_)));
            let value = match row.trusted().map(|value| info.in_unit(value)) {
                Ok(value) if is_partial => Value::Partial { value, coverage },
                Ok(value) if coverage < 1.0 => Value::Estimated { value, coverage },
                Ok(value) => Value::Measured(value),
                Err(brief) => Value::Missing(inputs.find_map(|count| count.reason()).map_or(brief, Reason::to_string)),
            };
            (label.clone(), value)
        });
        Counts { values: of_events.chain(of_metrics).collect(), elapsed }
    }
}
