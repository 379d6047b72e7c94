//! Mispredicted branches.
//!
//! After a misprediction the pipeline is empty, so samples gather on the first instructions of
//! the arm that was really taken. Where a loop's speed can be measured, it has the last word.

use std::collections::{BTreeMap, BTreeSet};

use stallscope_disasm::Kind;

use super::claims::Claims;
use super::pace;
use crate::order::{Groups, grouped, set_of};
use crate::points::{Arm, Fork, Loop, Points, Routine};
use crate::significance::{Precision, chance, exceeds};
use crate::{Cause, Clue, Policy};

type ByInstruction = Groups<usize, usize>;

pub(super) fn charge(claims: &mut Claims) {
    let Claims { points, policy, .. } = *claims;
    let cycles: Vec<Option<f64>> = points.loops.iter().map(|looped| pace::iteration_cycles(points, looped)).collect();
    for (looped, cycles) in points.loops.iter().zip(&cycles) {
        cycles.iter().for_each(|&cycles| charge_slack(claims, looped, cycles));
    }
    let is_brisk = |point: usize| {
        points.all[point].looped.is_some_and(|id| {
            cycles[id].is_some_and(|cycles| {
                cycles < points.loops[id].timing.fewest_cycles() + policy.brisk_slack * points.core.mispredict
            })
        })
    };
    let clue = claims.clue(Clue::RestartsAfterBranches);
    for routine in &points.routines {
        let open: Vec<usize> = claims.open(&routine.points).into_iter().filter(|&point| !is_brisk(point)).collect();
        let (heads, excess) = surprises(routine, &by_instruction(points, &open), policy);
        // The rest of the cost is believed gradually, so that a few samples more or less do not tip the share.
        let telling = excess / (policy.telling_heads * open.len().max(1) as f64);
        let (is_telling, cost) =
            (telling >= 1.0, 1.0 + (policy.whole_mispredict_cost - 1.0) * (telling - 0.5).clamp(0.0, 1.0));
        let due = (excess * cost).min(policy.most_mispredicted * open.len() as f64);
        claims.charge_part(&heads, (due / heads.len().max(1) as f64).min(1.0), Cause::Branches, clue, is_telling);
        let rest: Vec<usize> = claims.open(&open).into_iter().filter(|&point| !has_own_cause(points, point)).collect();
        claims.charge_part(
            &rest,
            ((due - heads.len() as f64) / rest.len().max(1) as f64).clamp(0.0, 1.0),
            Cause::Branches,
            clue,
            false,
        );
    }
}

fn by_instruction(points: &Points, members: &[usize]) -> ByInstruction {
    grouped(members.iter().filter_map(|&point| Some((points.all[point].position?.1, point))))
}

fn has_own_cause(points: &Points, point: usize) -> bool {
    points.all[point]
        .stall
        .is_some_and(|stall| stall.kind == Kind::Divide || stall.access.is_some_and(|access| access.atomic.is_some()))
}

fn tally(sampled: &ByInstruction, instructions: &[usize]) -> usize {
    instructions.iter().filter_map(|index| sampled.get(index)).map(Vec::len).sum()
}

fn arrivals(sampled: &ByInstruction, arm: &Arm) -> usize {
    tally(sampled, &arm.head) + tally(sampled, &arm.shadowed)
}

/// The samples on heads that have more than their due, and how many more.
fn surprises(routine: &Routine, sampled: &ByInstruction, policy: &Policy) -> (Vec<usize>, f64) {
    let (mut seen, mut excess) = (BTreeSet::new(), 0.0);
    for fork in &routine.forks {
        let all_arrivals: usize = fork.arms.iter().map(|arm| arrivals(sampled, arm)).sum();
        let mut counted = Vec::new();
        for arm in &fork.arms {
            // A predicted jump through a table still costs a few cycles, which land on the case's
            // first instruction.
            let head = &arm.head[usize::from(fork.is_table)..];
            let head: Vec<usize> = head.iter().copied().filter(|index| !seen.contains(index)).collect();
            let goes_elsewhere_too =
                (all_arrivals - arrivals(sampled, arm)) as f64 >= policy.other_way * arrivals(sampled, arm) as f64;
            // A small count may be low by chance.
            let in_body = tally(sampled, &arm.body) as f64;
            let due =
                policy.head_unevenness * head.len() as f64 * (in_body + chance(in_body)) / arm.body.len().max(1) as f64;
            let found = tally(sampled, &head);
            if Precision::Least.is_met_by(found) && found as f64 > due && (goes_elsewhere_too || !arm.draws_samples) {
                counted.push((found as f64 - due, all_arrivals - arrivals(sampled, arm)));
                seen.extend(head);
            }
        }
        if counted.is_empty() && !fork.is_table {
            excess += exposed_loads(fork, sampled, policy, &mut seen);
        }
        excess += match counted[..] {
            // Wrong guesses go both ways, though the other arm may begin with a load that hides them.
            [(own, elsewhere)] if !fork.is_table => own + own.min(elsewhere as f64) / 2.0,
            _ => counted.iter().map(|(own, _)| own).sum(),
        };
    }
    excess += thinly_spread(routine, sampled, policy, &mut seen);
    let mut heads: Vec<usize> = seen.iter().filter_map(|index| sampled.get(index)).flatten().copied().collect();
    heads.sort_unstable();
    (heads, excess)
}

