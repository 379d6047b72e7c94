//! The core's own work: whatever no other cause explains.

use stallscope_disasm::Kind;

use super::{Charge, Claims, Clue, pace};
use crate::cause::Class;
use crate::points::Loop;
use crate::units::{count, rounded};
use crate::{Cause, Detail};

/// A microcode assist for a denormal number takes over a hundred cycles.
const ASSIST_CYCLES: f64 = 60.0;

/// Returns every sample's charge.
pub(super) fn charge_rest(claims: &mut Claims) -> Vec<Charge> {
    let points = claims.points;
    let divides = claims.clue("waits for divisions or square roots".into());
    let atomics = claims.clue("runs atomic instructions that no other thread contends for".into());
    let of_loops: Vec<(Class, Option<Clue>)> = points.loops.iter().map(|looped| describe(claims, looped)).collect();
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

fn describe(claims: &mut Claims, looped: &Loop) -> (Class, Option<Clue>) {
    /// A longer way round is seldom the one that runs.
    const LONGEST_TELLING_LOOP: usize = 200;
    let cycle = &looped.cycle;
    let open = claims.open(&looped.points);
    if !looped.calls.is_empty() || cycle.path.len() > LONGEST_TELLING_LOOP || open.len() < 5 {
        return (Cause::Compute.into(), None);
    }
    let is_plain = |&&point: &&usize| claims.points.all[point].stall.is_none_or(|stall| stall.kind != Kind::Divide);
    let plain_share = open.iter().filter(is_plain).count() as f64 / looped.points.len() as f64;
    let cycles = pace::iteration_cycles(claims.points, looped);
    let length = count(cycle.path.len(), "instruction");
    let (detail, clue) =
        match cycles.map(|cycles| (cycles * looped.occupancy * plain_share, rounded(cycles / pace::CYCLES_PER_NS))) {
            Some((cycles, time)) if looped.has_floats && cycles > ASSIST_CYCLES + 10.0 * cycle.fewest_cycles() => {
                (Detail::Denormals, format!("takes {time} ns for {length} of floating-point work on cached data"))
            }
            _ if cycle.chain_latency > 1.3 * cycle.issue_cycles() => {
                (Detail::Dependency, format!("loops over {length}, each iteration waiting for the last one's result"))
            }
            _ => (Detail::Throughput, format!("loops over {length}")),
        };
    (detail.into(), claims.clue(clue))
}
