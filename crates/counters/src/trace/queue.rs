//! Counts what OpenTelemetry's batching would drop in silence.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, Span, SpanData, SpanExporter, SpanProcessor};
use stallscope_perf_sys::own::Generation;

const BATCH: usize = 512;
const LONGEST_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Tally {
    waiting: AtomicU64,
    shed: AtomicU64,
    failed: AtomicU64,
    /// Of those two, what a span that got through has told of.
    told: AtomicU64,
}

#[derive(Debug)]
pub(super) struct Queue {
    batches: BatchSpanProcessor,
    capacity: u64,
    tally: Arc<Tally>,
    /// The thread that sends does not survive a fork.
    generation: Generation,
}

#[derive(Debug)]
struct Counted<E>(E, Arc<Tally>);

impl Tally {
    pub fn shed(&self) -> u64 {
        self.shed.load(Relaxed)
    }

    /// For spans that a collector turned away from a batch that it took.
    pub fn reject(&self, spans: u64) {
        self.failed.fetch_add(spans, Relaxed);
    }

    pub fn failed(&self) -> u64 {
        self.failed.load(Relaxed)
    }
}

impl Queue {
    pub fn new(out: impl SpanExporter + 'static, capacity: usize, tally: Arc<Tally>) -> Self {
        let config = BatchConfigBuilder::default().with_max_queue_size(capacity).with_scheduled_delay(LONGEST_DELAY);
        let config = config.with_max_export_batch_size(BATCH.min(capacity.div_ceil(2))).build();
        let batches = BatchSpanProcessor::builder(Counted(out, tally.clone())).with_batch_config(config).build();
        Self { batches, capacity: capacity as u64, tally, generation: Generation::now() }
    }
}

impl SpanProcessor for Queue {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        let enter = |waiting| (waiting < self.capacity && self.generation.is_current()).then_some(waiting + 1);
        match self.tally.waiting.fetch_update(Relaxed, Relaxed, enter) {
            Ok(_) => self.batches.on_end(span),
            Err(_) => _ = self.tally.shed.fetch_add(1, Relaxed),
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        if self.generation.is_current() { self.batches.force_flush() } else { Ok(()) }
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        if self.generation.is_current() { self.batches.shutdown_with_timeout(timeout) } else { Ok(()) }
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.batches.set_resource(resource);
    }
}

impl<E: SpanExporter> SpanExporter for Counted<E> {
    async fn export(&self, mut batch: Vec<SpanData>) -> OTelSdkResult {
        let (Self(out, tally), size) = (self, batch.len() as u64);
        let lost = tally.shed() + tally.failed();
        if let Some(first) = batch.first_mut().filter(|_| lost > tally.told.load(Relaxed)) {
            first.attributes.push(KeyValue::new("stallscope.lost_spans", (lost - tally.told.load(Relaxed)) as i64));
        }
        let outcome = out.export(batch).await;
        match outcome {
            Ok(()) => tally.told.store(lost, Relaxed),
            Err(_) => _ = tally.failed.fetch_add(size, Relaxed),
        }
        tally.waiting.fetch_sub(size, Relaxed);
        outcome
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
