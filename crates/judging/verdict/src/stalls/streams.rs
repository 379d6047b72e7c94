//! Loops that walk through more data than the core's own caches hold.

use stallscope_disasm::{Kind, Motion};

use super::claims::Claims;
use super::crowding::crowding;
use super::walks::{Runs, Stream, Track, find_streams};
use super::{Streaming, footprint, layout};
use crate::order::grouped;
use crate::points::{Loop, Point, Points};
use crate::significance::Precision;
use crate::sorting::median;
use crate::{Bandwidth, Clue, Detail};

pub(super) fn charge(claims: &mut Claims) {
    let points = claims.points;

    for looped in &points.loops {
        let tracks = looped.walkers.iter().enumerate().filter(|(_, walker)| walker.motion != Motion::Fixed);
        let tracks: Vec<Track> = tracks
            .map(|(column, walker)| Track {
                sites: walker.sites.clone(),
                column: Some(column),
                stride: walker.stride,
                runs: Runs::of(looped, walker),
            })
            .collect();
        judge_stretch(claims, &claims.open(&looped.points), &tracks, Some(looped));
    }
    // A copy in one instruction, or an access in a function that a loop calls for each element.
    let lone =
        points.all.iter().enumerate().filter(|&(index, _)| claims.is_open(index)).filter_map(|(index, point)| {
            let (stall, (routine, _)) = point.stall.zip(point.position).filter(|(stall, _)| stall.address.is_some())?;
            (point.looped.is_none() || stall.kind == Kind::Repeat).then_some(((routine, stall.site), index))
        });
    for ((_, site), members) in grouped(lone) {
        judge_stretch(claims, &members, &[Track { sites: vec![site], column: None, stride: None, runs: None }], None);
    }
}

/// One function may serve small arrays in one phase and large ones in the next.
fn judge_stretch(claims: &mut Claims, members: &[usize], tracks: &[Track], looped: Option<&Loop>) {
    let streams = find_streams(claims, members, tracks);
    if !streams.is_empty() {
        let points = claims.points;
        claims.steady.extend(members.iter().filter(|&&point| stalls_on(&streams, &points.all[point])));
        charge_streams(claims, members, &streams, looped);
    } else if Precision::Fine.is_met_by(members.len()) && !tracks.is_empty() {
        let (earlier, later) = members.split_at(members.len() / 2);
        judge_stretch(claims, earlier, tracks, looped);
        judge_stretch(claims, later, tracks, looped);
    }
}

fn stalls_on(streams: &[Stream], point: &Point) -> bool {
    point.stall.is_some_and(|stall| streams.iter().any(|stream| stream.sites.contains(&stall.site)))
}

