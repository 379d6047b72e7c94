//! Finds the other processes that use a program's CPUs while it queues for them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Instant;

use procfs::process::Stat;
use stallscope_evidence::Neighbour;
use stallscope_machine::read_proc;
use stallscope_process::{helper, numbered_entries};

use super::budget::Budget;
use super::command_of;
use crate::tasks::Tasks;

const MOST_LISTED: usize = 8;
const MOST_KEPT: usize = 1000;

/// A process is known by its PID and the time of its start.
type Identity = (u32, u64);

#[derive(Default)]
pub(super) struct NeighbourWatch {
    budget: Budget,
    /// These are the clock ticks that each had used at the last look, if the program was queueing then.
    last: Option<(Instant, HashMap<Identity, u64>)>,
    /// Each command line has its processes and their ticks.
    seen: HashMap<Vec<String>, (BTreeSet<u32>, u64)>,
    seconds: f64,
}

impl NeighbourWatch {
    pub fn look(&mut self, tasks: &Tasks, cpus: &BTreeSet<u32>) {
        if !tasks.iter().any(|task| task.queued_in_last_tick) {
            return self.last = None;
        }
        let own: HashSet<u32> = tasks.iter().map(|task| task.pid).chain([std::process::id()]).collect();
        let others = || numbered_entries("/proc").filter(|&pid| !own.contains(&pid) && !helper::is_helper(pid));
        let stat_of = |pid| read_proc::<Stat>(format!("/proc/{pid}/stat"));
        let Some(stats) = self.budget.spend(|| Vec::from_iter(others().filter_map(stat_of))) else { return };
        let used = |stat: &Stat| ((stat.pid as u32, stat.starttime), stat.utime + stat.stime);
        let Some((since, before)) = self.last.replace((Instant::now(), stats.iter().map(used).collect())) else {
            return;
        };
        self.seconds += since.elapsed().as_secs_f64();
        // The CPU is that of the first thread, which says nothing of the others. Asking one that sleeps uninterruptibly
        // for its command line could hang us.
        let may_share = |stat: &&Stat| {
            stat.state != 'D' && (stat.num_threads > 1 || stat.processor.is_none_or(|it| cpus.contains(&(it as u32))))
        };
        // A child of the job that no look has found yet is no neighbour.
        for (identity, ticks) in stats
            .iter()
            .filter(may_share)
            .filter(|it| !own.contains(&(it.ppid as u32)) || it.ppid as u32 == std::process::id())
            .map(used)
        {
            let ticks = ticks.saturating_sub(before.get(&identity).copied().unwrap_or(0));
            if ticks > 0 && (self.seen.len() < MOST_KEPT || before.contains_key(&identity)) {
                let (pids, all_ticks) = self.seen.entry(command_of(identity.0)).or_default();
                pids.extend((pids.len() < MOST_KEPT).then_some(identity.0));
                *all_ticks += ticks;
            }
        }
    }

    pub fn finish(self) -> Vec<Neighbour> {
        let all_ticks = procfs::ticks_per_second() as f64 * self.seconds;
        let named = self.seen.into_iter().filter(|(command, _)| !command.is_empty());
        let mut all = Vec::from_iter(named.map(|(command, (pids, ticks))| Neighbour {
            pids: Vec::from_iter(pids),
            command,
            cpus: ticks as f64 / all_ticks,
        }));
        all.sort_by(|a, b| b.cpus.total_cmp(&a.cpus).then(a.pids.cmp(&b.pids)));
        all.truncate(MOST_LISTED);
        all
    }
}
