//! Code that is too spread out for the instruction cache.

use super::claims::Claims;
use super::footprint;
use super::pace::{self, Mark};
use crate::order::grouped;
use crate::{Cause, Clue};

pub(super) fn charge(claims: &mut Claims) {
    let Claims { points, policy, .. } = *claims;
    let open = points.all.iter().enumerate().filter(|&(index, _)| claims.is_open(index));
    let (mut cold, cold_bytes) = (Vec::new(), (policy.cold_code * points.core.instruction_cache_bytes as f64) as u64);
    for members in grouped(open.map(|(index, point)| ((point.sample.thread, point.sample.image), index))).into_values()
    {
        let marks: Vec<Mark> =
            members.iter().map(|&index| Mark::new(points.all[index].sample, points.all[index].sample.ip)).collect();
        let Some(sizes) =
            footprint::around_each(&marks.iter().map(|mark| mark.value).collect::<Vec<_>>(), points.core.line_bytes)
        else {
            continue;
        };
        // Code that is run piece by piece, each for a while, stays in the cache.
        if footprint::at_short_gaps(&pace::steps(marks)).is_none_or(|size| size > cold_bytes) {
            cold.extend(members.into_iter().zip(sizes).filter(|&(_, size)| size > cold_bytes).map(|(index, _)| index));
        }
    }
    // After a load or a division, the sample has another explanation.
    let waits_for_data = |&index: &usize| {
        points.all[index].stall.zip(points.all[index].position).is_some_and(|(stall, (_, next))| stall.site + 1 == next)
    };
    let (unclear, fetching): (Vec<usize>, Vec<usize>) = cold.iter().copied().partition(waits_for_data);
    let size =
        footprint::covered(cold.iter().map(|&index| points.all[index].sample.ip).collect(), points.core.line_bytes);
    let clue = claims.clue(Clue::ColdCode { bytes: size });
    claims.charge_part(&fetching, 1.0, Cause::Frontend, clue, false);

    claims.charge_part(&unclear, policy.cold_loads, Cause::Frontend, clue, false);
}
