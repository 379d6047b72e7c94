//! Asks the kernel about one socket, as `ss` does. That needs no privilege, and sees only our own network namespace.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr};

use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use stallscope_evidence::LastWord;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const HEADER_BYTES: usize = 16;
/// This stands for every state of a socket, and twice for any cookie.
const ANY: [u8; 4] = [0xff; 4];

#[derive(Default)]
pub(super) struct SocketQueries(OnceCell<Option<File>>);

impl SocketQueries {
    /// Returns the inode of a Unix socket's other end, which is 0 until that has been accepted.
    pub fn unix_peer(&self, inode: u64) -> Option<u64> {
        const SHOW_PEER: u32 = 4;
        const PEER: u16 = 2;
        const ANSWER_BYTES: usize = 16;
        let request =
            [[libc::AF_UNIX as u8, 0, 0, 0], ANY, (inode as u32).to_ne_bytes(), SHOW_PEER.to_ne_bytes(), ANY, ANY];
        let answer = self.ask(request.as_flattened())?;
        field(attribute(answer.get(ANSWER_BYTES..)?, PEER)?, 0).map(u64::from)
    }

    /// `addresses` are the local and the remote one of a TCP connection.
    pub fn last_word(&self, addresses: [SocketAddr; 2]) -> Option<LastWord> {
        const INFO: u16 = 2;
        const ANSWER_BYTES: usize = 72;
        let family = if addresses[0].is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        let mut request = [[family as u8, libc::IPPROTO_TCP as u8, 1 << (INFO - 1), 0], ANY].concat();
        request.extend(addresses.iter().flat_map(|address| address.port().to_be_bytes()));
        request.extend(addresses.iter().flat_map(|address| match address.ip() {
            IpAddr::V4(address) => (u128::from(address.to_bits()) << 96).to_be_bytes(),
            IpAddr::V6(address) => address.octets(),
        }));
        request.extend([[0; 4], ANY, ANY].as_flattened());
        last_word(attribute(self.ask(&request)?.get(ANSWER_BYTES..)?, INFO)?)
    }

    /// The kernel answers within the write, so the read never waits.
    fn ask(&self, request: &[u8]) -> Option<Vec<u8>> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let open = || socket(AddressFamily::Netlink, SockType::Datagram, flags, SockProtocol::NetlinkSockDiag);
        let mut line = self.0.get_or_init(|| open().ok().map(File::from)).as_ref()?;
        let length = ((HEADER_BYTES + request.len()) as u32).to_ne_bytes();
        let kind = [SOCK_DIAG_BY_FAMILY, libc::NLM_F_REQUEST as u16].map(u16::to_ne_bytes);
        line.write_all(&[&length, kind.as_flattened(), &[0; 8], request].concat()).ok()?;
        let mut answer = [0; 2048];
        let length = line.read(&mut answer).ok()?;
        (answer[4..6] == kind[0]).then(|| answer[..length].get(HEADER_BYTES..).map(Vec::from))?
    }
}

fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let [length, kind] = attributes.as_chunks().0.first_chunk()?.map(u16::from_ne_bytes);
        let value = attributes.get(4..length.into())?;
        if kind == wanted {
            return Some(value);
        }
        attributes = attributes.get(usize::from(length).next_multiple_of(4)..)?;
    }
}

fn field(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes.get(offset..)?.first_chunk().copied().map(u32::from_ne_bytes)
}

/// Reads a `tcp_info`. Its times are in ticks of the kernel's clock, so the counts of segments settle a tie.
fn last_word(info: &[u8]) -> Option<LastWord> {
    let [unacknowledged, sent_ago, received_ago, received, sent] = [24, 44, 52, 152, 156].map(|at| field(info, at));
    let is_ours = sent_ago? < received_ago? || sent_ago == received_ago && (unacknowledged? > 0 || sent? > received?);
    Some(match (sent?, received?) {
        (0, 0) => LastWord::Nobody,
        (_, 0) => LastWord::OnlyOurs,
        (1.., _) if is_ours => LastWord::Ours,
        _ => LastWord::Theirs,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_attribute_reads_back_after_any_other_unless_it_is_cut_short(other: Vec<u8>, value: Vec<u8>, cut in 0..3usize) {
            let encoded = |kind: u16, value: &[u8]| [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
            let mut bytes = encoded(1, &other);
            bytes.resize(bytes.len().next_multiple_of(4), 0);
            bytes.extend(encoded(2, &value));
            prop_assert_eq!(attribute(&bytes[..bytes.len() - cut], 2), (cut == 0).then_some(&value[..]));
            prop_assert_eq!(last_word(&value), None);
        }
    }
}
