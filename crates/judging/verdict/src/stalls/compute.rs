//! The core's own work: whatever no other cause explains.

use stallscope_disasm::Kind;

use super::claims::Claims;
use super::{builds, pace};
use crate::cause::Class;
use crate::charge::{Charge, ClueId};
use crate::points::Loop;
use crate::significance::Precision;
use crate::{Cause, Clue, Detail};

/// Returns every sample's charge.
pub(super) fn charge_rest(claims: &mut Claims) -> Vec<Charge> {
    let points = claims.points;
    let divides = claims.clue(Clue::Divides);
    let atomics = claims.clue(Clue::UncontendedAtomics);
    let of_loops: Vec<(Class, Option<ClueId>)> = points.loops.iter().map(|looped| describe(claims, looped)).collect();
    let charge = |index: usize| {
        let point = &points.all[index];
        if let Some(charge) = claims.charges[index] {
            return charge;
        }
        let (class, clue) = match point.stall {
            Some(stall) if stall.kind == Kind::Divide => (Detail::Division.into(), divides),
            Some(stall) if stall.kind == Kind::Fence || stall.access.is_some_and(|access| access.atomic.is_some()) => {
                (Detail::Atomics.into(), atomics)
            }
            _ => point.looped.map_or((Cause::Compute.into(), None), |looped| of_loops[looped]),
        };
        let is_blind = point.position.is_none()
            || point.stall.is_some_and(|stall| stall.access.is_some() && stall.vicinity.is_none());
        claims.charge(index, class, clue, !is_blind && !claims.in_doubt[index])
    };
    (0..points.all.len()).map(charge).collect()
}

fn describe(claims: &mut Claims, looped: &Loop) -> (Class, Option<ClueId>) {
    /// A longer way round is seldom the one that runs.
    const LONGEST_TELLING_LOOP: usize = 200;
    let cycle = &looped.cycle;
    let open = claims.open(&looped.points);
    if !looped.calls.is_empty() || cycle.path.len() > LONGEST_TELLING_LOOP || !Precision::Least.is_met_by(open.len()) {
        return (Cause::Compute.into(), None);
    }
    let is_plain = |&&point: &&usize| claims.points.all[point].stall.is_none_or(|stall| stall.kind != Kind::Divide);
    let plain_share = open.iter().filter(is_plain).count() as f64 / looped.points.len() as f64;
    let cycles = pace::iteration_cycles(claims.points, looped);
    let (instructions, policy) = (cycle.path.len(), claims.policy);
    let assisted = policy.assist_cycles + policy.assist_slowdown * looped.timing.fewest_cycles();
    let (detail, clue) = match cycles {
        Some(cycles) if looped.has_floats && cycles * looped.occupancy * plain_share > assisted => {
            (Detail::Denormals, Clue::SlowFloats { nanoseconds: cycles / claims.points.core.gigahertz, instructions })
        }
        _ if looped.timing.chain > policy.best_time_margin * looped.timing.issue => {
            (Detail::Dependency, Clue::DependentLoop { instructions })
        }
        _ => builds::narrow_loop(claims, looped).unwrap_or((Detail::Throughput, Clue::Loop { instructions })),
    };
    (detail.into(), claims.clue(clue))
}
