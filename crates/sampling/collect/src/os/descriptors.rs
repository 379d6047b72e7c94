//! What kind of thing a watched process's file descriptor is.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::time::{Duration, Instant};

use procfs::net::{TcpState, UdpState, UnixNetEntries};
use procfs::process::Process;
use stallscope_machine::read_proc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Descriptor {
    File,
    Pipe,
    Terminal,
    Timer,
    /// A socket on which work arrives: it listens, or was accepted from one that does.
    Inbound,
    /// A socket that the process connected to something else.
    Outbound,
    /// A Unix socket without a name: a client, or one end of a pair.
    SocketPair,
    Other,
}

/// Socket tables are slow to read, so reading them takes at most this share of our time.
const TABLE_TIME_DIVISOR: u32 = 50;

#[derive(Default)]
pub(super) struct Descriptors {
    by_inode: HashMap<u64, Descriptor>,
    /// Each thread's last answer, which stands in while the tables may not be read again.
    last_by_thread: HashMap<(u32, i32), Descriptor>,
    next_read: Option<Instant>,
}

impl Descriptors {
    pub fn kind(&mut self, tid: u32, fd: i32) -> Descriptor {
        let Ok(target) = fs::read_link(format!("/proc/{tid}/fd/{fd}")) else { return Descriptor::Other };
        let target = target.to_string_lossy();
        if let Some(inode) = target.strip_prefix("socket:[").and_then(|rest| rest.trim_end_matches(']').parse().ok()) {
            return self.socket(tid, fd, inode);
        }
        let is_fifo = || {
            fs::metadata(format!("/proc/{tid}/fd/{fd}"))
                .is_ok_and(|file| std::os::unix::fs::FileTypeExt::is_fifo(&file.file_type()))
        };
        match &*target {
            "anon_inode:[timerfd]" => Descriptor::Timer,
            _ if ["/dev/pts/", "/dev/tty", "/dev/console"].iter().any(|name| target.starts_with(name)) => {
                Descriptor::Terminal
            }
            _ if target.starts_with("pipe:") || is_fifo() => Descriptor::Pipe,
            _ if target.starts_with('/') => Descriptor::File,
            _ => Descriptor::Other,
        }
    }

    fn socket(&mut self, tid: u32, fd: i32, inode: u64) -> Descriptor {
        if self.by_inode.len() + self.last_by_thread.len() > 100_000 {
            (self.by_inode, self.last_by_thread) = Default::default();
        }
        let started = Instant::now();
        if !self.by_inode.contains_key(&inode) && self.next_read.is_none_or(|next| next <= started) {
            self.read_tables(tid);
            self.by_inode.entry(inode).or_insert(Descriptor::Other);
            self.next_read = Some(started + (started.elapsed() * TABLE_TIME_DIVISOR).min(Duration::from_secs(5)));
        }
        if let Some(&kind) = self.by_inode.get(&inode) {
            self.last_by_thread.extend([((tid, fd), kind), ((tid, -1), kind)]);
        }
        let last = self.last_by_thread.get(&(tid, fd)).or(self.last_by_thread.get(&(tid, -1)));
        last.copied().unwrap_or(Descriptor::Other)
    }

    fn read_tables(&mut self, tid: u32) {
        let Ok(process) = Process::new(tid as i32) else { return };
        let tcp: Vec<_> = [process.tcp(), process.tcp6()].into_iter().flatten().flatten().collect();
        let listening: HashSet<u16> =
            tcp.iter().filter(|s| s.state == TcpState::Listen).map(|s| s.local_address.port()).collect();
        let direction = |inbound| if inbound { Descriptor::Inbound } else { Descriptor::Outbound };
        self.by_inode.extend(tcp.iter().map(|s| (s.inode, direction(listening.contains(&s.local_address.port())))));

        let udp = [process.udp(), process.udp6()].into_iter().flatten().flatten();
        self.by_inode.extend(udp.map(|s| (s.inode, direction(s.state != UdpState::Established))));
        // An accepted Unix socket carries its listener's name.
        let unix = read_proc::<UnixNetEntries>(format!("/proc/{tid}/net/unix")).into_iter().flat_map(|table| table.0);
        self.by_inode.extend(
            unix.map(|s| (s.inode, if s.path.is_some() { Descriptor::Inbound } else { Descriptor::SocketPair })),
        );
    }
}
