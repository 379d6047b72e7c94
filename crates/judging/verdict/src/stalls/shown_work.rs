//! Which samples show the core at work, as against only showing no other cause.

use stallscope_disasm::Kind;

use super::claims::Claims;
use super::pace;
use crate::order::set_of;
use crate::roles::Duty;

/// Returns an answer for each sample. It matters only for those that no detector claimed.
pub(super) fn find(claims: &Claims) -> Vec<bool> {
    let Claims { points, policy, .. } = *claims;
    // Where a loop's speed can be measured, its instructions either account for that or they do not.
    let is_explained = Vec::from_iter(points.loops.iter().map(|looped| {
        let cycles = pace::iteration_cycles(points, looped).filter(|_| looped.calls.is_empty())?;
        Some(cycles * looped.occupancy < policy.explained_slowness * looped.needed_cycles)
    }));
    let after_branches = Vec::from_iter(points.routines.iter().map(|routine| {
        let arms = routine.forks.iter().flat_map(|fork| &fork.arms).filter(|arm| !arm.draws_samples);
        set_of(arms.flat_map(|arm| &arm.head).copied())
    }));
    let first_level = points.recording.run.machine.caches.level1_data.unwrap_or(0);
    let shows_work = points.all.iter().zip(&claims.working_sets).map(|(point, working_set)| {
        let role = claims.roles.at(point.sample.stack);
        // The stack shows what these do. An interpreter may still be waiting for data that is large.
        if role.in_interpreter && !working_set.is_some_and(|bytes| claims.outgrows_cache(bytes, 1.0))
            || role.duty == Some(Duty::Exceptions)
        {
            return true;
        }
        let Some((routine, next)) = point.position else { return false };
        match (point.stall, point.looped.and_then(|looped| is_explained[looped])) {
            (Some(stall), _) if matches!(stall.kind, Kind::Divide | Kind::Fence) => true,
            (Some(stall), _) if stall.access.is_some_and(|access| access.atomic.is_some()) => true,
            (_, Some(is_explained)) => is_explained,
            // An access to data that fits the first-level cache cannot have waited for memory.
            (Some(_), None) => working_set.is_some_and(|bytes| bytes <= first_level),
            // It follows arithmetic, unless it starts an arm, where a misprediction would leave it too.
            (None, None) => !after_branches[routine].contains(&next),
        }
    });
    shows_work.collect()
}
