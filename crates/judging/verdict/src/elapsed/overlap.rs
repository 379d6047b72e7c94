//! Which samples ran while the rest of the team had nothing to do, and whether their code is serial.

use foldhash::{HashMap, HashMapExt};
use stallscope_evidence::{FrameId, Recording, Source, ThreadId};

use super::team::Team;
use crate::Policy;
use crate::order::grouped;
use crate::roles::Roles;
use crate::significance::Precision;
use crate::stalls::Stalls;

/// Longer than the widest gap between one running thread's samples.
const NEARBY_NS: u64 = 2_400_000;
/// Ptrace samples all running threads together, within this time.
const ROUND_NS: u64 = 500_000;
const MOST_NEIGHBOURS: usize = 32;

#[derive(Default)]
pub(super) struct Overlap {
    pub is_alone: Vec<bool>,
    pub is_serial: Vec<bool>,
}

/// A call path from the outermost frame inwards. A compiler has half a million, so it is kept small.
struct Path {
    thread: ThreadId,
    samples: u32,
    accompanied: u32,
    /// Samples of other threads than the first to come here.
    foreign: u32,
}

#[derive(PartialEq, Eq, Hash)]
enum Step {
    Caller(FrameId),
    Code(u32),
    UnknownCode,
}

impl Overlap {
    pub fn find(recording: &Recording, stalls: &Stalls, roles: &Roles, team: &Team, policy: &Policy) -> Self {
        if team.lanes < 2 || team.is_server {
            return Self::default();
        }
        let (samples, in_rounds) = (&recording.samples, recording.run.source == Source::Ptrace);
        let works =
            |index: usize| team.counts(samples[index].thread) && !stalls.samples[index].charge.is_busy_waiting();
        let has_company = |index: usize, others: &mut dyn Iterator<Item = usize>| {
            let mut nearby = others.take(MOST_NEIGHBOURS).take_while(|&other| {
                samples[other].time_ns.abs_diff(samples[index].time_ns) < if in_rounds { ROUND_NS } else { NEARBY_NS }
            });
            nearby.any(|other| samples[other].thread != samples[index].thread && works(other))
        };
        let is_alone = (0..samples.len()).map(|index| {
            let (before, after) =
                (has_company(index, &mut (0..index).rev()), has_company(index, &mut (index + 1..samples.len())));
            if in_rounds { !(before || after) } else { !(before && after) }
        });
        let is_alone: Vec<bool> = is_alone.collect();

        let in_region = |index: usize| roles.at(samples[index].stack).region;
        let pid_of = |index: usize| recording.threads[samples[index].thread.index()].pid;
        let mut openmp_pids: Vec<u32> = (0..samples.len()).filter(|&index| in_region(index)).map(pid_of).collect();
        openmp_pids.sort_unstable();
        openmp_pids.dedup();

        let (mut paths, mut branches) = (Vec::<Path>::new(), HashMap::new());
        let mut walk = |index: usize, counting: bool| {
            let callers = recording.stacks[samples[index].stack.index()].iter().skip(1).rev().copied();
            let code = stalls.samples[index].code.map_or(Step::UnknownCode, |code| Step::Code(code as u32));
            let (mut at, mut is_serial) = (u32::MAX, false);
            for step in callers.map(Step::Caller).chain([code]) {
                at = *branches.entry((at, step)).or_insert_with(|| {
                    paths.push(Path { thread: samples[index].thread, samples: 0, accompanied: 0, foreign: 0 });
                    paths.len() as u32 - 1
                });
                let path = &mut paths[at as usize];
                path.samples += u32::from(counting);
                path.accompanied += u32::from(counting && !is_alone[index]);
                // Any thread may take an OpenMP `single` section.
                path.foreign += u32::from(counting && !in_region(index) && path.thread != samples[index].thread);
                // Never having company means more outside a region, where the threads are not expected to meet.
                let precision = if in_region(index) { Precision::Fine } else { Precision::Fair };
                is_serial |= precision.is_met_by(path.samples as usize)
                    && f64::from(path.accompanied) <= policy.serial_company * f64::from(path.samples)
                    && path.foreign <= 1;
            }
            is_serial
        };
        let uses_openmp = |index: usize| openmp_pids.binary_search(&pid_of(index)).is_ok();
        for index in (0..samples.len()).filter(|&index| works(index)) {
            walk(index, true);
        }
        // In a region, code that threads also run side by side is a loop's uneven part, whatever the path to it.
        let accompanied = (0..samples.len()).filter(|&index| in_region(index) && works(index) && !is_alone[index]);
        let accompanied = grouped(accompanied.map(|index| (stalls.samples[index].code, ())));
        let is_shared_out = |index: usize| {
            in_region(index)
                && accompanied
                    .get(&stalls.samples[index].code)
                    .is_some_and(|samples| Precision::Least.is_met_by(samples.len()))
        };
        let is_serial = (0..samples.len()).map(|index| {
            uses_openmp(index) && !in_region(index) || works(index) && !is_shared_out(index) && walk(index, false)
        });
        Self { is_serial: is_serial.collect(), is_alone }
    }
}
