//! Recognises a small write that TCP holds back until the other end's delayed acknowledgement comes.

use std::ops::Range;

use stallscope_evidence::{Awaited, Side, Slice};

use super::grounds::Grounds;
use crate::Fact;
use crate::order::grouped;
use crate::significance::Precision;
use crate::sorting::median;

/// Linux delays an acknowledgement by 40 ms, and then until its next tick.
const DELAY_NS: Range<u64> = 39_000_000..49_000_000;

pub(super) fn find(Grounds { recording, policy, .. }: Grounds) -> Option<Fact> {
    let is_at_tcp = |slice: &&Slice| {
        let mut objects = slice.state.call().into_iter().flat_map(|call| &recording.ties.calls[call.index()].objects);
        objects.any(|it| matches!(it, Awaited::Socket { side: Side::Connected | Side::Accepted, .. }))
    };
    let slices = recording
        .ticks
        .iter()
        .flat_map(|tick| tick.slices.iter().filter(is_at_tcp).map(move |it| (it.thread, (tick, it))));
    grouped(slices).into_iter().find_map(|(thread, looks)| {
        let switches = Vec::from_iter(recording.ties.switches.iter().filter(|switch| switch.thread == thread));
        let blocked = switches.windows(2).filter(|pair| pair[0].blocks && !pair[1].blocks);
        let mut waits_ns = Vec::from_iter(blocked.map(|pair| pair[1].time_ns - pair[0].time_ns));
        // Looks time a wait only roughly, so without switches each is the mean of a few.
        if waits_ns.is_empty() {
            let wakings =
                Vec::from_iter(looks.iter().filter(|(_, slice)| slice.running_us > 0).map(|(tick, _)| tick.end_ns));
            waits_ns.extend(wakings.windows(5).map(|few| (few[4] - few[0]) / 4));
        }
        let delayed = Vec::from_iter(waits_ns.iter().copied().filter(|wait| DELAY_NS.contains(wait)));
        let part = delayed.iter().sum::<u64>() as f64 / waits_ns.iter().sum::<u64>().max(1) as f64;
        (part > policy.mostly && Precision::Rough.is_met_by(delayed.len())).then_some(())?;
        Some(Fact::DelayedAcks { milliseconds: median(delayed)? as f64 / 1e6 })
    })
}
