//! Accesses that jump about in more data than the core's own caches hold.

use std::collections::{BTreeMap, BTreeSet};

use stallscope_disasm::{Kind, Motion};

use super::Claims;
use super::footprint::{self, LINE};
use super::pace::{self, Mark};
use super::streams::crowding;
use crate::Detail;
use crate::points::{Loop, Point, Points, Stall};
use crate::sorting::{grouped, median};
use crate::units::{bytes, count, rounded};

/// An access is judged on its own addresses if it has 2% of the samples, within these bounds.
const HOT_SITE: [usize; 2] = [8, 24];
/// Runs of a strided loop that are shorter than this are tiles, which stay in the cache.
const LONGEST_TILE: u64 = 160;
const LONGEST_TILE_ROW: u64 = 2048;
/// An access that takes this many cycles longer than a hit went past the second-level cache.
const MISS_CYCLES: f64 = 30.0;
/// A hit in the first level. A chain of dependences that is shorter has no load in it.
const LOAD_CYCLES: f64 = 4.0;

pub(super) fn charge(claims: &mut Claims, steady: &BTreeSet<usize>) {
    let points = claims.points;
    let accesses =
        points.all.iter().enumerate().filter(|&(index, _)| claims.is_open(index)).filter_map(|(index, point)| {
            let (stall, (routine, _)) = point.stall.zip(point.position).filter(|(stall, _)| stall.access.is_some())?;
            (!steady.contains(&index)).then_some(((routine, stall.site), index))
        });
    let sites = grouped(accesses);
    let (hot, cold): (Vec<_>, Vec<_>) =
        sites.values().partition(|members| members.len() >= (points.all.len() / 50).clamp(HOT_SITE[0], HOT_SITE[1]));

    let mut everything: Vec<usize> = sites.values().flatten().copied().collect();
    everything.sort_unstable();
    let among_all = sizes(points, &everything);
    for (&point, &size) in &among_all {
        claims.working_sets[point] = Some(size).filter(|&size| footprint::is_believable(points.recording, size));
    }
    for members in hot {
        judge_site(claims, members, &among_all);
    }

    // In a flat profile, a far address may as well be an object that was fetched a moment ago.
    let is_far = |point: &usize| among_all.get(point).is_some_and(|&size| size > 4 * points.private_cache());
    let far: Vec<usize> = cold.into_iter().flatten().copied().filter(is_far).collect();
    let clue = claims.clue("reaches into data that is seldom used".into());
    claims.charge_part(&far, 0.5, Detail::Latency, clue, false);
}

/// The size of the data around each point's address, among its thread's points.
fn sizes(points: &Points, members: &[usize]) -> BTreeMap<usize, u64> {
    let located = members.iter().filter_map(|&index| {
        let Point { sample, stall, .. } = &points.all[index];
        Some(((sample.thread, sample.image), (index, (*stall)?.vicinity?)))
    });
    let sized = grouped(located).into_values().filter_map(|own| {
        let (indexes, addresses): (Vec<usize>, Vec<u64>) = own.into_iter().unzip();
        Some(indexes.into_iter().zip(footprint::around_each(&addresses)?))
    });
    sized.flatten().collect()
}

