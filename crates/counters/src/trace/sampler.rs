//! Decides once, where a request begins, whether it is traced.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use opentelemetry::trace::{Link, SpanKind, TraceId};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::{Sampler, SamplingDecision, SamplingResult, ShouldSample};
use stallscope_perf_sys::own::monotonic_ns;

/// By rate, and then by a token bucket.
#[derive(Clone, Debug)]
pub(super) struct Rationed {
    by_rate: Sampler,
    bucket: Arc<Bucket>,
}

#[derive(Debug)]
struct Bucket {
    /// How long one token takes to come back. None if there are no tokens.
    token_ns: Option<u64>,
    /// When it will be full again, which is all the state that a bucket needs.
    full_at_ns: AtomicU64,
}

impl Rationed {
    pub fn new(share: f64, per_second: f64) -> Self {
        Self { by_rate: Sampler::TraceIdRatioBased(share), bucket: Bucket::new(per_second).into() }
    }
}

impl Bucket {
    fn new(per_second: f64) -> Self {
        Self { token_ns: (per_second > 0.0).then(|| (1e9 / per_second).min(1e18) as u64), full_at_ns: 0.into() }
    }

    /// It holds a second's tokens, and at least one.
    fn take(&self, now_ns: u64) -> bool {
        let Some(token_ns) = self.token_ns else { return false };
        let latest_ns = now_ns + token_ns.max(1_000_000_000);
        let taken = |full_at_ns: u64| Some(full_at_ns.max(now_ns) + token_ns).filter(|&later| later <= latest_ns);
        self.full_at_ns.fetch_update(Ordering::Relaxed, Ordering::Relaxed, taken).is_ok()
    }
}

impl ShouldSample for Rationed {
    fn should_sample(
        &self,
        parent: Option<&Context>,
        trace: TraceId,
        name: &str,
        kind: &SpanKind,
        attributes: &[KeyValue],
        links: &[Link],
    ) -> SamplingResult {
        let mut result = self.by_rate.should_sample(parent, trace, name, kind, attributes, links);
        if result.decision == SamplingDecision::RecordAndSample && !self.bucket.take(monotonic_ns()) {
            result.decision = SamplingDecision::Drop;
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_gives_a_burst_and_then_its_rate() {
        let taken = |per_second, seconds: u64| {
            let bucket = Bucket::new(per_second);
            (0..=1000 * seconds).filter(|millisecond| bucket.take(millisecond * 1_000_000)).count()
        };
        assert_eq!([taken(10.0, 5), taken(0.5, 10), taken(0.0, 5), taken(f64::INFINITY, 1)], [60, 6, 0, 1001]);
    }
}
