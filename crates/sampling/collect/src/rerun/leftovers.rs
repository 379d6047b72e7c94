//! Processes that outlive the command which started them. Being their subreaper, we still see them.

use std::collections::BTreeSet;
use std::time::Duration;

use procfs::process::Process;

use crate::subject::find_process;
use stallscope_process::child::Child;
use stallscope_process::clock::{Clock, MILLISECOND};
use stallscope_process::signals::were_asked_to_end;
use stallscope_process::tree::threads_under;

/// A job in the background may never end, so it is waited for only this long.
const PATIENCE_NS: u64 = 2000 * MILLISECOND;
/// A daemon that uses no CPU for this long has settled.
const QUIET_NS: u64 = 100 * MILLISECOND;

/// What became of them. Each has the name of one.
#[derive(Clone, Debug, PartialEq)]
pub enum Leftovers {
    /// They soon ended, the last at this time.
    Ended {
        name: String,
        end_ns: u64,
    },
    /// Each has a session of its own and sleeps, as the server of a build tool does.
    Daemons {
        name: String,
    },
    Running {
        name: String,
        pid: u32,
    },
}

/// The processes below us before a run, such as a server that `--prepare` started.
pub(super) struct Bystanders(BTreeSet<u32>);

impl Bystanders {
    pub fn now() -> Self {
        Self(processes_below_us())
    }

    /// All other live processes below us, except what the bystanders have started since.
    pub fn others(&self) -> BTreeSet<u32> {
        // In this order, a child that a bystander starts between the two searches is not taken for the command's.
        let all = processes_below_us();
        let theirs = BTreeSet::from_iter(self.0.iter().flat_map(|&pid| threads_under(pid)).map(|(pid, _)| pid));
        all.difference(&theirs).copied().filter(|&pid| find_process(pid).is_some()).collect()
    }

    /// For a command that has ended. None if it left nothing.
    pub fn wait_for_others(&self, command: &mut Child, clock: Clock) -> Option<Leftovers> {
        let (start_ns, mut name) = (clock.now(), None);
        let mut quiet = (Vec::new(), start_ns);
        loop {
            let now_ns = clock.now();
            command.reap();
            let stats =
                Vec::from_iter(self.others().into_iter().filter_map(|pid| Process::new(pid as i32).ok()?.stat().ok()));
            // The newest is the program, where the others are shells that wait for it.
            let Some(newest) = stats.iter().max_by_key(|stat| (stat.starttime, stat.pid)) else {
                return name.map(|name| Leftovers::Ended { name, end_ns: now_ns });
            };
            let name = name.insert(newest.comm.clone()).clone();
            let own_session = nix::unistd::getsid(None).map_or(0, |session| session.as_raw());
            let used = Vec::from_iter(stats.iter().map(|stat| (stat.pid, stat.utime + stat.stime)));
            if used != quiet.0 || stats.iter().any(|stat| stat.session == own_session || stat.state != 'S') {
                quiet = (used, now_ns);
            }
            if now_ns - quiet.1 >= QUIET_NS {
                return Some(Leftovers::Daemons { name });
            } else if now_ns - start_ns >= PATIENCE_NS || were_asked_to_end() {
                return Some(Leftovers::Running { name, pid: newest.pid as u32 });
            }
            command.listen(Duration::from_nanos(QUIET_NS / 4), clock);
        }
    }
}

fn processes_below_us() -> BTreeSet<u32> {
    threads_under(std::process::id()).into_iter().map(|(pid, _)| pid).collect()
}
