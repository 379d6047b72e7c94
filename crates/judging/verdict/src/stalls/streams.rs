//! Loops that walk through more data than the core's own caches hold.

use std::collections::BTreeSet;

use stallscope_disasm::{Kind, Motion};

use super::footprint::{self, LINE};
use super::pace::{self, CYCLES_PER_NS, Mark, Pace};
use super::{Claims, Streaming};
use crate::points::{Loop, Point, Points, Walker};
use crate::sorting::{grouped, median};
use crate::units::rounded;
use crate::{Bandwidth, Detail};

/// Bytes a nanosecond that one thread streams. Below the first, any memory keeps up unnoticed;
/// from the second, a loop that could run faster is being held back by it.
const RATES: [f64; 2] = [1.0, 5.0];
/// No core pulls in more than this, so a faster walk is skipping most of what it passes.
const FASTEST_RATE: f64 = 100.0;
/// A loop this close to its best time from the first-level cache is not waiting for data.
const BEST_TIME_MARGIN: f64 = 1.3;
/// A stretch of a loop's samples is split no further than this in the search for a steady pace.
const SHORTEST_STRETCH: usize = 150;

/// An array being walked, and the accesses that walk it.
struct Stream {
    sites: Vec<usize>,
    marks: Vec<Mark>,
    stride: Option<u64>,
    /// That of the loop itself, without what an outer loop skips between its runs.
    pace: Pace,
    runs: Option<Runs>,
    /// Where the runs of the accesses that go side by side start, within the outer stride.
    offsets: Vec<u64>,
}

/// The runs of an inner loop, which leave gaps between them.
#[derive(Clone, Copy)]
struct Runs {
    bytes: u64,
    outer_stride: u64,
}

/// Returns the points that stalled on an access which moves steadily, fast or slowly.
pub(super) fn charge(claims: &mut Claims) -> BTreeSet<usize> {
    let points = claims.points;
    let mut steady = BTreeSet::new();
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
        judge_stretch(claims, &claims.open(&looped.points), &tracks, Some(looped), &mut steady);
    }
    // A copy in one instruction, or an access in a function that a loop calls for each element.
    let lone =
        points.all.iter().enumerate().filter(|&(index, _)| claims.is_open(index)).filter_map(|(index, point)| {
            let (stall, (routine, _)) = point.stall.zip(point.position).filter(|(stall, _)| stall.address.is_some())?;
            (point.looped.is_none() || stall.kind == Kind::Repeat).then_some(((routine, stall.site), index))
        });
    for ((_, site), members) in grouped(lone) {
        judge_stretch(
            claims,
            &members,
            &[Track { sites: vec![site], column: None, stride: None, runs: None }],
            None,
            &mut steady,
        );
    }
    steady
}

/// Where the samples show an access's address: in a column of `ahead`, or else as their stall.
struct Track {
    sites: Vec<usize>,
    column: Option<usize>,
    stride: Option<u64>,
    runs: Option<Runs>,
}

impl Runs {
    fn of(looped: &Loop, walker: &Walker) -> Option<Self> {
        let bytes = looped.trips?.saturating_add(1).saturating_mul(walker.stride?);
        Some(Self { bytes, outer_stride: walker.outer_stride.filter(|&outer| outer / 3 * 2 > bytes)? })
    }

    /// The addresses as they would be if each run began where the one before it ended.
    fn end_to_end(self, marks: &[Mark]) -> Vec<Mark> {
        let first = marks.iter().map(|mark| mark.value).min().unwrap_or(0);
        let closed_up = |offset: u64| offset / self.outer_stride * self.bytes + offset % self.outer_stride;
        marks.iter().map(|mark| Mark { value: closed_up(mark.value - first), ..*mark }).collect()
    }
}

impl Track {
    fn address(&self, points: &Points, point: usize) -> Option<u64> {
        let point = &points.all[point];
        let stalled = point.stall.filter(|stall| self.sites.contains(&stall.site)).and_then(|stall| stall.address);
        stalled.or_else(|| *point.ahead.get(self.column?)?)
    }
}

