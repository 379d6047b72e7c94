//! Tells a process's rank from what its launcher put into its environment.

use std::collections::BTreeMap;
use std::ffi::OsString;

use procfs::process::Process;
use stallscope_evidence::Rank;
use stallscope_runtimes::RUNTIMES;

/// Ours, if a launcher started us.
pub fn own_rank() -> Option<Rank> {
    rank_in(|name| std::env::var_os(name)).map(|(_, rank)| rank)
}

fn launchers() -> impl Iterator<Item = &'static [&'static str; 2]> {
    RUNTIMES.iter().flat_map(|runtime| runtime.rank_variables)
}

/// Returns the rank with its launcher's place in the list.
fn rank_in(variable: impl Fn(&str) -> Option<OsString>) -> Option<(usize, Rank)> {
    let number = |name: &str| variable(name)?.to_str()?.trim().parse().ok();
    launchers().enumerate().find_map(|(launcher, [rank, size])| {
        let (number, size) = (number(rank)?, number(size));
        Some((launcher, Rank { number, size, host: stallscope_machine::host_name() }))
    })
}

#[derive(Default)]
pub(crate) struct Ranks(BTreeMap<u32, (usize, Rank)>);

impl Ranks {
    /// After each exec.
    pub fn look_at(&mut self, pid: u32) {
        const MOST: usize = 1 << 16;
        let Ok(environment) = Process::new(pid as i32).and_then(|process| process.environ()) else { return };
        let found = rank_in(|name| environment.get(std::ffi::OsStr::new(name)).cloned());
        self.0.extend(found.filter(|_| self.0.len() < MOST).map(|found| (pid, found)));
    }

    /// By PID. A batch script has a rank but no size, and a job of one rank needs no comparing.
    pub fn finish(self) -> BTreeMap<u32, Rank> {
        let innermost = self.0.values().map(|(launcher, _)| *launcher).min();
        let is_job = |launcher, rank: &Rank| rank.size.map_or(launcher + 1 < launchers().count(), |size| size > 1);
        let own =
            self.0.into_iter().filter(|(_, (launcher, rank))| Some(*launcher) == innermost && is_job(*launcher, rank));
        own.map(|(pid, (_, rank))| (pid, rank)).collect()
    }
}