/// With the pipeline empty, even a load that hits is waited for in full. One slow load may be a miss, but not one at the
/// start of either arm.
fn exposed_loads(fork: &Fork, sampled: &ByInstruction, policy: &Policy, seen: &mut BTreeSet<usize>) -> f64 {
    let excesses = fork.arms.iter().map(|arm| {
        let (found, usual) = (tally(sampled, &arm.after_load) as f64, tally(sampled, &arm.after_later_loads) as f64);
        let due = policy.head_unevenness * usual / arm.after_later_loads.len().max(1) as f64;
        (exceeds(found, due) && !arm.after_load.iter().any(|index| seen.contains(index))).then_some(found - due)
    });
    let Some(excess) = excesses.sum::<Option<f64>>() else { return 0.0 };
    seen.extend(fork.arms.iter().flat_map(|arm| &arm.after_load));
    excess
}

/// In a function with many branches, no one arm may have enough samples to stand out. So the rest are judged together.
fn thinly_spread(routine: &Routine, sampled: &ByInstruction, policy: &Policy, seen: &mut BTreeSet<usize>) -> f64 {
    let goes_both_ways = |fork: &&Fork| {
        !fork.is_table && fork.arms.iter().all(|arm| arrivals(sampled, arm) + tally(sampled, &arm.body) > 0)
    };
    let arms = routine.forks.iter().filter(goes_both_ways).flat_map(|fork| &fork.arms);
    let arms = arms.filter(|arm| !arm.draws_samples && !arm.body.is_empty() && !seen.contains(&arm.head[0]));
    let arms = BTreeMap::from_iter(arms.map(|arm| (arm.head[0], arm)));
    let heads = set_of(arms.values().flat_map(|arm| &arm.head).copied().filter(|index| !seen.contains(index)));
    let found = tally(sampled, &Vec::from_iter(heads.iter().copied())) as f64;
    let usual =
        arms.values().map(|arm| arm.head.len() as f64 * tally(sampled, &arm.body) as f64 / arm.body.len() as f64);
    let due = policy.head_unevenness * usual.sum::<f64>();
    if !exceeds(found, due) {
        return 0.0;
    }
    seen.extend(heads);
    found - due
}

/// A short loop that takes far longer than its instructions need, and has a choice to make.
fn charge_slack(claims: &mut Claims, looped: &Loop, cycles: f64) {
    /// A longer function's time is not bounded well by its length.
    const LONGEST_CALLEE: usize = 40;
    let Claims { points, policy, .. } = *claims;
    let Some((routine, _)) = points.all[looped.points[0]].position else { return };
    let own = claims.open(&looped.points);
    let callees = if looped.calls.is_empty() { Groups::default() } else { callees_of(points, looped) };
    let is_small = |&routine: &usize| {
        points.routines[routine].is_straight && points.routines[routine].instructions <= LONGEST_CALLEE
    };
    let sampled = by_instruction(points, &own);
    let has_choice = looped.has_indirect_call && callees.len() > looped.calls.len()
        || points.routines[routine].forks.iter().any(|fork| is_two_way(fork, &sampled, own.len(), policy));
    if !has_choice || !callees.keys().all(is_small) || !looped.calls.is_empty() && callees.is_empty() {
        return;
    }

    let longest_callee = callees.keys().map(|&routine| points.routines[routine].instructions).max().unwrap_or(0);
    let needed = looped.needed_cycles + looped.calls.len() as f64 * (policy.call_cycles + longest_callee as f64);
    let everyone: Vec<usize> = looped.points.iter().chain(callees.values().flatten()).copied().collect();
    let unexplained: Vec<usize> =
        claims.open(&everyone).into_iter().filter(|&point| !has_own_cause(points, point)).collect();
    let cycles_left = cycles * looped.occupancy * unexplained.len() as f64 / looped.points.len() as f64;
    // A loop is blamed gradually, from half of the telling slack to one and a half times it.
    let slack = (cycles_left - policy.slack_margin * needed) / (policy.telling_slack * points.core.mispredict);
    let belief = (slack - 0.5).min(1.0);
    if belief > 0.0 {
        let nanoseconds = cycles_left / points.core.gigahertz;
        let clue = claims.clue(Clue::SlowChoice { nanoseconds, instructions: looped.cycle.path.len() });
        let fraction = belief * (1.0 - needed / cycles_left).min(policy.most_mispredicted);
        claims.charge_part(&unexplained, fraction, Cause::Branches, clue, slack >= 1.0);
    }
}

fn is_two_way(fork: &Fork, sampled: &ByInstruction, samples: usize, policy: &Policy) -> bool {
    let mut counts: Vec<usize> = fork.arms.iter().map(|arm| arrivals(sampled, arm)).collect();
    counts.sort_unstable();
    counts.iter().rev().skip(1).sum::<usize>() as f64 >= policy.other_way / 2.0 * samples.max(1) as f64
}

/// The samples taken under the loop's calls, by the routine that they are in.
fn callees_of(points: &Points, looped: &Loop) -> Groups<usize, usize> {
    let recording = points.recording;
    let called = points.all.iter().enumerate().filter_map(|(index, point)| {
        let mut callers = recording.frames_of(point.sample.stack).skip(1);
        callers.any(|caller| looped.calls.contains(caller)).then_some((point.position?.0, index))
    });
    grouped(called)
}
