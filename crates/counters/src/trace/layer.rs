//! Adds up what a span's threads count while they are inside it.
//!
//! Counters belong to threads, so they are read at every entry and exit. An async task is entered at
//! each poll, on whichever thread that is.

use std::cell::RefCell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use opentelemetry::trace::TraceContextExt;
use opentelemetry::{Context as Trace, KeyValue};
use stallscope_perf_sys::Reading;
use stallscope_perf_sys::own::{OwnCounters, cpu_ns, monotonic_ns};
use tracing::dispatcher::WeakDispatch;
use tracing::span::{Attributes, Id};
use tracing::{Dispatch, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use crate::selection::Selection;

thread_local! {
    /// For each layer, of which there is usually one.
    static THREADS: RefCell<Vec<Thread>> = const { RefCell::new(Vec::new()) };
}

pub(super) struct Counting {
    number: u64,
    selection: Selection,
    dispatch: OnceLock<WeakDispatch>,
}

struct Thread {
    layer: u64,
    counters: OwnCounters,
    stays: Vec<Stay>,
}

/// One visit of a thread to a span.
struct Stay {
    span: Id,
    /// How often the thread has entered it again meanwhile.
    reentries: u32,
    start: Spent,
    in_others: Spent,
}

#[derive(Clone)]
struct Spent {
    elapsed_ns: u64,
    cpu_ns: u64,
    readings: Vec<Option<Reading>>,
}

/// Kept with the span.
struct Account {
    created_ns: u64,
    /// Known from the first entry, since a caller can be named until then. It has no span unless it is traced.
    trace: Option<Trace>,
    left_ns: u64,
    total: Spent,
    in_others: Spent,
}

impl Spent {
    fn nothing(probes: usize) -> Self {
        Self { elapsed_ns: 0, cpu_ns: 0, readings: vec![Some(Reading::default()); probes] }
    }

    fn add(&mut self, more: &Self) {
        (self.elapsed_ns, self.cpu_ns) = (self.elapsed_ns + more.elapsed_ns, self.cpu_ns + more.cpu_ns);
        self.readings
            .iter_mut()
            .zip(&more.readings)
            .for_each(|(sum, more)| *sum = sum.zip(*more).map(|(a, b)| a.plus(b)));
    }
}

impl Counting {
    pub fn new(selection: Selection) -> Self {
        static LAYERS: AtomicU64 = AtomicU64::new(0);
        Self { number: LAYERS.fetch_add(1, Ordering::Relaxed), selection, dispatch: OnceLock::new() }
    }

    fn nothing(&self) -> Spent {
        Spent::nothing(self.selection.thread_counters.probes.len())
    }

    fn on_thread<T>(&self, act: impl FnOnce(&mut Thread) -> Option<T>) -> Option<T> {
        let with = |threads: &RefCell<Vec<Thread>>| {
            let mut threads = threads.try_borrow_mut().ok()?;
            threads.retain(|thread| thread.counters.are_own());
            let index = threads.iter().position(|thread| thread.layer == self.number).unwrap_or_else(|| {
                let counters = OwnCounters::open(&self.selection.thread_counters.probes);
                threads.push(Thread { layer: self.number, counters, stays: Vec::new() });
                threads.len() - 1
            });
            act(&mut threads[index])
        };
        THREADS.try_with(with).ok().flatten()
    }

    fn attributes(&self, Account { created_ns, left_ns, total, in_others, .. }: &Account) -> Vec<KeyValue> {
        let duration_ns = left_ns.saturating_sub(*created_ns);
        let times = [
            ("stallscope.cpu_ns", total.cpu_ns),
            ("stallscope.self.cpu_ns", total.cpu_ns.saturating_sub(in_others.cpu_ns)),
            ("stallscope.off_cpu_ns", duration_ns.saturating_sub(total.cpu_ns)),
            ("stallscope.suspended_ns", duration_ns.saturating_sub(total.elapsed_ns)),
        ];
        let mut all = Vec::from_iter(times.map(|(key, time)| KeyValue::new(key, time as i64)));
        if self.selection.thread_counters.probes.is_empty() {
            return all;
        }
        let own = total.readings.iter().zip(&in_others.readings).map(|(all, others)| Some((*all)?.since((*others)?)));
        let counts = |readings: &[_], elapsed_ns| self.selection.counts(readings, Duration::from_nanos(elapsed_ns));
        let (whole, own) = (
            counts(&total.readings, total.elapsed_ns),
            counts(&Vec::from_iter(own), total.elapsed_ns.saturating_sub(in_others.elapsed_ns)),
        );
        for (index, ((name, value), (_, own))) in whole.iter().zip(own.iter()).enumerate() {
            let (Some(number), is_event) = (value.number(), index < self.selection.events.len()) else { continue };
            if is_event {
                all.push(KeyValue::new(format!("stallscope.counter.{name}"), number as i64));
                all.extend(
                    own.number().map(|own| KeyValue::new(format!("stallscope.self.counter.{name}"), own as i64)),
                );
            } else {
                all.push(KeyValue::new(format!("stallscope.metric.{name}"), number));
            }
            let coverage = Some(value.coverage()).filter(|&coverage| coverage < 1.0);
            all.extend(coverage.map(|coverage| KeyValue::new(format!("stallscope.coverage.{name}"), coverage)));
        }
        all
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Counting {
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        let _ = self.dispatch.set(dispatch.downgrade());
    }

    fn on_new_span(&self, _: &Attributes, id: &Id, context: Context<S>) {
        let (total, in_others) = (self.nothing(), self.nothing());
        let account = Account { created_ns: monotonic_ns(), trace: None, left_ns: 0, total, in_others };
        context.span(id).and_then(|span| span.extensions_mut().replace(account));
    }

    fn on_enter(&self, id: &Id, context: Context<S>) {
        let Some(span) = context.span(id) else { return };
        let known = span.extensions().get::<Account>().and_then(|it| Some(it.trace.as_ref()?.has_active_span()));
        let is_traced = known.unwrap_or_else(|| {
            let dispatch = self.dispatch.get().and_then(WeakDispatch::upgrade);
            let trace = dispatch.and_then(|dispatch| tracing_opentelemetry::get_otel_context(id, &dispatch));
            let trace = trace.filter(|trace| trace.span().is_recording()).unwrap_or_default();
            let mut extensions = span.extensions_mut();
            extensions.get_mut::<Account>().is_some_and(|account| account.trace.insert(trace).has_active_span())
        });
        is_traced.then(|| {
            self.on_thread(|thread| {
                if let Some(stay) = thread.stays.iter_mut().find(|stay| stay.span == *id) {
                    stay.reentries += 1;
                    return None;
                }
                let start = Spent { elapsed_ns: monotonic_ns(), cpu_ns: cpu_ns(), readings: thread.counters.blank() };
                thread.stays.push(Stay { span: id.clone(), reentries: 0, start, in_others: self.nothing() });
                thread.stays.last_mut().map(|stay| thread.counters.begin(&mut stay.start.readings))
            })
        });
    }

    fn on_exit(&self, id: &Id, context: Context<S>) {
        let Some(span) = context.span(id) else { return };
        let mut extensions = span.extensions_mut();
        let is_traced = |account: &&mut Account| account.trace.as_ref().is_some_and(Trace::has_active_span);
        let Some(account) = extensions.get_mut::<Account>().filter(is_traced) else { return };
        self.on_thread(|thread| {
            let depth = thread.stays.iter().rposition(|stay| stay.span == *id)?;
            if let Some(fewer) = thread.stays[depth].reentries.checked_sub(1) {
                thread.stays[depth].reentries = fewer;
                return None;
            }
            let Stay { start: mut spent, in_others, .. } = thread.stays.remove(depth);
            thread.counters.end(&mut spent.readings);
            (spent.cpu_ns, account.left_ns) = (cpu_ns().saturating_sub(spent.cpu_ns), monotonic_ns());
            spent.elapsed_ns = account.left_ns - spent.elapsed_ns;
            account.total.add(&spent);
            account.in_others.add(&in_others);
            thread.stays.get_mut(depth.checked_sub(1)?).map(|around| around.in_others.add(&spent))
        });
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        // A span that was never entered only marks a time, and the work that it stands for is unknown.
        let account = context.span(&id).and_then(|span| span.extensions_mut().remove::<Account>());
        if let Some((account, trace)) = account.as_ref().and_then(|it| Some((it, it.trace.as_ref()?)))
            && account.left_ns > 0
        {
            trace.span().set_attributes(self.attributes(account));
        }
    }
}