fn judge_site(claims: &mut Claims, members: &[usize], among_all: &BTreeMap<usize, u64>) {
    let points = claims.points;
    let first = &points.all[members[0]];
    let Some(stall) = first.stall else { return };
    let looped = first.looped.map(|looped| &points.loops[looped]).filter(|_| stall.kind != Kind::Repeat);
    let marks = members
        .iter()
        .filter_map(|&point| Some(Mark::new(points.all[point].sample, points.all[point].stall?.vicinity?)));
    let marks: Vec<Mark> = marks.collect();
    if marks.len() * 2 < members.len() {
        return judge_by_time(claims, members, stall, looped);
    }

    let own = sizes(points, members);
    let briefly = footprint::at_short_gaps(&pace::steps(
        marks_round_loop(points, looped, stall).unwrap_or_else(|| marks.clone()),
    ))
    .unwrap_or(u64::MAX);
    let size_at = |point: &usize| Some(*own.get(point).or(among_all.get(point))?.min(&briefly));
    for &point in members {
        claims.working_sets[point] = size_at(&point).filter(|&size| footprint::is_believable(points.recording, size));
    }
    let is_far = |point: &usize| size_at(point).is_some_and(|size| size > points.private_cache() * 3 / 2);
    let mut far: Vec<usize> = members.iter().copied().filter(is_far).collect();
    let Some(size) = median(far.iter().filter_map(size_at).collect()) else { return };
    // The sizes are noisy, so a clear majority speaks for all.
    match far.len() * 100 / marks.len() {
        ..15 => return,
        65.. => far = members.to_vec(),
        _ => {}
    }

    // Each process has addresses of its own.
    let located = members.iter().map(|&point| &points.all[point]);
    let by_image = grouped(located.filter_map(|point| Some((point.sample.image, point.stall?.vicinity?))));
    let Some((image, addresses)) = by_image.into_iter().max_by_key(|(_, addresses)| addresses.len()) else { return };
    let data = points.data.name(image, median(addresses.clone()).unwrap_or(0));
    // Data that missed the cache is larger than it, whatever a few addresses cover.
    let extent = Some(footprint::covered(addresses.clone())).filter(|&extent| extent >= points.private_cache());
    let part = extent.map_or(data.clone(), |extent| footprint::part_of(points.recording, extent, &data));
    let walker = looped.and_then(|looped| looped.walkers.iter().find(|walker| walker.sites.contains(&stall.site)));
    let stride = walker.and_then(|walker| walker.stride);
    let is_strided =
        stride.is_some_and(|stride| stride > 4 * LINE * walker.map_or(1, |walker| walker.sites.len() as u64));
    let is_short = looped.and_then(|looped| looped.trips).is_some_and(|trips| match stride {
        Some(stride) if !is_strided => trips.saturating_mul(stride) <= LONGEST_TILE_ROW,
        _ => trips <= LONGEST_TILE,
    });
    let weight = weight_among_neighbours(points, members, stall);
    let sure = size > 4 * points.private_cache() && weight > 0.3;

    let crowding_at = |stride: Option<u64>| crowding(&addresses, stride?);
    let (fraction, detail, sure, clue) = match (looped.and_then(|looped| looped.cycle.motion_of(stall.site)), stride) {
        _ if stall.kind == Kind::Repeat => (1.0, Detail::Bandwidth, false, format!("copies or fills pieces of {part}")),
        (None | Some(Motion::Irregular), None) => {
            let how = if stall.address.is_none() { "follows links through" } else { "jumps about in" };
            ((weight / 0.15).min(1.0), Detail::Latency, sure, format!("{how} {part}"))
        }
        (_, Some(stride)) if is_strided && !is_short => {
            (1.0, Detail::Latency, sure, format!("crosses {part} in strides of {}", bytes(stride)))
        }
        // Runs at scattered places: rows picked at random miss, and tiles in use do not.
        _ => {
            let fraction =
                crowding_at(stride).map_or(if is_short { 0.25 } else { 0.8 }, |share| (1.3 * share).min(1.0));
            let detail = if is_short || stride.is_none() { Detail::Latency } else { Detail::Bandwidth };
            (fraction, detail, false, format!("walks stretches of {part}"))
        }
    };
    let clue = claims.clue(clue);
    claims.charge_part(&far, fraction, detail, clue, sure);
    far.iter().for_each(|&point| claims.in_doubt[point] = !sure && fraction > 0.2);
}

/// Every sample in the loop may show the access's address, which gives more short gaps.
fn marks_round_loop(points: &Points, looped: Option<&Loop>, stall: Stall) -> Option<Vec<Mark>> {
    let column = looped?
        .walkers
        .iter()
        .position(|walker| walker.sites.contains(&stall.site) && walker.motion != Motion::Irregular)?;
    let all = looped?.points.iter().map(|&point| &points.all[point]);
    Some(all.filter_map(|point| Some(Mark::new(point.sample, (*point.ahead.get(column)?)?))).collect())
}

/// The access's part of the samples on the instructions around it. A miss stands out.
fn weight_among_neighbours(points: &Points, members: &[usize], stall: Stall) -> f64 {
    const REACH: usize = 12;
    let Some((routine, _)) = points.all[members[0]].position else { return 0.0 };
    let around = points.routines[routine].points.iter().map(|&point| &points.all[point]).filter(|point| {
        let is_other_access = point.stall.is_some_and(|other| other.access.is_some() && other.site != stall.site);
        !is_other_access && point.position.is_some_and(|(_, next)| next.abs_diff(stall.site) <= REACH)
    });
    members.len() as f64 / around.count().max(members.len()) as f64
}

/// Without addresses, as for a gather, only the time that the access takes can show a miss.
fn judge_by_time(claims: &mut Claims, members: &[usize], stall: Stall, looped: Option<&Loop>) {
    let points = claims.points;
    let could_miss = points.recording.run.limits.peak_resident_bytes > 8 * points.private_cache();
    let Some((looped, access)) = looped.zip(stall.access).filter(|(_, access)| could_miss && access.atomic.is_none())
    else {
        return;
    };
    let Some(cycles) = pace::iteration_cycles(points, looped).filter(|_| looped.calls.is_empty()) else { return };
    let own_cycles = cycles * looped.occupancy * members.len() as f64 / looped.points.len() as f64;
    // Lanes miss side by side, so each adds only a fraction of a miss.
    let misses_alone = own_cycles > MISS_CYCLES + 3.0 * f64::from(access.lanes);
    // So do the loads of iterations that do not wait for each other, and then hits cost next to nothing.
    let cycle = &looped.cycle;
    let overlap = access.lanes == 1 && !access.stores && cycle.chain_latency < LOAD_CYCLES;
    let misses_side_by_side = overlap
        && cycle.motion_of(stall.site) == Some(Motion::Irregular)
        && own_cycles > LOAD_CYCLES + 1.5 * cycle.fewest_cycles()
        && members.len() * 3 > looped.points.len() * 2;
    if misses_alone || misses_side_by_side {
        let what = if access.lanes > 1 {
            format!("a gather of {}", count(access.lanes.into(), "element"))
        } else {
            "one access".into()
        };
        let clue = claims.clue(format!("waits {} ns for {what}", rounded(own_cycles / pace::CYCLES_PER_NS)));
        claims.charge_part(members, 1.0, Detail::Latency, clue, false);
    }
}
