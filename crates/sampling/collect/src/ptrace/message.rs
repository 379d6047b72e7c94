//! What the tracer tells the process that started it. Times are on the monotonic clock.

use stallscope_evidence::{Context, Release};
use stallscope_inspect::python;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Message {
    /// Zero if the program is now traced, or else the error.
    Attached {
        errno: i32,
    },
    Sample(Snapshot),
    /// The next sample is of an interpreter, which had these frames.
    Script(Option<python::Stack>),
    /// The thread gets no more samples, nor does anything that it starts.
    Released {
        time_ns: u64,
        tid: u32,
        reason: Release,
    },
    Ended {
        time_ns: u64,
        tid: u32,
    },
    /// The thread wakes those who sleep at this address. It is said once.
    Wakes {
        pid: u32,
        tid: u32,
        address: u64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Snapshot {
    pub time_ns: u64,
    pub running_ns: Option<u64>,
    pub pid: u32,
    pub tid: u32,
    pub context: Context,
    pub ip: u64,
    pub registers: Box<[u64]>,
    pub stack: Vec<u8>,
}

const RELEASES: [Release; 12] = {
    use Release::*;
    [
        OldKernel,
        InheritedFilter,
        OwnFilter,
        Has32Bits,
        UsesPtrace,
        Privileged,
        Protected,
        FragileCalls,
        ManyCalls,
        ManySignals,
        ManyBirths,
        BlocksTimer,
    ]
};

const WORD: usize = size_of::<u64>();

impl Message {
    /// A message is a count of words, a count of bytes, those words and those bytes. The count of words tells its kind.
    pub fn encode(&self) -> Vec<u8> {
        let json;
        let (words, bytes) = match self {
            Self::Script(stack) => {
                json = serde_json::to_vec(stack).unwrap_or_default();
                (Vec::new(), &json[..])
            }
            Self::Attached { errno } => (vec![*errno as u64], &[][..]),
            Self::Released { time_ns, tid, reason } => (vec![*time_ns, (*tid).into(), *reason as u64], &[][..]),
            Self::Ended { time_ns, tid } => (vec![*time_ns, (*tid).into()], &[][..]),
            Self::Wakes { pid, tid, address } => (vec![(*pid).into(), (*tid).into(), *address, 0], &[][..]),
            Self::Sample(Snapshot { time_ns, running_ns, pid, tid, context, ip, registers, stack }) => {
                let in_kernel = (*context == Context::Kernel).into();
                let head = [*time_ns, running_ns.unwrap_or(0), (*pid).into(), (*tid).into(), in_kernel, *ip];
                ([&head[..], registers].concat(), &stack[..])
            }
        };
        let all = [words.len() as u64, bytes.len() as u64].into_iter().chain(words);
        all.flat_map(u64::to_ne_bytes).chain(bytes.iter().copied()).collect()
    }

    /// Takes one message off the front. None leaves `unread` as it is, until the rest of it arrives.
    pub fn decode(unread: &mut &[u8]) -> Option<Self> {
        let words_of =
            |bytes: &[u8]| Vec::from_iter(bytes.as_chunks::<WORD>().0.iter().map(|it| u64::from_ne_bytes(*it)));
        let (counts, rest) = unread.split_at_checked(2 * WORD).map(|(counts, rest)| (words_of(counts), rest))?;
        let (words, rest) = rest.split_at_checked((counts[0] as usize).checked_mul(WORD)?)?;
        let (bytes, rest) = rest.split_at_checked(counts[1] as usize)?;
        let message = match words_of(words)[..] {
            [] => Self::Script(serde_json::from_slice(bytes).unwrap_or_default()),
            [errno] => Self::Attached { errno: errno as i32 },
            [time_ns, tid] => Self::Ended { time_ns, tid: tid as u32 },
            [pid, tid, address, _] => Self::Wakes { pid: pid as u32, tid: tid as u32, address },
            [time_ns, tid, reason] => {
                Self::Released { time_ns, tid: tid as u32, reason: *RELEASES.get(reason as usize)? }
            }
            [time_ns, running_ns, pid, tid, in_kernel, ip, ref registers @ ..] => Self::Sample(Snapshot {
                time_ns,
                running_ns: Some(running_ns).filter(|&it| it > 0),
                pid: pid as u32,
                tid: tid as u32,
                context: if in_kernel == 1 { Context::Kernel } else { Context::User },
                ip,
                registers: registers.into(),
                stack: bytes.to_vec(),
            }),
            _ => return None,
        };
        *unread = rest;
        Some(message)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn messages_read_back_wherever_the_stream_is_cut(registers: Vec<u64>, stack: Vec<u8>, cut in 0..1000usize) {
            let (running_ns, context, registers) = (Some(2), Context::Kernel, registers.into());
            let sample = Message::Sample(Snapshot { time_ns: 1, running_ns, pid: 3, tid: 4, context, ip: 5, registers, stack });
            let released = RELEASES.map(|reason| Message::Released { time_ns: 6, tid: 7, reason });
            let (ended, wakes) = (Message::Ended { time_ns: 8, tid: 9 }, Message::Wakes { pid: 1, tid: 2, address: 3 });
            let sent = [&[Message::Attached { errno: 1 }, Message::Script(Some(Default::default())), sample, ended, wakes][..], &released].concat();
            let stream = Vec::from_iter(sent.iter().flat_map(Message::encode));
            let mut front = &stream[..cut.min(stream.len())];
            let mut received = Vec::from_iter(std::iter::from_fn(|| Message::decode(&mut front)));
            let mut rest = &stream[cut.min(stream.len()) - front.len()..];
            received.extend(std::iter::from_fn(|| Message::decode(&mut rest)));
            prop_assert_eq!(received, sent);
        }
    }
}