/// One function may serve small arrays in one phase and large ones in the next.
fn judge_stretch(
    claims: &mut Claims,
    members: &[usize],
    tracks: &[Track],
    looped: Option<&Loop>,
    steady: &mut BTreeSet<usize>,
) {
    let streams = find_streams(claims.points, members, tracks);
    if !streams.is_empty() {
        steady.extend(members.iter().filter(|&&point| stalls_on(&streams, &claims.points.all[point])));
        charge_streams(claims, members, &streams, looped);
    } else if members.len() >= 2 * SHORTEST_STRETCH && !tracks.is_empty() {
        let (earlier, later) = members.split_at(members.len() / 2);
        judge_stretch(claims, earlier, tracks, looped, steady);
        judge_stretch(claims, later, tracks, looped, steady);
    }
}

fn stalls_on(streams: &[Stream], point: &Point) -> bool {
    point.stall.is_some_and(|stall| streams.iter().any(|stream| stream.sites.contains(&stall.site)))
}

fn find_streams(points: &Points, members: &[usize], tracks: &[Track]) -> Vec<Stream> {
    let mut streams: Vec<(&Track, Stream)> = Vec::new();
    for track in tracks {
        // The rows of a stencil are one stream: the first to get there fetches for the others.
        let offset_from = |other: &Track| {
            let distances = members.iter().take(50).filter_map(|&point| {
                Some(track.address(points, point)?.wrapping_sub(other.address(points, point)?) as i64)
            });
            median(distances.collect()).filter(|distance| distance.unsigned_abs() < points.private_cache() / 4)
        };
        if let Some((offset, stream)) = streams.iter_mut().find_map(|(first, it)| Some((offset_from(first)?, it))) {
            stream.sites.extend(&track.sites);
            stream.offsets.extend(stream.runs.map(|runs| offset.rem_euclid(runs.outer_stride as i64) as u64));
            continue;
        }
        let marks = members
            .iter()
            .filter_map(|&point| Some(Mark::new(points.all[point].sample, track.address(points, point)?)));
        let marks: Vec<Mark> = marks.collect();
        let walked = track.runs.map_or_else(|| marks.clone(), |runs| runs.end_to_end(&marks));
        // An access with long strides moves steadily only within one run, and is judged as scattered.
        if let Some(pace) = pace::pace_or_drift(&walked).filter(|pace| {
            pace.per_ns < FASTEST_RATE
                && track.stride.is_none_or(|stride| stride <= 8 * LINE * track.sites.len() as u64)
        }) {
            streams.push((
                track,
                Stream {
                    sites: track.sites.clone(),
                    marks,
                    stride: track.stride,
                    pace,
                    runs: track.runs,
                    offsets: vec![0],
                },
            ));
        }
    }
    streams.into_iter().map(|(_, stream)| stream).collect()
}

