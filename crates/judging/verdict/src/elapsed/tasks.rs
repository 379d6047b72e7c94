//! Tasks that a runtime moves between threads, as Go's goroutines. A task that waits has no thread, and a thread that waits
//! has no task.

use stallscope_evidence::{Recording, Sample, StackId, Wait};
use stallscope_machine::Arch;
use stallscope_runtimes::task_register;

use super::moment::{Moment, Part, Waited};
use crate::Policy;
use crate::order::{grouped, set_of};
use crate::places::is_goroutines_code;
use crate::roles::{Role, Roles};
use crate::sorting::heaviest;
use crate::stalls::Stalls;

/// Lets idle threads stand for the tasks that are parked, so that their waits are the program's and have its lines.
pub(super) fn lend_threads(recording: &Recording, roles: &Roles, moment: &mut Moment) {
    let (all, end_ns) = (&recording.ties.parked, moment.start_ns + moment.length_ns as u64);
    let up_to = |time_ns: u64| all.partition_point(|it| it.time_ns <= time_ns);
    for (pid, parked) in grouped(all[up_to(moment.start_ns)..up_to(end_ns)].iter().map(|it| (it.pid, it))) {
        let looks = parked.chunk_by(|a, b| a.time_ns == b.time_ns).count() as f64;
        let at = |is: fn(Role) -> bool| {
            parked
                .iter()
                .filter(move |it| is(roles.at(it.stack)))
                .map(move |it| (it.stack, f64::from(it.tasks) / looks))
        };
        let [at_lock, asleep, polling]: [Option<StackId>; 3] =
            [at(|it| it.lock), at(|it| it.task_sleep), at(|it| it.task_poll)].map(heaviest);
        let mut contenders: f64 = at(|it| it.lock).map(|(_, tasks)| tasks).sum();
        for part in moment.parts.iter_mut().filter(|part| recording.threads[part.thread.index()].pid == pid) {
            let mut lent = Vec::new();
            for waited in part.waits.iter_mut().filter(|it| it.stack.is_some_and(|stack| roles.at(stack).task)) {
                let own = match waited.wait {
                    Wait::TimedCondition => asleep,
                    Wait::Reply | Wait::Requests | Wait::RequestsOrReply | Wait::Pipe => {
                        polling.filter(|_| waited.stack.is_some_and(|stack| roles.at(stack).duty.is_some()))
                    }
                    _ => None,
                };
                waited.stack = own.or(waited.stack);
                if waited.wait == Wait::Condition && contenders > 0.0 {
                    let amount = waited.amount.min(contenders);
                    (waited.amount, contenders) = (waited.amount - amount, contenders - amount);
                    lent.push(Waited { wait: Wait::Lock, stack: at_lock, call: None, amount, ..*waited });
                }
            }
            part.waits.extend(lent);
            part.waits.retain(|waited| waited.amount > 0.0);
        }
    }
}

/// Returns how many lanes the tasks could fill: as many as were busy or held up by a lock at once, or ran the same code
/// within a moment. The runtime keeps spare threads, so their number says nothing.
pub(super) fn lanes(
    recording: &Recording,
    stalls: &Stalls,
    roles: &Roles,
    moments: &[Moment],
    policy: &Policy,
) -> usize {
    let register = task_register(recording.run.machine.cpu.arch == Arch::Arm64);
    let task_of = |sample: &Sample| {
        let leaf = recording.frames_of(sample.stack).next()?;
        let source = recording.module(leaf.module).source_at(leaf.address).last()?;
        sample
            .registers
            .get(register)
            .copied()
            .filter(|_| is_goroutines_code(source) && roles.at(sample.stack).duty.is_none())
    };
    // The runtime's own threads keep more than one CPU busy for a program that has a single task.
    let tasks = set_of(recording.samples.iter().filter_map(task_of));
    let most_at_work = if tasks.len() == 1 { 1.0 } else { f64::MAX };
    let mut widths = Vec::from_iter(moments.iter().map(|moment| {
        let sum = |amount: fn(&Part) -> f64| moment.parts.iter().map(amount).sum::<f64>();
        let queued = (sum(|part| part.queued) - sum(Part::collected)).max(0.0);
        let busy =
            (sum(|part| part.running) + queued).min(most_at_work) + sum(|part| part.waited(|wait| wait == Wait::Lock));
        let sampled = moment.parts.iter().flat_map(|part| part.useful()).filter_map(|work| {
            let (sample, judged) = (&recording.samples[work.sample?], &stalls.samples[work.sample?]);
            (moment.start_ns..moment.start_ns + moment.length_ns as u64).contains(&sample.time_ns).then_some(())?;
            Some((judged.code?, task_of(sample)?))
        });
        let alike = grouped(sampled).into_values().map(|tasks| set_of(tasks).len()).max();
        ((busy - (policy.one_thread - 1.0)).ceil() as usize).max(alike.unwrap_or(1))
    }));
    widths.sort_unstable();
    widths.iter().nth_back((policy.negligible * widths.len() as f64) as usize).copied().unwrap_or(1).max(1)
}
