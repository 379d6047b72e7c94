//! Adds up what every process in sight uses and waits for, from repeated looks at /proc.

use std::collections::{BTreeMap, HashMap, HashSet};

use procfs::process::{Io, Schedstat, Stat};
use stallscope_evidence::Surveyed;
use stallscope_machine::read_proc;
use stallscope_process::numbered_entries;

use crate::os::command_of;

/// Beyond this many, processes that have ended are forgotten, the idlest first.
const MOST_ENDED: usize = 10_000;

#[derive(Default)]
pub(super) struct Census {
    living: BTreeMap<u32, Process>,
    ended: Vec<Surveyed>,
    has_looked: bool,
    ignores_outsiders: bool,
}

#[derive(Default)]
struct Process {
    summary: Surveyed,
    has_command: bool,
    /// These three are as at the last look. Each thread has the time for which it had queued.
    stat: Option<Stat>,
    disk_bytes: Option<u64>,
    threads: HashMap<u32, u64>,
    /// The children that it has reaped since the last look were seen to use this many clock ticks, and to move
    /// this many bytes. The kernel has added both to its own.
    seen_of_children: [u64; 2],
}

impl Census {
    pub fn of_members_alone() -> Self {
        Self { ignores_outsiders: true, ..Self::default() }
    }

    /// `seconds` have passed since the last look. `members` is None for the whole machine.
    pub fn look(&mut self, seconds: f64, members: Option<&HashSet<u32>>) {
        let others = numbered_entries("/proc").filter(|&pid| pid != std::process::id());
        let others =
            others.filter(|pid| !self.ignores_outsiders || members.is_none_or(|members| members.contains(pid)));
        let stats =
            BTreeMap::from_iter(others.filter_map(|pid| Some((pid, read_proc::<Stat>(format!("/proc/{pid}/stat"))?))));
        let is_gone = |pid: &u32, it: &mut Process| {
            stats.get(pid).map(|it| it.starttime) != it.stat.as_ref().map(|it| it.starttime)
        };
        let gone = BTreeMap::from_iter(self.living.extract_if(.., is_gone));
        for Process { stat, disk_bytes, .. } in gone.values() {
            // Its parent may have ended since the last look too.
            let parent_of = |pid: &u32| Some(gone.get(pid)?.stat.as_ref()?.ppid as u32);
            let heir =
                std::iter::successors(stat.as_ref().map(|it| it.ppid as u32), parent_of).take(gone.len() + 1).last();
            if let Some((stat, heir)) = stat.as_ref().zip(heir.and_then(|pid| self.living.get_mut(&pid))) {
                heir.seen_of_children[0] += ticks(stat).iter().sum::<u64>();
                heir.seen_of_children[1] += disk_bytes.unwrap_or(0);
            }
        }
        self.ended.extend(gone.into_values().map(|process| process.summary));
        if self.ended.len() > 2 * MOST_ENDED {
            self.ended.sort_by(|a, b| b.cpu_seconds.total_cmp(&a.cpu_seconds));
            self.ended.truncate(MOST_ENDED);
        }
        for (pid, stat) in stats {
            let process = self.living.entry(pid).or_default();
            process.summary.is_inside |= members.is_none_or(|members| members.contains(&pid));
            // One that was moved in from outside has used its time before we saw it.
            let is_newcomer = process.stat.is_none() && self.ignores_outsiders && age_seconds(&stat) > seconds + 0.1;
            process.look(pid, stat, (self.has_looked && !is_newcomer).then_some(seconds));
        }
        self.has_looked = true;
    }

    /// Starts their sums afresh.
    pub fn take_living(&mut self) -> Vec<Surveyed> {
        self.ended.clear();
        let living = self
            .living
            .values_mut()
            .filter(|it| it.stat.as_ref().is_some_and(|stat| stat.state != 'Z' || stat.num_threads > 1));
        let taken = living.map(|Process { summary, .. }| {
            let fresh = Surveyed { pid: summary.pid, command: summary.command.clone(), ..Surveyed::default() };
            std::mem::replace(summary, fresh)
        });
        taken.filter(|process| process.seconds > 0.0).collect()
    }