fn charge_streams(claims: &mut Claims, members: &[usize], streams: &[Stream], looped: Option<&Loop>) {
    let points = claims.points;
    let marks = || streams.iter().flat_map(|stream| &stream.marks);
    let by_thread = grouped(marks().map(|mark| (mark.thread, mark.value)));
    let own_bytes =
        median(by_thread.values().map(|addresses| footprint::covered(addresses.clone())).collect()).unwrap_or(0);
    let unbroken = own_bytes.min(streams.iter().map(|stream| stream.pace.span).sum::<f64>() as u64);
    let rate: f64 = streams.iter().map(Stream::rate).sum();
    if unbroken < points.private_cache() * 3 / 2 {
        return;
    }
    let all_bytes = footprint::covered(marks().map(|mark| mark.value).collect());
    let streaming = describe(points, members, streams, looped, all_bytes);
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
    let is_saturated = Bandwidth::of(points.recording, samples, streaming).is_used_up();
    if rate < RATES[0] && !is_saturated {
        return;
    }

    let by_rate = if is_saturated { 1.0 } else { ((rate - RATES[0]) / (RATES[1] - RATES[0])).min(1.0) };
    let slowness = looped.and_then(|looped| {
        let times =
            streams.iter().filter_map(|stream| Some(stream.stride? as f64 / stream.pace.per_ns * CYCLES_PER_NS));
        Some(times.min_by(f64::total_cmp)? / looped.cycle.fewest_cycles())
    });
    let by_line = crowding_at_line_starts(points, &stalled, streams);
    let beyond_best = slowness.map(|slowness| 1.0 - 1.0 / slowness);
    let fraction = match by_line {
        _ if slowness.is_some_and(|slowness| slowness < BEST_TIME_MARGIN) => by_line.unwrap_or(0.0),
        Some(by_line) => (1.5 * by_line).max(by_rate * beyond_best.unwrap_or(0.5)).min(1.0),
        None => by_rate * beyond_best.map_or(1.0, |beyond| (1.5 * beyond).min(1.0)),
    };
    let sure = by_line.is_some_and(|by_line| by_line > 0.5)
        || by_rate >= 1.0 && slowness.is_none_or(|slowness| slowness > 2.0);

    let first = points.all[members[0]].sample;
    let data =
        points.data.name(first.image, median(streams[0].marks.iter().map(|mark| mark.value).collect()).unwrap_or(0));
    let each = if by_thread.len() > 1 { " a thread" } else { "" };
    let part = footprint::part_of(points.recording, all_bytes, &data);
    let clue = claims.clue(format!("walks {part} in order at {} GB/s{each}", rounded(rate)));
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

fn describe(points: &Points, members: &[usize], streams: &[Stream], looped: Option<&Loop>, bytes: u64) -> Streaming {
    let is_walked = |site: &usize| streams.iter().any(|stream| stream.sites.contains(site));
    let stalls = members.iter().filter_map(|&point| points.all[point].stall).filter(|stall| is_walked(&stall.site));
    let writes = looped.iter().flat_map(|looped| &looped.walkers).any(|it| it.stores && it.sites.iter().any(is_walked))
        || stalls.into_iter().any(|stall| stall.updates);
    let each_iteration = streams.iter().map(|stream| Some(stream.stride? as f64 * stream.rate() / stream.pace.per_ns));
    let plain = looped.filter(|looped| looped.calls.is_empty() && looped.flops > 0 && looped.occupancy > 0.5);
    let flops_per_byte =
        plain.zip(each_iteration.sum::<Option<f64>>()).map(|(looped, bytes)| f64::from(looped.flops) / bytes);
    Streaming {
        gb_per_second: streams.iter().map(Stream::rate).sum(),
        bytes,
        writes,
        flops_per_byte: flops_per_byte.filter(|it| it.is_finite()),
    }
}

impl Stream {
    /// Bytes of cache lines fetched in a nanosecond.
    fn rate(&self) -> f64 {
        let touched = self.stride.map_or(1.0, |stride| (self.sites.len() as u64 * LINE) as f64 / stride as f64);
        self.pace.per_ns * touched.min(1.0) * self.runs_side_by_side()
    }

    /// Columns that are walked at once each bring data of their own. The rows of a stencil do not.
    fn runs_side_by_side(&self) -> f64 {
        let Some(Runs { bytes, outer_stride }) = self.runs else { return 1.0 };
        let mut starts = self.offsets.clone();
        starts.sort_unstable();
        starts.push(outer_stride);
        starts.windows(2).map(|pair| (pair[1] - pair[0]).min(bytes)).sum::<u64>() as f64 / bytes as f64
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
        if let Some(share) = crowding(&addresses, stride) {
            (crowded, total) = (crowded + share * addresses.len() as f64, total + addresses.len());
        }
    }
    (total * 2 > stalled.len()).then(|| crowded / total as f64)
}

/// Only the first access to a cache line can miss, so stalls for memory gather at one offset in
/// the line, while the core's own delays fall evenly. Returns the share that gathers.
pub(super) fn crowding(addresses: &[u64], stride: u64) -> Option<f64> {
    let slots = (LINE / stride.max(1)).min(16);
    if slots < 4 || addresses.len() < 24 {
        return None;
    }
    let by_slot = grouped(addresses.iter().map(|address| (address % LINE * slots / LINE, ())));
    let (top, even) = (by_slot.values().map(Vec::len).max()? as f64 / addresses.len() as f64, 1.0 / slots as f64);
    let chance = (even / addresses.len() as f64).sqrt();
    Some(((top - even - chance) / (1.0 - even)).max(0.0))
}
