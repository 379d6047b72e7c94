//! The records of a group that is read at every overflow of its leader.

/// The thread, the time and the stream, which end every record that is not a sample.
const TRAILER_WORDS: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Record {
    pub tid: u32,
    pub time_ns: u64,
    pub body: Body,
}

/// A stream is one thread's copy of the group on one CPU, or on all.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Body {
    /// Totals since the stream began.
    Sample {
        stream: u64,
        running_ns: u64,
        counts: Vec<u64>,
    },
    Throttled {
        stream: u64,
        is_over: bool,
    },
    Lost(u64),
    Name(String),
    Fork {
        parent_tid: u32,
    },
    Exit,
}

/// None for other kinds, and for one that is cut short.
pub(super) fn parse(bytes: &[u8]) -> Option<Record> {
    let kind = u32::from_ne_bytes(*bytes.first_chunk()?);
    let words = bytes.as_chunks::<8>().0.get(1..)?;
    let word = |index: usize| words.get(index).copied().map(u64::from_ne_bytes);
    let halves = |index: usize| {
        words.get(index).map(|word| [0, 4].map(|at| u32::from_ne_bytes([0, 1, 2, 3].map(|i| word[at + i]))))
    };
    let trailer = words.len().checked_sub(TRAILER_WORDS)?;
    let (tid, time_ns) = (halves(trailer)?[1], word(trailer + 1)?);
    let (tid, body) = match kind {
        2 => (tid, Body::Lost(word(1)?)),
        3 => {
            let name = words.get(1..trailer)?.as_flattened().split(|&byte| byte == 0).next()?;
            (halves(0)?[1], Body::Name(String::from_utf8_lossy(name).into_owned()))
        }
        4 => (halves(1)?[0], Body::Exit),
        5 | 6 => (tid, Body::Throttled { stream: word(2)?, is_over: kind == 6 }),
        7 => (halves(1)?[0], Body::Fork { parent_tid: halves(1)?[1] }),
        9 => {
            let counts = words.get(6..)?.iter().copied().map(u64::from_ne_bytes).collect();
            let body = Body::Sample { stream: word(2)?, running_ns: word(5)?, counts };
            return Some(Record { tid: halves(0)?[1], time_ns: word(1)?, body });
        }
        _ => return None,
    };
    Some(Record { tid, time_ns, body })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_sample_reads_back_and_nothing_panics(kind in 0..12u64, words in prop::collection::vec(any::<u64>(), 0..12)) {
            let bytes: Vec<u8> = [kind].iter().chain(&words).flat_map(|word| word.to_le_bytes()).collect();
            let record = parse(&bytes);
            if kind == 9 {
                let body = words.get(6..).map(|counts| Body::Sample { stream: words[2], running_ns: words[5], counts: counts.into() });
                prop_assert_eq!(record.map(|record| record.body), body);
            }
        }
    }
}
