//! Gives every span of `tracing` its counters, CPU time and time off the CPU, and sends it out as OTLP.
//! It is for `tracing` 0.1 and `tracing-subscriber` 0.3, whose types it takes and returns.
//!
//! ```no_run
//! use stallscope_counters::trace::{self, Tracer};
//! use tracing_subscriber::prelude::*;
//!
//! let (layer, exporter) = Tracer::new("checkout").counters("instructions,ipc").to_file("spans.jsonl")?;
//! tracing_subscriber::registry().with(layer).init();
//!
//! # let header = "";
//! let request = tracing::info_span!("GET /cart");
//! trace::join(&request, header); // the caller's `traceparent`
//! request.in_scope(|| {
//!     let onward = trace::traceparent(&tracing::Span::current()); // for the next service
//! });
//! drop(exporter); // sends the rest
//! # Ok::<(), stallscope_counters::Error>(())
//! ```

mod environment;
mod export;
mod layer;
mod queue;
mod sampler;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider, SpanExporter};
use tracing::{Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::registry::LookupSpan;

use crate::Error;
use crate::selection::Selection;
use queue::{Queue, Tally};

const HEADER: &str = "traceparent";
const STATE_HEADER: &str = "tracestate";
/// The longest that a program's end waits for a collector.
const PATIENCE: Duration = Duration::from_secs(2);

/// The settings of a layer. OpenTelemetry's variables for the service's name, the sampler and the collector override them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Tracer {
    service: String,
    counters: String,
    share: f64,
    per_second: f64,
    queue: usize,
}

/// Sends spans from a thread of its own. Dropping it sends the rest, and waits for at most two seconds.
#[derive(Debug)]
#[must_use = "nothing is sent once this is dropped"]
pub struct Exporter {
    provider: SdkTracerProvider,
    tally: Arc<Tally>,
}

impl Tracer {
    /// Traces up to 1,000 requests a second, with CPU time and no other counters.
    pub fn new(service: &str) -> Self {
        Self { service: service.into(), counters: String::new(), share: 1.0, per_second: 1000.0, queue: 8192 }
    }

    /// Events and metrics, as for [`Counters::open`](crate::Counters::open).
    pub fn counters(self, names: &str) -> Self {
        Self { counters: names.into(), ..self }
    }

    /// Traces this share of the requests that begin here, from 0 to 1. Other requests follow their caller's choice.
    pub fn sample(self, share: f64) -> Self {
        Self { share, ..self }
    }

    /// Traces no more of the requests that begin here than this in a second, in bursts of up to a second's worth.
    pub fn at_most_per_second(self, requests: f64) -> Self {
        Self { per_second: requests, ..self }
    }

    /// Sheds spans while this many wait to be sent. The default is 8,192.
    pub fn queue(self, spans: usize) -> Self {
        Self { queue: spans, ..self }
    }

    /// Appends OTLP JSON to a file, a batch on each line.
    pub fn to_file<S>(self, path: impl AsRef<Path>) -> Result<(Box<dyn Layer<S> + Send + Sync>, Exporter), Error>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        self.build(|_| export::ToFile::open(path.as_ref()))
    }

    /// Posts OTLP over HTTP to a collector, such as `http://localhost:4318`.
    pub fn to_collector<S>(self, url: &str) -> Result<(Box<dyn Layer<S> + Send + Sync>, Exporter), Error>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        self.build(|tally| export::to_collector(url, tally))
    }

    fn build<S, Out: SpanExporter + 'static>(
        self,
        open: impl FnOnce(Arc<Tally>) -> Result<Out, Error>,
    ) -> Result<(Box<dyn Layer<S> + Send + Sync>, Exporter), Error>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        if !((0.0..=1.0).contains(&self.share) && self.per_second >= 0.0 && (1..=1 << 20).contains(&self.queue)) {
            return Err(Error::of("the share must be 0 to 1, the rate at least 0, and the queue 1 to 1,048,576 spans"));
        }
        let (selection, tally) = (Selection::of(&self.counters)?, Arc::<Tally>::default());
        let own = [
            KeyValue::new("host.name", stallscope_machine::host_name()),
            KeyValue::new("process.pid", i64::from(std::process::id())),
        ];
        let resource = Resource::builder().with_attributes(own);
        let resource = if environment::names_service() { resource } else { resource.with_service_name(self.service) };
        // What this machine cannot count is said once, with the service, and not on every span.
        let missing = selection.missing().map(|(name, why)| KeyValue::new(format!("stallscope.missing.{name}"), why));
        let provider = SdkTracerProvider::builder().with_resource(resource.with_attributes(missing).build());
        let provider = if environment::is_disabled() {
            provider.with_sampler(environment::disabled_sampler())
        } else {
            let provider = provider.with_span_processor(Queue::new(open(tally.clone())?, self.queue, tally.clone()));
            match environment::sampler(self.share, self.per_second) {
                (own, true) => provider.with_sampler(Sampler::ParentBased(Box::new(own))),
                (own, false) => provider.with_sampler(own),
            }
        };
        let provider = provider.build();
        let spans = tracing_opentelemetry::layer().with_tracer(provider.tracer("stallscope"));
        let spans = spans.with_tracked_inactivity(false).with_threads(false);
        // Ours comes first, so that its figures are on a span before the other ends it.
        Ok((layer::Counting::new(selection).and_then(spans).boxed(), Exporter { provider, tally }))
    }
}

impl Exporter {
    /// Spans that were dropped because the queue was full, or because they ended in the child of a fork.
    pub fn shed(&self) -> u64 {
        self.tally.shed()
    }

    /// Spans that the collector or the file did not take.
    pub fn failed(&self) -> u64 {
        self.tally.failed()
    }

    /// Sends what waits, and returns when that is done or after five seconds.
    pub fn flush(&self) {
        // `failed` tells of what went wrong.
        let _ = self.provider.force_flush();
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.provider.shutdown_with_timeout(PATIENCE);
    }
}

/// Makes a new span part of the caller's request, given its W3C `traceparent` header.
///
/// False if the header is malformed or the span was already entered; the span then keeps its own request.
pub fn join(span: &Span, traceparent: &str) -> bool {
    join_with_state(span, traceparent, "")
}

/// As [`join`], and keeps the caller's `tracestate` header for [`tracestate`] to pass on. A malformed one is dropped.
pub fn join_with_state(span: &Span, traceparent: &str, tracestate: &str) -> bool {
    // The propagator would take fields that are too short.
    let mut fields = traceparent.trim().split('-');
    let is_hex = |digits: usize| {
        fields
            .next()
            .is_some_and(|it| it.len() == digits && it.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f')))
    };
    if ![2, 32, 16, 2].into_iter().all(is_hex) {
        return false;
    }
    let members = Vec::from_iter(tracestate.split(',').map(str::trim).filter(|member| !member.is_empty()));
    let headers =
        HashMap::from([(HEADER.to_owned(), traceparent.to_owned()), (STATE_HEADER.to_owned(), members.join(","))]);
    let caller = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
    caller.has_active_span() && span.set_parent(caller).is_ok()
}

/// The `traceparent` header for a call that this span makes. It also passes on that a request is not traced.
pub fn traceparent(span: &Span) -> Option<String> {
    header(span, HEADER)
}

/// The `tracestate` header that goes with it, if the request came with one.
pub fn tracestate(span: &Span) -> Option<String> {
    header(span, STATE_HEADER)
}

fn header(span: &Span, name: &str) -> Option<String> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
    headers.remove(name).filter(|value| !value.is_empty())
}
