//! What the compiler left undone: all optimization, or the use of vectors.

use stallscope_disasm::Vectors;
use stallscope_runtimes::runtime_of;

use super::claims::Claims;
use crate::order::grouped;
use crate::points::{Loop, Points, Routine};
use crate::{Clue, Detail};

fn is_users(points: &Points, routine: &Routine) -> bool {
    let module = points.recording.module(routine.module);
    !module.generated && runtime_of(&module.path).is_none()
}

/// The flags decide where they were recorded. Elsewhere one function proves little, so a module's functions vote.
pub(super) fn charge_unoptimized(claims: &mut Claims) {
    let Claims { points, policy, .. } = *claims;

    let lives_on_stack = |routine: &Routine| routine.stack_share >= policy.unoptimized_stack_share;
    for routines in
        grouped(points.routines.iter().filter(|it| is_users(points, it)).map(|it| (it.module, it))).into_values()
    {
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
    let build = routine.build;
    (build.compiler.vectors.is_some() && is_users(points, routine)).then_some(())?;
    let (used, is_scalar) = match looped.vectors? {
        Vectors::Unused { element_bytes } => (u64::from(element_bytes), true),
        Vectors::Used { bytes } => (bytes.into(), false),
    };
    let is_long = looped.trips.is_some_and(|trips| trips as f64 >= policy.fewest_vector_trips);
    (used < possible && is_long && (is_scalar || build.is_for_one_cpu != Some(true))).then_some((
        if is_scalar { Detail::Scalar } else { Detail::Throughput },
        Clue::NarrowLoop { used, possible, is_scalar, build },
    ))
}
