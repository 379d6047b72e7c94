//! The regions that a program names, each with its time and what takes most of that.

use serde::Serialize;
use stallscope_evidence::{NamedRegion, Recording};

use crate::cause::Class;
use crate::elapsed::class_of_wait;
use crate::order::grouped;
use crate::roles::calls::kind_of;
use crate::significance::Precision;
use crate::sorting::heaviest;
use crate::stalls::Stalls;
use crate::{Cause, Detail, Policy};

/// Each call takes this long to read the clock twice and keep the books.
const CALL_COST_NS: f64 = 100.0;

#[derive(Clone, Debug, Serialize)]
pub struct RegionSummary {
    pub name: String,
    pub calls: u64,
    pub threads: usize,
    /// On the busiest thread, and on all together.
    pub seconds: f64,
    pub thread_seconds: f64,
    /// `seconds`, of the time for which the program had run.
    pub share: f64,
    /// None if it had too few samples.
    pub cause: Option<Cause>,
    pub detail: Option<Detail>,
    /// Of its threads' time in it.
    pub cause_share: Option<f64>,
}

pub(crate) fn summarize(recording: &Recording, stalls: &Stalls) -> Vec<RegionSummary> {
    let labelled = recording.samples.iter().zip(&stalls.samples);
    let samples = grouped(labelled.filter_map(|(sample, judged)| Some((sample.region? as usize, judged.charge.class))));
    let summary = |(index, region): (usize, &NamedRegion)| {
        let is_inside =
            |other: &&NamedRegion| other.path.strip_prefix(&region.path).is_some_and(|it| it.starts_with('/'));
        let family = index..index + 1 + recording.regions[index + 1..].iter().take_while(is_inside).count();
        let classes = Vec::from_iter(family.clone().filter_map(|member| samples.get(&member)).flatten().copied());
        let leading = leading_class(recording, &recording.regions[family], &classes);
        let longest_ns = region.thread_ns.iter().max().map_or(0.0, |&time| time as f64);
        RegionSummary {
            name: region.path.clone(),
            calls: region.calls,
            threads: region.thread_ns.len(),
            seconds: longest_ns / 1e9,
            thread_seconds: region.thread_ns.iter().map(|&time| time as f64).sum::<f64>() / 1e9,
            share: (longest_ns / region.span_ns.max(1) as f64).min(1.0),
            cause: leading.map(|(class, _)| class.cause),
            detail: leading.and_then(|(class, _)| class.detail),
            cause_share: leading.map(|(_, share)| share),
        }
    };
    recording.regions.iter().enumerate().map(summary).collect()
}

/// Looks divide its time between running and each kind of wait, and samples divide the running.
fn leading_class(recording: &Recording, family: &[NamedRegion], samples: &[Class]) -> Option<(Class, f64)> {
    let in_calls =
        || family.iter().flat_map(|region| &region.blocked_in).map(|(call, count)| (Some(kind_of(call)), *count));
    let others = || family.iter().flat_map(|region| &region.looks).copied();
    let looks = || others().chain(in_calls()).map(|(wait, count)| (wait, count as f64));
    let all: f64 = looks().map(|(_, count)| count).sum();
    let waits = looks()
        .filter(|_| all >= Precision::Rough.samples() as f64)
        .filter_map(|(wait, count)| Some((class_of_wait(wait?, &recording.run.limits), count / all)));
    let mut shares = Vec::from_iter(waits);
    let on_cpu = 1.0 - shares.iter().map(|(_, share)| share).sum::<f64>();
    (on_cpu < 0.5 || Precision::Fair.is_met_by(samples.len())).then_some(())?;
    shares.extend(samples.iter().map(|&class| (class, on_cpu / samples.len() as f64)));
    let cause = heaviest(shares.iter().map(|(class, share)| (class.cause, *share)))?;
    shares.retain(|(class, _)| class.cause == cause);
    Some((heaviest(shares.iter().copied())?, shares.iter().map(|(_, share)| share).sum::<f64>().min(1.0)))
}

/// Returns the share of the time that marking them may take, if they are so brief that it changes the program.
pub(crate) fn marking_cost(recording: &Recording, policy: &Policy) -> Option<f64> {
    let calls = |region: &NamedRegion| region.calls as f64 / region.thread_ns.len().max(1) as f64;
    let share: f64 = recording.regions.iter().map(|it| calls(it) * CALL_COST_NS / it.span_ns.max(1) as f64).sum();
    (share > policy.negligible).then_some(share.min(1.0))
}
