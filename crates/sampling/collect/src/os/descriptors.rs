//! Says what a watched process's file descriptors refer to.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use stallscope_evidence::{Awaited, Ends, Side, ThreadId};

use super::holders::{Access, Holders, Job, inode_in};
use super::sockets::{Socket, Sockets};

/// The kernel is asked who spoke last on this many connections of each side.
const MOST_ASKED: usize = 8;

#[derive(Default)]
pub(super) struct Descriptors {
    pub job: Job,
    holders: Holders,
    sockets: Sockets,
    /// These are the last answers for each descriptor and for each thread, which stand in while the tables may not be read.
    last_sides: HashMap<(u32, Option<i32>), (Side, Vec<ThreadId>)>,
}

impl Descriptors {
    pub fn objects(&mut self, tid: u32, fds: &[i32]) -> Vec<Awaited> {
        let mut objects = Vec::from_iter(fds.iter().map(|&fd| self.object(tid, fd)));
        // Only an event loop that watches both kinds leaves open whether it has a request in hand.
        let has = |wanted: &[Side]| {
            objects.iter().any(|it| matches!(it, Awaited::Socket { side, .. } if wanted.contains(side)))
        };
        let is_mixed = has(&[Side::Connected]) && has(&[Side::Listening, Side::Accepted]);
        let mut asked = [0; 2];
        for object in &mut objects {
            let Awaited::Socket { side, last_word, ends } = object else { continue };
            let asked = &mut asked[usize::from(*side == Side::Connected)];
            if is_mixed && *side != Side::Listening && *asked < MOST_ASKED {
                (*last_word, *asked) = (self.sockets.last_word(ends.own), *asked + 1);
            }
            // Thousands of connections to other machines are then one object.
            if ends.peers.is_empty() {
                *ends = Ends::default();
            }
        }
        objects
    }

    pub fn held_sockets(&mut self, pid: u32) -> Vec<Side> {
        let Some(&process) = self.job.threads.get(&pid) else { return Vec::new() };
        let inodes = self.holders.sockets_of(process, &self.job).iter().take(MOST_ASKED);
        inodes.filter_map(|&inode| Some(self.sockets.look_up(pid, inode)??.side)).collect()
    }

    fn object(&mut self, tid: u32, fd: i32) -> Awaited {
        let link = format!("/proc/{tid}/fd/{fd}");
        let Ok(target) = fs::read_link(&link) else { return Awaited::Other };
        let target = target.to_string_lossy();
        if let Some(inode) = inode_in(&target, "socket") {
            return self.socket(tid, fd, inode);
        }
        let info = || fs::read_to_string(format!("/proc/{tid}/fdinfo/{fd}")).unwrap_or_default();
        match &*target {
            "anon_inode:[timerfd]" => return Awaited::Timer,
            "anon_inode:[signalfd]" => return Awaited::Signals,
            "anon_inode:[io_uring]" => return Awaited::Ring { polled: polled_operations(&info()) },
            _ if target.contains("pidfd") && !target.starts_with('/') => {
                let pid = info().lines().find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok());
                return pid.map_or(Awaited::Other, |pid| Awaited::Child { pid });
            }
            _ if ["/dev/pts/", "/dev/tty", "/dev/console"].iter().any(|it| target.starts_with(it)) => {
                return Awaited::Terminal;
            }
            _ => {}
        }
        let fifo = || fs::metadata(&link).ok().filter(|file| file.file_type().is_fifo()).map(|file| file.ino());
        match inode_in(&target, "pipe").or_else(fifo) {
            Some(inode) => {
                let is_named = target.starts_with('/');
                if is_named {
                    self.holders.note_fifo(&target, inode);
                }
                let peers = self.holders.of(inode, Access::of(link.as_ref()).opposite(), &self.job);
                Awaited::Pipe(Ends { own: inode, other: inode, peers, is_named })
            }
            None if target.starts_with('/') => Awaited::File { path: target.into() },
            None => Awaited::Other,
        }
    }

    fn socket(&mut self, tid: u32, fd: i32, inode: u64) -> Awaited {
        const MOST_REMEMBERED: usize = 100_000;
        if self.last_sides.len() > MOST_REMEMBERED {
            self.last_sides.clear();
        }
        let (side, other, peers) = match self.sockets.look_up(tid, inode) {
            Some(None) => return Awaited::Other,
            Some(Some(Socket { side, other, .. })) => {
                (side, other, other.map_or(Vec::new(), |other| self.holders.of(other, Access::BOTH, &self.job)))
            }
            None => match self.last_sides.get(&(tid, Some(fd))).or(self.last_sides.get(&(tid, None))) {
                Some((side, peers)) => (*side, None, peers.clone()),
                None => return Awaited::Other,
            },
        };
        // New sockets come as connections. A listener, or an event loop's own pair, says nothing of the next.
        let is_typical =
            matches!(side, Side::Accepted | Side::Connected) || !self.last_sides.contains_key(&(tid, None));
        self.last_sides.insert((tid, Some(fd)), (side, peers.clone()));
        self.last_sides.extend(is_typical.then(|| ((tid, None), (side, peers.clone()))));
        Awaited::Socket {
            side,
            last_word: None,
            ends: Ends { own: inode, other: other.unwrap_or(0), peers, is_named: false },
        }
    }
}

/// An io_uring lists each operation that waits for a descriptor as `  op=27, task_works=0`.
fn polled_operations(info: &str) -> Vec<u8> {
    let listed = info.lines().skip_while(|line| *line != "PollList:");
    let mut codes =
        Vec::from_iter(listed.filter_map(|it| it.trim().strip_prefix("op=")?.split(',').next()?.parse().ok()));
    codes.sort_unstable();
    codes.dedup();
    codes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_rings_operations_read_back_whatever_stands_before_them(before: String, codes: std::collections::BTreeSet<u8>) {
            let lines = String::from_iter(codes.iter().rev().map(|code| format!("  op={code}, task_works=0\n")));
            let info = format!("{before}\n  op=1,\nPollList:\n{lines}{lines}CqOverflowList:\n");
            prop_assert_eq!(polled_operations(&info), Vec::from_iter(codes));
        }
    }
}
