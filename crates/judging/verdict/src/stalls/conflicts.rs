//! Data that would fit a cache, but crowds a few of its sets.
//!
//! A line's set is given by the bits of its address just above the line's own. So a stride that is a multiple of a large
//! power of two reaches few sets, and so do arrays that start at the same place in their pages.

use super::claims::Claims;
use super::{footprint, pace};
use crate::order::{grouped, set_of};
use crate::points::{Loop, Points};
use crate::significance::Precision;
use crate::sorting::{commonest, median};
use crate::{Clue, Detail};

pub(super) fn charge(claims: &mut Claims) {
    let Points { recording, core, loops, .. } = claims.points;
    let Some(way_bytes) =
        recording.run.machine.caches.level1_data.and_then(|it| it.checked_div(core.level1_ways.into()))
    else {
        return;
    };
    for looped in loops.iter().filter(|it| way_bytes >= core.line_bytes && Precision::Fair.is_met_by(it.points.len())) {
        by_stride(claims, looped, way_bytes).or_else(|| by_starts(claims, looped, way_bytes));
    }
}

fn by_stride(claims: &mut Claims, looped: &Loop, way_bytes: u64) -> Option<()> {
    let Claims { points, policy, .. } = *claims;
    let (core, trips) = (points.core, looped.trips?);
    let largest_cache = points.recording.run.machine.caches.last_level.unwrap_or(0).max(points.private_cache());
    let crowded = looped.walkers.iter().filter_map(|walker| {
        let (stride, copies) = (walker.stride?, walker.sites.len() as u64);
        let (step, lines) = ((stride / copies).max(1), trips.saturating_mul(copies));
        let sets = (way_bytes >> step.trailing_zeros().min(way_bytes.ilog2())).max(1);
        let is_crowded = sets as f64 <= policy.few_sets * (way_bytes / core.line_bytes) as f64
            && lines > 2 * sets * u64::from(core.level1_ways);
        let would_fit = !claims.outgrows_cache(lines.saturating_mul(core.line_bytes), 1.0)
            && trips.saturating_mul(stride) <= largest_cache / 2;
        // Lines that are not used again would miss wherever they fell.
        let comes_back = walker.outer_stride.is_none_or(|outer| outer % step < core.line_bytes);
        (is_crowded && would_fit && comes_back).then_some((walker, step, sets))
    });
    let crowded = Vec::from_iter(crowded);
    let (&(_, stride, sets), open) = (crowded.first()?, claims.open(&looped.points));
    let is_on_one = |&point: &usize| {
        points.all[point].stall.is_some_and(|stall| crowded.iter().any(|(it, ..)| it.sites.contains(&stall.site)))
    };
    let stalled = Vec::from_iter(open.iter().copied().filter(is_on_one));
    let slowness = pace::slowness(points, looped);
    (stalled.len() as f64 >= policy.mostly * open.len() as f64
        && slowness.is_none_or(|it| it > policy.explained_slowness))
    .then_some(())?;

    let address = median(stalled.iter().filter_map(|&point| points.all[point].stall?.vicinity).collect())?;
    let data = points.data_of(&stalled, points.all[stalled[0]].sample.image, address);
    let extent = footprint::extent(points.recording, Some(trips.saturating_mul(stride)), data);
    let clue = claims.clue(Clue::CrowdsSets { extent, stride, sets });
    claims.charge_part(&stalled, 1.0, Detail::Conflict, clue, true);
    Some(())
}

fn by_starts(claims: &mut Claims, looped: &Loop, way_bytes: u64) -> Option<()> {
    let Claims { points, policy, .. } = *claims;
    let (line_bytes, ways) = (points.core.line_bytes, points.core.level1_ways);
    let fullest = looped.points.iter().filter_map(|&point| {
        let walked = looped
            .walkers
            .iter()
            .zip(&points.all[point].ahead)
            .filter(|(it, _)| it.stride.is_some_and(|it| it < line_bytes));
        let lines = set_of(walked.filter_map(|(_, address)| Some((*address)? / line_bytes)));
        grouped(lines.into_iter().map(|line| (line % (way_bytes / line_bytes), ()))).values().map(Vec::len).max()
    });
    let (arrays, _) = commonest(fullest).filter(|&(arrays, _)| arrays > ways as usize)?;
    let (open, slowness) = (claims.open(&looped.points), pace::slowness(points, looped));
    let addresses = looped.points.iter().flat_map(|&point| points.all[point].ahead.iter().flatten().copied());
    let would_fit = !claims.outgrows_cache(footprint::covered(addresses.collect(), line_bytes), policy.beyond_cache);
    (would_fit && slowness.is_none_or(|it| it > policy.explained_slowness)).then_some(())?;
    let stalled =
        Vec::from_iter(open.into_iter().filter(|&point| points.all[point].stall.is_some_and(|it| it.access.is_some())));
    let clue = claims.clue(Clue::SharesSet { arrays, ways });
    claims.charge_part(&stalled, 1.0, Detail::Conflict, clue, slowness.is_some());
    Some(())
}
