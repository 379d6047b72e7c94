//! What is counted or sampled, as the user named it.

use std::fs;
use std::path::Path;

use procfs::process::Process;
use stallscope_machine::{format_cpu_list, online_cpus};
use stallscope_pmu::Subject;
use stallscope_process::{Error, numbered_entries};

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Command,
    Processes(Vec<u32>),
    Threads(Vec<u32>),
    /// Every thread that exists when counting starts.
    AllThreads,
    /// None means all that are online.
    Cpus(Option<Vec<u32>>),
}

impl Target {
    pub fn check(&self) -> Result<(), Error> {
        if let Self::Cpus(Some(wanted)) = self {
            let online = online_cpus(Path::new("/"));
            if let Some(cpu) = wanted.iter().find(|cpu| !online.contains(cpu)) {
                let exists = Path::new(&format!("/sys/devices/system/cpu/cpu{cpu}")).exists();
                let (state, online) = (if exists { "is offline" } else { "does not exist" }, format_cpu_list(&online));
                return Err(Error::Impossible(format!("CPU {cpu} {state}; the online CPUs are {online}")));
            }
        }
        self.ids().iter().find(|&&id| !self.is_alive(id)).map_or(Ok(()), |&id| Err(Error::NoProcess(id)))
    }

    /// The processes or threads that were named.
    pub fn ids(&self) -> &[u32] {
        if let Self::Processes(ids) | Self::Threads(ids) = self { ids } else { &[] }
    }

    /// A process outlives its first thread.
    pub fn is_alive(&self, id: u32) -> bool {
        let stat = i32::try_from(id).ok().and_then(|id| Process::new(id).and_then(|process| process.stat()).ok());
        stat.is_some_and(|stat| {
            !matches!(stat.state, 'Z' | 'X') || matches!(self, Self::Processes(_)) && stat.num_threads > 1
        })
    }

    /// The threads or CPUs that it has now.
    pub fn subject(&self, command: Option<u32>) -> Subject {
        let threads_of = |pid| numbered_entries(&format!("/proc/{pid}/task"));
        let mut tids: Vec<u32> = match self {
            Self::Cpus(cpus) => return Subject::Cpus(cpus.clone().unwrap_or_else(|| online_cpus(Path::new("/")))),
            Self::Command => return Subject::Threads(Vec::from_iter(command.map(|pid| (pid, String::new())))),
            Self::Processes(pids) => pids.iter().copied().flat_map(threads_of).collect(),
            Self::Threads(tids) => tids.clone(),
            Self::AllThreads => numbered_entries("/proc").flat_map(threads_of).collect(),
        };
        tids.sort_unstable();
        tids.dedup();
        Subject::Threads(tids.into_iter().map(|tid| (tid, thread_name(tid))).collect())
    }

    /// A thread that starts while counters are being opened may or may not inherit them, and nothing
    /// tells which. So this starts again until none did. The flag says whether that happened.
    pub fn attach<T>(&self, command: Option<u32>, mut open: impl FnMut(Subject) -> T) -> (T, bool) {
        const TRIES: usize = 4;
        let mut tries = 0;
        loop {
            let before = self.subject(command);
            let opened = open(before.clone());
            tries += 1;
            let is_whole = match (self, before) {
                (Self::Processes(_), Subject::Threads(before)) => {
                    let was_there =
                        |(tid, _): &(u32, String)| before.binary_search_by_key(tid, |(tid, _)| *tid).is_ok();
                    matches!(self.subject(command), Subject::Threads(now) if now.iter().all(was_there))
                }
                _ => true,
            };
            if is_whole || tries == TRIES {
                return (opened, is_whole);
            }
        }
    }
}

pub const MISSED_THREADS: &str = "threads kept starting while the counters were opened, so a few may be left out";

pub fn thread_name(tid: u32) -> String {
    let name = fs::read(format!("/proc/{tid}/task/{tid}/comm")).unwrap_or_default();
    String::from_utf8_lossy(&name).trim_end_matches('\n').to_owned()
}
