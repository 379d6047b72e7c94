//! Tells a thread that sleeps to pass the time from one that sleeps until another is done.

use foldhash::HashMap;
use stallscope_evidence::{StackId, ThreadId, Wait};

use super::nodes::Node;
use super::run::Run;
use crate::elapsed::moment::Waited;
use crate::order::{Groups, grouped};
use crate::significance::Precision;

/// The threads that a process's exit kills all end within this time of it.
const KILLING_NS: u64 = 300_000;

/// What the looks show of one thread's waits at one stack.
struct Sleeps {
    first_ns: u64,
    last_ns: u64,
    /// It ran in this many of the ticks that ended with it there.
    wakings: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    /// The sleeper watches for the other's end, or times its run.
    Awaits,
    /// The other is one busy thread that stops when the sleeping does. It may be the job, or a mere helper.
    Unclear,
    Unrelated,
}

pub(super) struct Polling<'a> {
    run: Run<'a>,
    sleeps: HashMap<(ThreadId, Option<StackId>), Sleeps>,
    /// Each thread started others at these times.
    starts: Groups<ThreadId, u64>,
}

impl<'a> Polling<'a> {
    pub fn of(run: Run<'a>) -> Self {
        let mut sleeps = HashMap::default();
        for tick in &run.recording.ticks {
            for slice in tick.slices.iter().filter(|slice| slice.state.is_blocked()) {
                let fresh = Sleeps { first_ns: tick.end_ns, last_ns: 0, wakings: 0 };
                let seen = sleeps.entry((slice.thread, slice.state.stack())).or_insert(fresh);
                (seen.last_ns, seen.wakings) = (tick.end_ns, seen.wakings + usize::from(slice.running_us > 0));
            }
        }
        let mut starts = grouped(run.recording.ties.lifetimes.iter().filter_map(|it| Some((it.starter?, it.start_ns))));
        starts.values_mut().for_each(|times| times.sort_unstable());
        Self { run, sleeps, starts }
    }

    /// Whether the thread wakes often enough there for a timeout of this length to be what wakes it.
    pub fn may_expire(&self, thread: ThreadId, waited: &Waited, length_us: u64) -> bool {
        let between_us =
            |it: &Sleeps| (it.last_ns - it.first_ns) as f64 / 1e3 / it.wakings.saturating_sub(1).max(1) as f64;
        let sleeps = self.sleeps.get(&(thread, waited.stack));
        sleeps.is_some_and(|it| length_us as f64 <= self.run.policy.explained_wait * between_us(it))
    }

    /// `other` is a thread of the sleeper's process, or a child of it. `is_busy` says whether it is on a CPU.
    pub fn relation(&self, sleeper: ThreadId, waited: &Waited, other: &Node, is_busy: bool) -> Relation {
        let Run { recording, policy, .. } = self.run;
        let Some(sleeps) = self.sleeps.get(&(sleeper, waited.stack)) else { return Relation::Unrelated };
        let repeats = waited.wait == Wait::Sleep || waited.wait == Wait::TimedCondition;
        let repeats = repeats && Precision::Least.is_met_by(sleeps.wakings.saturating_sub(1));
        let period_ns = if repeats { (sleeps.last_ns - sleeps.first_ns) / sleeps.wakings as u64 } else { 0 };
        let tick_ns = recording.elapsed_ns() / recording.ticks.len() as u64;
        let slack_ns = 2 * tick_ns
            + (1e6 * policy.moment_ms) as u64
            + (policy.negligible * (other.end_ns - other.start_ns.min(other.end_ns)) as f64) as u64;
        let follows =
            |time_ns: u64| time_ns + slack_ns >= other.end_ns && time_ns <= other.end_ns + period_ns + slack_ns;
        let starts = self.starts.get(&sleeper).map_or(&[][..], Vec::as_slice);
        let starts_next = starts.get(starts.partition_point(|&it| it < other.end_ns)).is_some_and(|&it| follows(it));
        if !(follows(sleeps.last_ns) || repeats && starts_next) {
            return Relation::Unrelated;
        }
        let own_end_ns = recording.ties.lifetimes[sleeper.index()].end_ns;
        let ends_first = other.end_ns + KILLING_NS < own_end_ns.unwrap_or(recording.elapsed_ns());
        // One that keeps starting others after its sleeps polls for those, and stops this one when they are done.
        let before = |time_ns: u64| starts.partition_point(|&it| it < time_ns);
        let started_meanwhile = before(other.end_ns).saturating_sub(before(other.start_ns + slack_ns));
        if Precision::Least.is_met_by(started_meanwhile) && !starts_next && sleeps.last_ns <= other.end_ns {
            return Relation::Unrelated;
        }
        let goes_on = own_end_ns.is_none() && other.end_ns >= recording.elapsed_ns();
        match () {
            () if repeats && ends_first => Relation::Awaits,
            () if !is_busy => Relation::Unrelated,
            () if !repeats || goes_on || other.team.is_some() || waited.wait != Wait::Sleep => Relation::Awaits,
            () => Relation::Unclear,
        }
    }
}
