//! Makes rows of waits from the timeline, where the kernel summed none.

use stallscope_evidence::{OffCpuRow, OffCpuSums, Recording};

use super::moments;
use super::work::WorkSplitter;
use crate::Policy;
use crate::roles::Roles;
use crate::stalls::Stalls;

/// Each thread's time off the CPU, spread over the stacks at which looks found it.
pub(crate) fn off_cpu_rows(recording: &Recording, stalls: &Stalls, roles: &Roles, policy: &Policy) -> Vec<OffCpuRow> {
    let mut sums = OffCpuSums::default();
    for moment in moments::cut(&WorkSplitter::new(recording, stalls, policy), roles, policy.moment_ms) {
        let time_ns = |amount: f64| (amount * moment.length_ns) as u64;
        for part in &moment.parts {
            let row = OffCpuRow { thread: recording.threads[part.thread.index()].clone(), ..OffCpuRow::default() };
            part.waits
                .iter()
                .for_each(|it| sums.add(OffCpuRow { stack: it.stack, blocked_ns: time_ns(it.amount), ..row.clone() }));
            sums.add(OffCpuRow { queued_ns: time_ns(part.queued), ..row });
        }
    }
    sums.into_rows()
}
