//! Finds which side of a connection a socket is, and the socket at its other end.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::SocketAddr;

use procfs::net::{TcpState, UdpState, UnixNetEntries};
use procfs::process::Process;
use stallscope_evidence::{LastWord, Side};
use stallscope_machine::read_proc;

use super::budget::Budget;
use super::socket_queries::SocketQueries;

const MOST_SOCKETS: usize = 100_000;

#[derive(Clone, Copy)]
pub(super) struct Socket {
    pub side: Side,
    /// The other end has an inode if it is on this machine, once it has been accepted.
    pub other: Option<u64>,
    /// These are the local and the remote address of a TCP connection.
    addresses: Option<[SocketAddr; 2]>,
    is_unix: bool,
}

#[derive(Default)]
pub(super) struct Sockets {
    /// A socket of another family than TCP, UDP and Unix has None.
    by_inode: HashMap<u64, Option<Socket>>,
    budget: Budget,
    queries: SocketQueries,
}

impl Sockets {
    /// Returns None if it is new, and the tables may not be read again yet.
    pub fn look_up(&mut self, tid: u32, inode: u64) -> Option<Option<Socket>> {
        if self.by_inode.len() > MOST_SOCKETS {
            self.by_inode.clear();
        }
        let is_settled = self.by_inode.get(&inode).is_some_and(|it| it.is_none_or(|it| it.other != Some(0)));
        if !is_settled && let Some(found) = self.budget.spend(|| read_tables(tid)) {
            self.by_inode.extend(found.into_iter().map(|(inode, socket)| (inode, Some(socket))));
            self.by_inode.entry(inode).or_default();
        }
        let Some(socket) = self.by_inode.get_mut(&inode)? else { return Some(None) };
        if std::mem::take(&mut socket.is_unix) {
            socket.other = self.queries.unix_peer(inode).or(socket.other);
        }
        Some(Some(*socket))
    }

    pub fn last_word(&mut self, inode: u64) -> Option<LastWord> {
        self.queries.last_word((*self.by_inode.get(&inode)?)?.addresses?)
    }
}

fn read_tables(tid: u32) -> Vec<(u64, Socket)> {
    let Ok(process) = Process::new(tid as i32) else { return Vec::new() };
    let plain = |side| Socket { side, other: None, addresses: None, is_unix: false };
    let tcp = Vec::from_iter([process.tcp(), process.tcp6()].into_iter().flatten().flatten());
    let listening: HashSet<u16> =
        tcp.iter().filter(|it| it.state == TcpState::Listen).map(|it| it.local_address.port()).collect();
    // One end may see an IPv4 address where the other sees it mapped into IPv6.
    let canonical = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    let by_addresses: HashMap<_, u64> =
        tcp.iter().map(|it| ([it.local_address, it.remote_address].map(canonical), it.inode)).collect();
    let tcp = tcp.iter().map(|it| {
        let side = match listening.contains(&it.local_address.port()) {
            true if it.state == TcpState::Listen => Side::Listening,
            true => Side::Accepted,
            false => Side::Connected,
        };
        let other = by_addresses.get(&[it.remote_address, it.local_address].map(canonical)).copied();
        (it.inode, Socket { other, addresses: Some([it.local_address, it.remote_address]), ..plain(side) })
    });
    let udp = [process.udp(), process.udp6()].into_iter().flatten().flatten();
    let udp = udp
        .map(|it| (it.inode, plain(if it.state == UdpState::Established { Side::Connected } else { Side::Listening })));

    let unix = read_proc::<UnixNetEntries>(format!("/proc/{tid}/net/unix")).map_or(Vec::new(), |table| table.0);
    let pairs = likely_pairs(unix.iter().filter(|it| it.path.is_none()).map(|it| it.inode).collect());
    let unix = unix.iter().map(|it| {
        // An accepted Unix socket carries its listener's name.
        let side = match (&it.path, &it.state) {
            (None, _) => Side::Unnamed,
            (Some(_), procfs::net::UnixState::CONNECTED) => Side::Accepted,
            (Some(_), _) => Side::Listening,
        };
        (it.inode, Socket { other: pairs.get(&it.inode).copied(), is_unix: true, ..plain(side) })
    });
    tcp.chain(udp).chain(unix).collect()
}

/// `socketpair` numbers its two ends one after the other. That serves where the kernel cannot be asked.
fn likely_pairs(unnamed: BTreeSet<u64>) -> HashMap<u64, u64> {
    let mut pairs = HashMap::new();
    for &inode in &unnamed {
        if !pairs.contains_key(&inode) && unnamed.contains(&(inode + 1)) {
            pairs.extend([(inode, inode + 1), (inode + 1, inode)]);
        }
    }
    pairs
}
