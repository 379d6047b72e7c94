//! Finds the arrays that a loop walks through, and the pace of each.

use super::claims::Claims;
use super::pace::{self, Mark, Pace};
use crate::points::{Loop, Points, Walker};
use crate::sorting::median;

/// An array being walked, and the accesses that walk it.
pub(super) struct Stream {
    pub sites: Vec<usize>,
    pub marks: Vec<Mark>,
    pub stride: Option<u64>,
    /// That of the loop itself, without what an outer loop skips between its runs.
    pub pace: Pace,
    pub runs: Option<Runs>,
    /// Where the runs of the accesses that go side by side start, within the outer stride.
    pub offsets: Vec<u64>,
    line_bytes: u64,
}

/// The runs of an inner loop, which leave gaps between them.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    pub bytes: u64,
    pub outer_stride: u64,
}

/// Where the samples show an access's address: in a column of `ahead`, or else as their stall.
pub(super) struct Track {
    pub sites: Vec<usize>,
    pub column: Option<usize>,
    pub stride: Option<u64>,
    pub runs: Option<Runs>,
}

impl Runs {
    pub fn of(looped: &Loop, walker: &Walker) -> Option<Self> {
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

pub(super) fn find_streams(claims: &Claims, members: &[usize], tracks: &[Track]) -> Vec<Stream> {
    /// This many samples are enough to find how far apart two walks are.
    const PROBES: usize = 50;
    let Claims { points, policy, .. } = *claims;
    let mut streams: Vec<(&Track, Stream)> = Vec::new();
    for track in tracks {
        // The rows of a stencil are one stream: the first to get there fetches for the others.
        let offset_from = |other: &Track| {
            let distances = members.iter().take(PROBES).filter_map(|&point| {
                Some(track.address(points, point)?.wrapping_sub(other.address(points, point)?) as i64)
            });
            median(distances.collect())
                .filter(|distance| !claims.outgrows_cache(distance.unsigned_abs(), policy.stencil_reach))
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
        let closed_up = track.runs.map(|runs| runs.end_to_end(&marks));
        // An access with long strides moves steadily only within one run, and is judged as scattered.
        if let Some(pace) = pace::pace_or_drift(closed_up.as_ref().unwrap_or(&marks)).filter(|pace| {
            pace.per_ns < policy.fastest_stream
                && track.stride.is_none_or(|stride| {
                    stride as f64
                        <= policy.longest_streamed_lines * (points.core.line_bytes * track.sites.len() as u64) as f64
                })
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
                    line_bytes: points.core.line_bytes,
                },
            ));
        }
    }
    streams.into_iter().map(|(_, stream)| stream).collect()
}

impl Stream {
    /// Bytes of cache lines fetched in a nanosecond.
    pub fn rate(&self) -> f64 {
        let touched =
            self.stride.map_or(1.0, |stride| (self.sites.len() as u64 * self.line_bytes) as f64 / stride as f64);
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
