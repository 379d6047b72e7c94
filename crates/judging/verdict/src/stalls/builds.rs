//! What the compiler left undone: all optimization, or the use of vectors.

use stallscope_disasm::Vectors;
use stallscope_runtimes::runtime_of;

use super::claims::Claims;
use crate::points::{Loop, Routine};
use crate::sorting::grouped;
use crate::{Clue, Detail};

/// The flags decide where they were recorded. Elsewhere one function proves little, so a module's functions vote.
pub(super) fn charge_unoptimized(claims: &mut Claims) {
    let Claims { points, policy, .. } = *claims;
    let is_built = |routine: &&Routine| {
        let module = points.recording.module(routine.module);
        !module.generated && runtime_of(&module.path).is_none()
    };
    let lives_on_stack = |routine: &Routine| routine.stack_share >= policy.unoptimized_stack_share;
    for routines in grouped(points.routines.iter().filter(is_built).map(|it| (it.module, it))).into_values() {
        let samples = |is_counted: &dyn Fn(&Routine) -> bool| {
            routines
                .iter()
                .filter(|it| it.build.level.is_none() && is_counted(it))
                .map(|it| it.points.len())
                .sum::<usize>() as f64
        };
        let seems_so = samples(&|it| it.looks_unoptimized && lives_on_stack(it)) > policy.mostly * samples(&|_| true);
        let unoptimized = routines.iter().filter(|it| match it.build.level {
            Some(level) => level == 0 && (it.looks_unoptimized || lives_on_stack(it)),
            None => seems_so && (it.looks_unoptimized || lives_on_stack(it)),
        });
        for routine in unoptimized {
            let clue = claims.clue(Clue::Unoptimized(routine.build));
            claims.charge_part(&claims.open(&routine.points), 1.0, Detail::Unoptimized, clue, true);
        }
    }
}

/// Returns what to say of a loop that wider vectors would serve.
pub(super) fn narrow_loop(&Claims { points, policy, .. }: &Claims, looped: &Loop) -> Option<(Detail, Clue)> {
    let (routine, possible) = (&points.routines[points.all[looped.points[0]].position?.0], points.core.vector_bytes);
    let (build, module) = (routine.build, points.recording.module(routine.module));
    (build.compiler.vectorize.is_some() && !module.generated && runtime_of(&module.path).is_none()).then_some(())?;
    let (used, is_scalar) = match looped.vectors? {
        Vectors::Unused { element_bytes } => (u64::from(element_bytes), true),
        Vectors::Used { bytes } => (bytes.into(), false),
    };
    // A store just ahead of a load hands a value to a later iteration.
    let feeds_itself = || {
        looped.points.iter().take(1).any(|&point| {
            let walked = || {
                looped.walkers.iter().zip(&points.all[point].ahead).filter_map(|(it, address)| Some((it, (*address)?)))
            };
            let is_near = |stored: u64| {
                walked().any(|(it, loaded)| !it.stores && (used + 1..possible).contains(&stored.abs_diff(loaded)))
            };
            walked().any(|(it, address)| it.stores && is_near(address))
        })
    };
    let is_long = looped.trips.is_some_and(|trips| trips as f64 >= policy.fewest_vector_trips);
    (used < possible && is_long && if is_scalar { !feeds_itself() } else { build.is_for_one_cpu != Some(true) })
        .then_some((
            if is_scalar { Detail::Scalar } else { Detail::Throughput },
            Clue::NarrowLoop { used, possible, is_scalar, build },
        ))
}