fn charge_streams(claims: &mut Claims, members: &[usize], streams: &[Stream], looped: Option<&Loop>) {
    let Claims { points, policy, .. } = *claims;
    let marks = || streams.iter().flat_map(|stream| &stream.marks);
    let by_thread = grouped(marks().map(|mark| (mark.thread, mark.value)));
    let own_bytes = median(
        by_thread.values().map(|addresses| footprint::covered(addresses.clone(), points.core.line_bytes)).collect(),
    )
    .unwrap_or(0);
    let unbroken = own_bytes.min(streams.iter().map(|stream| stream.pace.span).sum::<f64>() as u64);
    let rate: f64 = streams.iter().map(Stream::rate).sum();
    if !claims.outgrows_cache(unbroken, policy.beyond_cache) {
        return;
    }
    let all_bytes = footprint::covered(marks().map(|mark| mark.value).collect(), points.core.line_bytes);
    let streaming = describe(claims, members, streams, looped, all_bytes);
    let (stalled, others): (Vec<usize>, Vec<usize>) =
        members.iter().partition(|&&point| stalls_on(streams, &points.all[point]));
    // The rate of a loop's small arrays must not pass for that of a large one whose pace was not found.
    let strided = || looped.iter().flat_map(|looped| &looped.walkers).filter(|walker| walker.stride.is_some());
    let is_unmeasured = |&&point: &&usize| {
        points.all[point].stall.is_some_and(|stall| strided().any(|walker| walker.sites.contains(&stall.site)))
    };
    if others.iter().filter(is_unmeasured).count() <= stalled.len() {
        members.iter().for_each(|&point| claims.streaming[point] = Some(streaming));
    }
    // Many threads that use up the machine's bandwidth each get only a trickle.
    let samples = members.iter().map(|&point| points.all[point].sample);
    let is_saturated = Bandwidth::of(points.recording, samples, streaming, policy).is_used_up(policy);
    if rate < policy.slow_stream && !is_saturated {
        return;
    }

    let by_rate = if is_saturated {
        1.0
    } else {
        ((rate - policy.slow_stream) / (policy.fast_stream - policy.slow_stream)).min(1.0)
    };
    let slowness = looped.and_then(|looped| {
        let times = streams
            .iter()
            .filter_map(|stream| Some(stream.stride? as f64 / stream.pace.per_ns * points.core.gigahertz));
        Some(times.min_by(f64::total_cmp)? / looped.timing.fewest_cycles())
    });
    let by_line = crowding_at_line_starts(points, &stalled, streams);
    let beyond_best = slowness.map(|slowness| 1.0 - 1.0 / slowness);
    let fraction = match by_line {
        _ if slowness.is_some_and(|slowness| slowness < policy.best_time_margin) => by_line.unwrap_or(0.0),
        Some(by_line) => (policy.stall_spread * by_line).max(by_rate * beyond_best.unwrap_or(0.5)).min(1.0),
        None => by_rate * beyond_best.map_or(1.0, |beyond| (policy.stall_spread * beyond).min(1.0)),
    };
    let sure = by_line.is_some_and(|by_line| by_line > policy.mostly)
        || by_rate >= 1.0 && slowness.is_none_or(|slowness| slowness > policy.explained_slowness);

    let first = points.all[members[0]].sample;
    let middle = median(streams[0].marks.iter().map(|mark| mark.value).collect()).unwrap_or(0);
    let data = points.data_of(&stalled, first.image, middle);
    let fields = layout::few_fields(claims, looped, &data);
    let extent = footprint::extent(points.recording, Some(all_bytes), data);
    let clue = claims.clue(Clue::Streams { extent, gb_per_second: rate, threads: by_thread.len(), fields });
    claims.charge_part(&stalled, fraction, Detail::Bandwidth, clue, sure);
    // With most samples on the accesses, the rest are their skid.
    if stalled.len() > others.len() {
        claims.charge_part(&others, fraction * by_rate, Detail::Bandwidth, clue, sure);
    }
    for &point in members {
        claims.working_sets[point] = Some(own_bytes);
        claims.in_doubt[point] = by_rate >= 1.0 && by_line.is_none();
    }
}

fn describe(
    &Claims { points, policy, .. }: &Claims,
    members: &[usize],
    streams: &[Stream],
    looped: Option<&Loop>,
    bytes: u64,
) -> Streaming {
    let is_walked = |site: &usize| streams.iter().any(|stream| stream.sites.contains(site));
    let stalls = members.iter().filter_map(|&point| points.all[point].stall).filter(|stall| is_walked(&stall.site));
    let writes = looped.iter().flat_map(|looped| &looped.walkers).any(|it| it.stores && it.sites.iter().any(is_walked))
        || stalls.into_iter().any(|stall| stall.updates);
    let each_iteration = streams.iter().map(|stream| Some(stream.stride? as f64 * stream.rate() / stream.pace.per_ns));
    let plain = looped.filter(|looped| looped.calls.is_empty() && looped.flops > 0 && looped.occupancy > policy.mostly);
    let flops_per_byte =
        plain.zip(each_iteration.sum::<Option<f64>>()).map(|(looped, bytes)| f64::from(looped.flops) / bytes);
    Streaming {
        gb_per_second: streams.iter().map(Stream::rate).sum(),
        bytes,
        writes,
        flops_per_byte: flops_per_byte.filter(|it| it.is_finite()),
    }
}

fn crowding_at_line_starts(points: &Points, stalled: &[usize], streams: &[Stream]) -> Option<f64> {
    let stalls = stalled.iter().filter_map(|&point| {
        let (sample, stall) = (points.all[point].sample, points.all[point].stall?);
        let stride = streams.iter().find(|stream| stream.sites.contains(&stall.site))?.stride?;
        Some(((stall.site, sample.thread, stride), stall.address?))
    });
    let (mut crowded, mut total) = (0.0, 0);
    for ((_, _, stride), addresses) in grouped(stalls) {
        if let Some(share) = crowding(&addresses, stride, points.core.line_bytes) {
            (crowded, total) = (crowded + share * addresses.len() as f64, total + addresses.len());
        }
    }
    (total * 2 > stalled.len()).then(|| crowded / total as f64)
}
