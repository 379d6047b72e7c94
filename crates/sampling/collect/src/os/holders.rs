//! Finds the processes of the job that hold an end of a pipe or a socket.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use stallscope_evidence::ThreadId;

use super::budget::Budget;

/// One search reads no more links than this, of each process and of all.
const MOST_LINKS: [usize; 2] = [256, 8192];
const MOST_PEERS: usize = 64;

/// The job's living threads and processes, by their IDs.
#[derive(Default)]
pub(super) struct Job {
    pub threads: HashMap<u32, ThreadId>,
    pub processes: Vec<(u32, ThreadId)>,
    /// It changes whenever a process starts or runs another program.
    pub generation: u64,
}

/// These are the owner's bits of a descriptor's link, which say whether it reads and writes.
#[derive(Clone, Copy)]
pub(super) struct Access(u32);

type ByInode = HashMap<u64, Vec<(ThreadId, Access)>>;

#[derive(Default)]
pub(super) struct Holders {
    /// Named pipes are known by their paths, since asking any file what it is may hang with its file system.
    fifos: HashMap<String, u64>,
    by_inode: ByInode,
    sockets: HashMap<ThreadId, Vec<u64>>,
    /// These inodes were asked for before any search had found them.
    missed: HashSet<u64>,
    searched: Option<(Instant, u64)>,
    age: Duration,
    budget: Budget,
}

impl Access {
    pub const BOTH: Self = Self(libc::S_IRUSR | libc::S_IWUSR);

    pub fn of(link: &Path) -> Self {
        fs::symlink_metadata(link).map_or(Self::BOTH, |link| Self(link.mode() & Self::BOTH.0))
    }

    pub fn opposite(self) -> Self {
        if self.0 == Self::BOTH.0 { self } else { Self(self.0 ^ Self::BOTH.0) }
    }
}

impl Holders {
    pub fn of(&mut self, inode: u64, wanted: Access, job: &Job) -> Vec<ThreadId> {
        let is_known = self.by_inode.contains_key(&inode);
        if self.missed.len() >= MOST_LINKS[1] {
            self.missed.clear();
        }
        // A brief connection would be gone before the next search that is due.
        let is_new = !is_known && self.missed.insert(inode);
        self.refresh(
            if is_new {
                Duration::ZERO
            } else if is_known {
                self.age
            } else {
                self.age / 4
            },
            job,
        );
        let holders = self.by_inode.get(&inode).into_iter().flatten().filter(|(_, access)| access.0 & wanted.0 != 0);
        let mut peers = Vec::from_iter(holders.map(|(process, _)| *process).take(MOST_PEERS));
        peers.dedup();
        peers
    }

    pub fn note_fifo(&mut self, path: &str, inode: u64) {
        if self.fifos.len() >= MOST_LINKS[1] {
            self.fifos.clear();
        }
        self.fifos.insert(path.into(), inode);
    }

    pub fn sockets_of(&mut self, process: ThreadId, job: &Job) -> &[u64] {
        self.refresh(self.age, job);
        self.sockets.get(&process).map_or(&[], Vec::as_slice)
    }

    /// It searches again if the last search is older than `longest`.
    fn refresh(&mut self, longest: Duration, job: &Job) {
        /// Processes close the ends that they inherit just after they start, so searches grow rarer from then on.
        const AGES: [Duration; 2] = [Duration::from_millis(20), Duration::from_secs(1)];
        let is_current = self.searched.is_some_and(|(_, generation)| generation == job.generation);
        if (!is_current || self.searched.is_some_and(|(time, _)| time.elapsed() > longest))
            && let Some(found) = self.budget.spend(|| search(job, &self.fifos))
        {
            self.age = if is_current { (2 * self.age).min(AGES[1]) } else { AGES[0] };
            ((self.by_inode, self.sockets), self.searched) = (found, Some((Instant::now(), job.generation)));
        }
    }
}

fn search(job: &Job, fifos: &HashMap<String, u64>) -> (ByInode, HashMap<ThreadId, Vec<u64>>) {
    let links = job.processes.iter().flat_map(|&(pid, process)| {
        let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        entries.take(MOST_LINKS[0]).map(move |entry| (process, entry.path()))
    });
    let (mut found, mut sockets) = (ByInode::new(), HashMap::<_, Vec<_>>::new());
    for (process, link) in links.take(MOST_LINKS[1]) {
        let target = fs::read_link(&link).unwrap_or_default();
        let target = target.to_string_lossy();
        if let Some(inode) = inode_in(&target, "socket") {
            found.entry(inode).or_default().push((process, Access::BOTH));
            sockets.entry(process).or_default().push(inode);
        } else if let Some(inode) = inode_in(&target, "pipe").or_else(|| fifos.get(&*target).copied()) {
            found.entry(inode).or_default().push((process, Access::of(&link)));
        }
    }
    (found, sockets)
}

/// Reads a link's target such as `pipe:[4026]`.
pub(super) fn inode_in(target: &str, kind: &str) -> Option<u64> {
    target.strip_prefix(kind)?.strip_prefix(":[")?.strip_suffix(']')?.parse().ok()
}
