//! Loads that wait for a recent store, since that has only a part of their bytes, or only seems to have them.

use super::claims::Claims;
use super::pace;
use crate::order::grouped;
use crate::points::{Blocked, Point, Points};
use crate::significance::{Precision, exceeds};
use crate::{Clue, Detail};

pub(super) fn charge(claims: &mut Claims) {
    let Claims { points, policy, .. } = *claims;
    let open = points.all.iter().enumerate().filter(|&(index, _)| claims.is_open(index));
    let blocked = open.filter_map(|(index, point)| {
        Some(((point.position?.0, point.stall?.site, why_blocked(points, point)?), index))
    });
    for ((_, site, why), members) in
        grouped(blocked).into_iter().filter(|(_, all)| Precision::Rough.is_met_by(all.len()))
    {
        let looped = points.all[members[0]].looped.map(|looped| &points.loops[looped]);
        // Some cores hardly mind an alias, so it must show: in the loop's speed, and against the loads that have none.
        let shows = looped.is_some_and(|looped| {
            let stalls = looped.points.iter().filter_map(|&point| points.all[point].stall);
            let others = stalls.filter(|it| it.site != site && looped.blocked.iter().all(|(own, _)| *own != it.site));
            let most = grouped(others.map(|it| (it.site, ()))).values().map(Vec::len).max().unwrap_or(0);
            let is_slow = pace::slowness(points, looped).is_none_or(|it| it > policy.explained_slowness);
            is_slow
                && exceeds(members.len() as f64, policy.explained_slowness * most as f64)
                && members.len() as f64 > policy.mostly * looped.points.len() as f64
        });
        if why != Blocked::ByAlias || shows {
            let clue = claims.clue(Clue::WaitsForStore(why));
            claims.charge_part(&members, 1.0, Detail::Forwarding, clue, why != Blocked::ByAlias);
        }
    }
}

fn why_blocked(points: &Points, point: &Point) -> Option<Blocked> {
    let stall = point.stall?;
    let loaded = stall.access.filter(|access| access.atomic.is_none())?.size;
    let in_loop =
        || points.loops[point.looped?].blocked.iter().find(|(site, _)| *site == stall.site).map(|(_, why)| *why);
    stall.partial_store.map(|stored| Blocked::BySize { stored, loaded }).or_else(in_loop)
}
