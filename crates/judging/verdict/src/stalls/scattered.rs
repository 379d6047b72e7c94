//! Accesses that jump about in more data than the core's own caches hold.

use std::collections::BTreeMap;

use stallscope_disasm::{Kind, Motion};

use super::claims::Claims;
use super::crowding::crowding;
use super::footprint::{self, LONGEST_ORDERLY_LINES};
use super::layout;
use super::pace::{self, Mark};
use crate::order::grouped;
use crate::points::{Loop, Point, Points, Stall};
use crate::significance::Precision;
use crate::sorting::median;
use crate::{Clue, DataName, Detail, Extent, Order};

pub(super) fn charge(claims: &mut Claims) {
    let Claims { points, policy, .. } = *claims;
    let accesses =
        points.all.iter().enumerate().filter(|&(index, _)| claims.is_open(index)).filter_map(|(index, point)| {
            let (stall, (routine, _)) = point.stall.zip(point.position).filter(|(stall, _)| stall.access.is_some())?;
            (!claims.steady.contains(&index)).then_some(((routine, stall.site), index))
        });
    let sites = grouped(accesses);
    let (hot, cold): (Vec<_>, Vec<_>) = sites.values().partition(|members| {
        members.len()
            >= ((points.all.len() as f64 * policy.hot_site) as usize)
                .clamp(Precision::Rough.samples(), Precision::Fair.samples())
    });

    let mut everything: Vec<usize> = sites.values().flatten().copied().collect();
    everything.sort_unstable();
    let among_all = sizes(points, &everything);
    for (&point, &size) in &among_all {
        claims.working_sets[point] = Some(size).filter(|&size| footprint::is_believable(points.recording, size));
    }
    for members in hot {
        judge_site(claims, members, &among_all);
    }

    let is_far =
        |point: &usize| among_all.get(point).is_some_and(|&size| claims.outgrows_cache(size, policy.far_beyond_cache));
    let far: Vec<usize> = cold.into_iter().flatten().copied().filter(is_far).collect();
    let clue = claims.clue(Clue::SeldomUsedData);
    claims.charge_part(&far, policy.seldom_used_misses, Detail::Latency, clue, false);
}

/// The size of the data around each point's address, among its thread's points.
fn sizes(points: &Points, members: &[usize]) -> BTreeMap<usize, u64> {
    let located = members.iter().filter_map(|&index| {
        let Point { sample, stall, .. } = &points.all[index];
        Some(((sample.thread, sample.image), (index, (*stall)?.vicinity?)))
    });
    let sized = grouped(located).into_values().filter_map(|own| {
        let (indexes, addresses): (Vec<usize>, Vec<u64>) = own.into_iter().unzip();
        Some(indexes.into_iter().zip(footprint::around_each(&addresses, points.core.line_bytes)?))
    });
    sized.flatten().collect()
}

