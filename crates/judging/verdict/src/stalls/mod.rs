//! Says what held up each sample of a running thread. Each detector takes the samples that it can
//! prove, in an order from the most particular evidence to the least; the rest are computation.

mod blind;
mod branch_records;
mod branches;
mod builds;
mod calls;
mod claims;
mod communication;
mod compute;
mod conflicts;
mod crowding;
pub(crate) mod footprint;
mod forwarding;
mod fresh_buffers;
mod frontend;
mod judged;
mod kernel;
mod layout;
mod locks;
mod pace;
mod runtimes;
mod sampled_loads;
mod scattered;
mod sharing;
mod shown_work;
mod streams;
mod walks;

use claims::Claims;
use judged::Judged;

use crate::Policy;
use crate::points::Points;
use crate::roles::Roles;

pub(crate) use judged::{Stalls, Streaming};
pub(crate) use pace::iteration_cycles;

/// Each claims the samples that it can prove. The last two correct them from what the hardware measured.
const DETECTORS: &[fn(&mut Claims)] = &[
    locks::charge,
    communication::charge,
    kernel::charge,
    fresh_buffers::charge,
    runtimes::charge_handovers,
    runtimes::charge_duties,
    calls::describe,
    sharing::charge,
    conflicts::charge,
    streams::charge,
    scattered::charge,
    runtimes::charge_interpreting,
    builds::charge_unoptimized,
    forwarding::charge,
    frontend::charge,
    branches::charge,
    sampled_loads::correct,
    branch_records::correct,
];

pub(crate) fn judge(points: &Points, roles: &Roles, policy: &Policy) -> Stalls {
    let mut claims = Claims::new(points, roles, policy);
    DETECTORS.iter().for_each(|detect| detect(&mut claims));
    let shows_work = shown_work::find(&claims);
    let mut charges = compute::charge_rest(&mut claims);
    blind::withhold(&mut claims, &mut charges);

    let samples = charges.into_iter().zip(&points.all).enumerate().map(|(index, (charge, point))| Judged {
        charge,
        code: point.looped.map(|looped| points.routines.len() + looped).or(point.position.map(|(routine, _)| routine)),
        shows_work: shows_work[index],
        is_in_background: runtimes::is_in_background(points, roles, point),
        follows_syscall: point.syscall.is_some(),
        working_set: claims.working_sets[index],
        streaming: claims.streaming[index],
    });
    Stalls { samples: samples.collect(), clues: claims.clues }
}
