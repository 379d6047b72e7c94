//! What the threads outside the team did. Their waits cost nothing in the ledger, which is wrong if they do matter.

use stallscope_evidence::{Recording, ThreadId, Wait};

use super::moment::Moment;
use super::team::Team;
use super::waits;
use crate::sorting::commonest;
use crate::stalls::Stalls;

#[derive(Default)]
pub(crate) struct LeftOut {
    /// For this share of the run, the main thread is among them and waits for something outside the program.
    pub main_thread_waits: f64,
    /// So many of them wait for a lock, on average.
    pub on_locks: f64,
    /// Whether one was seen in the program's hottest code, and so may be a worker that got no work.
    pub ran_hottest_code: bool,
}

impl LeftOut {
    pub(super) fn of(recording: &Recording, stalls: &Stalls, team: &Team, moments: &[Moment]) -> Self {
        let waiting = |is_chosen: &dyn Fn(ThreadId) -> bool, is_wait: fn(Wait) -> bool| {
            let waited_ns = moments.iter().map(|moment| {
                let chosen = moment.parts.iter().filter(|part| !team.counts(part.thread) && is_chosen(part.thread));
                chosen.map(|part| part.waited(is_wait)).sum::<f64>() * moment.length_ns
            });
            waited_ns.sum::<f64>() / recording.elapsed_ns().max(1) as f64
        };
        let main = recording.threads.iter().position(|it| it.pid != 0 && it.tid == it.pid).map(ThreadId::new);
        let hottest = commonest(stalls.samples.iter().filter_map(|judged| judged.code)).map(|(code, _)| code);
        let mut in_hottest =
            recording.samples.iter().zip(&stalls.samples).filter(|(_, it)| hottest.is_some() && it.code == hottest);
        Self {
            main_thread_waits: waiting(&|thread| Some(thread) == main, waits::holds_up_a_worker),
            on_locks: waiting(&|_| true, |wait| wait == Wait::Lock),
            ran_hottest_code: in_hottest.any(|(sample, _)| !team.counts(sample.thread)),
        }
    }
}