fn judge_site(claims: &mut Claims, members: &[usize], among_all: &BTreeMap<usize, u64>) {
    let Claims { points, policy, .. } = *claims;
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
    let is_far = |point: &usize| size_at(point).is_some_and(|size| claims.outgrows_cache(size, policy.beyond_cache));
    let mut far: Vec<usize> = members.iter().copied().filter(is_far).collect();
    let Some(size) = median(far.iter().filter_map(size_at).collect()) else { return };
    let far_part = far.len() as f64 / marks.len() as f64;
    if far_part < policy.few_far {
        return;
    } else if far_part >= policy.mostly_far {
        far = members.to_vec();
    }

    // Each process has addresses of its own.
    let located = members.iter().map(|&point| &points.all[point]);
    let by_image = grouped(located.filter_map(|point| Some((point.sample.image, point.stall?.vicinity?))));
    let Some((image, addresses)) = by_image.into_iter().max_by_key(|(_, addresses)| addresses.len()) else { return };
    let data = points.data_of(members, image, median(addresses.clone()).unwrap_or(0));
    // Data that missed the cache is larger than it, whatever a few addresses cover.
    let extent = Some(footprint::covered(addresses.clone(), points.core.line_bytes))
        .filter(|&extent| extent >= points.private_cache());
    let extent = footprint::extent(points.recording, extent, data);
    let walker = looped.and_then(|looped| looped.walkers.iter().find(|walker| walker.sites.contains(&stall.site)));
    // An access in a seldom taken arm is not among its loop's walkers.
    let in_arm = if let Some(Motion::Stride(step)) = stall.motion { Some(step.unsigned_abs()) } else { None };
    let stride = walker.map_or(in_arm, |walker| walker.stride);
    let is_strided = stride.is_some_and(|stride| {
        stride > LONGEST_ORDERLY_LINES * points.core.line_bytes * walker.map_or(1, |walker| walker.sites.len() as u64)
    });
    let is_short = looped.and_then(|looped| looped.trips).is_some_and(|trips| match stride {
        Some(stride) if !is_strided => trips.saturating_mul(stride) as f64 <= policy.longest_tile_row,
        _ => trips as f64 <= policy.longest_tile,
    });
    let weight = weight_among_neighbours(points, members, stall);
    let sure = claims.outgrows_cache(size, policy.far_beyond_cache) && weight > 2.0 * policy.standing_out;

    let crowding_at = |stride: Option<u64>| crowding(&addresses, stride?, points.core.line_bytes);
    let (fraction, detail, sure, clue) = match (looped.and_then(|looped| looped.cycle.motion_of(stall.site)), stride) {
        _ if stall.kind == Kind::Repeat => (1.0, Detail::Bandwidth, false, Clue::Copies(extent)),
        (None | Some(Motion::Irregular), None) => {
            let clue = if stall.address.is_none() { Clue::FollowsLinks(extent) } else { Clue::JumpsAbout(extent) };
            ((weight / policy.standing_out).min(1.0), Detail::Latency, sure, clue)
        }
        (_, Some(stride)) if is_strided && !is_short => {
            let order =
                looped.zip(walker).map_or(Order::Unknown, |(looped, it)| layout::order(claims, looped, it, &addresses));
            let fields = layout::few_fields(claims, looped, &extent.data).filter(|it| 2 * it.element_bytes > stride);
            (1.0, Detail::Latency, sure, Clue::Strides { extent, stride, fields, order })
        }
        // Runs at scattered places: rows picked at random miss, and tiles in use do not.
        _ => {
            let fraction = crowding_at(stride)
                .map_or(if is_short { policy.tile_misses } else { policy.row_misses }, |share| {
                    (policy.stall_spread * share).min(1.0)
                });
            let detail = if is_short || stride.is_none() { Detail::Latency } else { Detail::Bandwidth };
            (fraction, detail, false, Clue::WalksStretches(extent))
        }
    };
    let clue = claims.clue(clue);
    claims.charge_part(&far, fraction, detail, clue, sure);
    far.iter().for_each(|&point| claims.in_doubt[point] = !sure && fraction > policy.few_far);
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
    /// This many instructions on either side are its neighbours.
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
    let Claims { points, policy, .. } = *claims;
    let could_miss =
        claims.outgrows_cache(points.recording.run.limits.peak_resident_bytes, 2.0 * policy.far_beyond_cache);
    let Some((looped, access)) = looped.zip(stall.access).filter(|(_, access)| could_miss && access.atomic.is_none())
    else {
        return;
    };
    let Some(cycles) = pace::iteration_cycles(points, looped).filter(|_| looped.calls.is_empty()) else {
        return judge_by_size(claims, members, stall, looped);
    };
    let own_cycles = cycles * looped.occupancy * members.len() as f64 / looped.points.len() as f64;

    // Halfway between the two latencies, an access has gone past the second-level cache. The lanes of a gather miss side
    // by side, so each adds only about as much as a hit.
    let past_level2 = points.core.level2.midpoint(points.core.level3) - points.core.level1;
    let misses_alone = own_cycles > past_level2 + points.core.level1 * f64::from(access.lanes);
    // The loads of iterations that do not wait for each other miss side by side, and then hits cost next to nothing.
    let cycle = &looped.cycle;
    let overlap = access.lanes == 1 && !access.stores && looped.timing.chain < points.core.level1;
    let misses_side_by_side = overlap
        && cycle.motion_of(stall.site) == Some(Motion::Irregular)
        && own_cycles > points.core.level1 + policy.slack_margin * looped.timing.fewest_cycles()
        && members.len() as f64 > policy.mostly_far * looped.points.len() as f64;
    if misses_alone || misses_side_by_side {
        let clue =
            claims.clue(Clue::SlowAccess { nanoseconds: own_cycles / points.core.gigahertz, lanes: access.lanes });
        claims.charge_part(members, 1.0, Detail::Latency, clue, false);
    } else if own_cycles > points.core.level2 {
        judge_by_size(claims, members, stall, looped);
    }
}

/// An index from memory into a huge array is a miss if it draws nearly all of its loop's samples, or stands out in a long one.
fn judge_by_size(claims: &mut Claims, members: &[usize], stall: Stall, looped: &Loop) {
    let Claims { points, policy, .. } = *claims;
    let Some(array) = points.variable_of(&points.all[members[0]]) else { return };
    let is_huge = array.bytes.is_some_and(|bytes| claims.outgrows_cache(bytes, 2.0 * policy.far_beyond_cache));
    let stands_out = members.len() as f64 > policy.mostly_far * looped.points.len() as f64
        || weight_among_neighbours(points, members, stall) > policy.mostly_far;
    if is_huge && stall.motion == Some(Motion::Irregular) && stands_out {
        let clue = claims
            .clue(Clue::JumpsAbout(Extent { bytes: array.bytes, data: DataName::Variable(array.clone().into()) }));
        claims.charge_part(members, 1.0, Detail::Latency, clue, false);
    }
}