    pub fn finish(self) -> Vec<Surveyed> {
        let all = self.ended.into_iter().chain(self.living.into_values().map(|process| process.summary));
        all.filter(|process| process.seconds > 0.0).collect()
    }
}

impl Process {
    /// Without `seconds` it is the first look, and what was used before does not count.
    fn look(&mut self, pid: u32, stat: Stat, seconds: Option<f64>) {
        let disk_bytes = read_proc::<Io>(format!("/proc/{pid}/io")).map(|io| io.read_bytes + io.write_bytes);
        let (mut threads, mut uninterruptible) = (HashMap::new(), 0.0);
        for tid in numbered_entries(&format!("/proc/{pid}/task")) {
            let folder = format!("/proc/{pid}/task/{tid}");
            threads.extend(read_proc::<Schedstat>(format!("{folder}/schedstat")).map(|it| (tid, it.run_delay)));
            let state = if tid == pid {
                Some(stat.state)
            } else {
                read_proc::<Stat>(format!("{folder}/stat")).map(|it| it.state)
            };
            uninterruptible += f64::from(state == Some('D'));
        }
        if self.stat.as_ref().is_none_or(|before| before.comm != stat.comm) {
            (self.summary.pid, self.summary.command, self.has_command) = (pid, vec![stat.comm.clone()], false);
        }
        // Reading a command line waits for the lock on its address space, which a thread that sleeps so may hold.
        if !self.has_command && uninterruptible == 0.0 {
            let command = Some(command_of(pid)).filter(|words| !words.is_empty());
            (self.summary.command, self.has_command) = (command.unwrap_or_else(|| vec![stat.comm.clone()]), true);
        }
        if let Some(seconds) = seconds {
            let queued_ns: u64 =
                threads.iter().map(|(tid, now)| now.saturating_sub(*self.threads.get(tid).unwrap_or(&0))).sum();
            let ([own, reaped], [own_before, reaped_before]) = (ticks(&stat), self.stat.as_ref().map_or([0; 2], ticks));
            // Children that begin and end between two looks are charged to their parent.
            let [seen_ticks, seen_bytes] = std::mem::take(&mut self.seen_of_children);
            let unseen = reaped.saturating_sub(reaped_before + seen_ticks);
            let summary = &mut self.summary;
            summary.seconds += seconds;
            summary.cpu_seconds += (own.saturating_sub(own_before) + unseen) as f64 / procfs::ticks_per_second() as f64;
            summary.queued_seconds += queued_ns as f64 / 1e9;
            summary.uninterruptible_seconds += uninterruptible * seconds;
            summary.major_faults += stat.majflt.saturating_sub(self.stat.as_ref().map_or(0, |before| before.majflt));
            summary.resident_bytes = summary.resident_bytes.max(stat.rss * procfs::page_size());
            let moved = disk_bytes.map(|now| now.saturating_sub(self.disk_bytes.unwrap_or(0) + seen_bytes));
            summary.disk_bytes = moved.map(|moved| moved + summary.disk_bytes.unwrap_or(0)).or(summary.disk_bytes);
        }
        (self.stat, self.disk_bytes, self.threads) = (Some(stat), disk_bytes, threads);
    }
}

/// Returns the clock ticks that it has used itself, and those of the children that it has reaped.
fn ticks(stat: &Stat) -> [u64; 2] {
    [stat.utime + stat.stime, (stat.cutime + stat.cstime) as u64]
}

fn age_seconds(stat: &Stat) -> f64 {
    let uptime =
        nix::time::ClockId::CLOCK_BOOTTIME.now().map_or(0.0, |time| std::time::Duration::from(time).as_secs_f64());
    uptime - stat.starttime as f64 / procfs::ticks_per_second() as f64
}
