//! What each thread was doing, in a few hundred equal steps.

use std::cmp::Reverse;

use serde::Serialize;
use stallscope_evidence::{Source, Thread, Wait};

use super::Study;
use crate::order::{Order, grouped};
use crate::significance::Precision;

const MOST_STEPS: usize = 300;
const MOST_LANES: usize = 64;

#[derive(Serialize)]
pub struct Timeline {
    pub seconds: f64,
    /// The busiest threads, in the order of their start.
    pub lanes: Vec<Lane>,
    pub left_out: usize,
    /// False if all that is known of a thread's other time is that it was not running.
    pub knows_waits: bool,
}

#[derive(Serialize)]
pub struct Lane {
    pub thread: Thread,
    /// For each step, the percent of it spent working, spinning, queueing for a CPU and blocked.
    pub steps: Vec<[u8; 4]>,
    /// For each step, what it was last seen waiting for.
    pub waits: Vec<Option<Wait>>,
}

impl Study<'_> {
    pub fn timeline(&self) -> Timeline {
        let recording = self.recording;
        let steps = recording.ticks.len().clamp(1, MOST_STEPS);
        let step_ns = recording.elapsed_ns().max(1) as f64 / steps as f64;
        let step_at = |time_ns: u64| ((time_ns as f64 / step_ns) as usize).min(steps - 1);
        let starts = [0].into_iter().chain(recording.ticks.iter().map(|tick| tick.end_ns));
        let slices = starts.zip(&recording.ticks).flat_map(|(start_ns, tick)| {
            tick.slices.iter().map(move |slice| (slice.thread, (start_ns..tick.end_ns, slice)))
        });
        let mut threads = Vec::from_iter(grouped(slices));
        threads.sort_by_cached_key(|(_, own)| Reverse(own.iter().map(|(_, it)| it.running_us as u128).sum::<u128>()));
        let left_out = threads.split_off(threads.len().min(MOST_LANES)).len();
        threads.order_by_key(|(thread, _)| *thread);

        let spins = |index: usize| self.analysis.stalls.samples[index].charge.is_busy_waiting();
        let samples = grouped(
            recording.samples.iter().enumerate().map(|(index, it)| (it.thread, (step_at(it.time_ns), spins(index)))),
        );
        let knows_waits = !matches!(recording.run.source, Source::File(_));
        let lanes = threads.into_iter().map(|(thread, own)| {
            let (mut amounts, mut waits) = (vec![[0.0; 3]; steps], vec![None; steps]);
            for (during, slice) in &own {
                let (start, length) = (during.start as f64, (during.end - during.start).max(1) as f64);
                for step in step_at(during.start)..=step_at(during.end) {
                    let overlap =
                        ((start + length).min((step + 1) as f64 * step_ns) - start.max(step as f64 * step_ns)).max(0.0);
                    let parts = [slice.running_us as f64 * 1e3, slice.queued_us as f64 * 1e3, length];
                    (0..3).for_each(|part| amounts[step][part] += parts[part] * overlap / length / step_ns);
                    waits[step] = self.analysis.roles.wait_of(slice).or(waits[step]);
                }
            }
            let sampled = samples.get(&thread).map_or(&[][..], Vec::as_slice);
            let life = step_at(own[0].0.start)..=step_at(own[own.len() - 1].0.end.saturating_sub(1));
            let mut late = 0.0;
            let shown = amounts.into_iter().enumerate().map(|(step, [running, queued, lived])| {
                let lived = if knows_waits { lived.min(1.0) } else { f64::from(u8::from(life.contains(&step))) };
                // The kernel counts late, so what does not fit one step belongs beside it.
                let (counted, running) = (running + late, (running + late).min(lived));
                late = (counted - running).min(1.0);
                let (spinning, queued) = (running * spinning_share(sampled, step), queued.min(lived - running));
                [running - spinning, spinning, queued, lived - running - queued]
                    .map(|part| (100.0 * part).round() as u8)
            });
            Lane { thread: recording.threads[thread.index()].clone(), steps: shown.collect(), waits }
        });
        Timeline { seconds: recording.elapsed_ns() as f64 / 1e9, lanes: lanes.collect(), left_out, knows_waits }
    }
}

/// Among the samples of a step, or the nearest few if it has none.
fn spinning_share(samples: &[(usize, bool)], step: usize) -> f64 {
    let (first, end) = (samples.partition_point(|(at, _)| *at < step), samples.partition_point(|(at, _)| *at <= step));
    let near = if first < end {
        &samples[first..end]
    } else {
        &samples[first.saturating_sub(Precision::Least.samples())..samples.len().min(end + Precision::Least.samples())]
    };
    near.iter().filter(|(_, spins)| *spins).count() as f64 / near.len().max(1) as f64
}
