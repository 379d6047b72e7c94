//! What /proc says of a traced thread's signals and filters. Signal N is bit N − 1 of a set.

use std::fs;

use super::request::Tid;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Status {
    pub pid: u32,
    pub pending: u64,
    pub blocked: u64,
    pub caught: u64,
    /// These are set to be ignored, or have no handler and do nothing by default.
    pub ignored: u64,
    pub filters: Filters,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Filters {
    pub mode: u32,
    /// Linux shows it from 5.9.
    pub count: Option<u32>,
}

pub(super) const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

impl Status {
    pub fn of(tid: Tid) -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(&fs::read(format!("/proc/{}/status", tid.0)).ok()?))
    }

    fn parse(text: &str) -> Option<Self> {
        const IGNORED_BY_DEFAULT: u64 =
            bit(libc::SIGCHLD) | bit(libc::SIGCONT) | bit(libc::SIGURG) | bit(libc::SIGWINCH);
        let fields = Vec::from_iter(text.lines().filter_map(|line| line.split_once(":\t")));
        let field = |name| fields.iter().find(|(key, _)| *key == name).map(|(_, value)| *value);
        let (number, set) = (|name| field(name)?.parse().ok(), |name| u64::from_str_radix(field(name)?, 16).ok());
        let caught = set("SigCgt")?;
        Some(Self {
            pid: number("Tgid")?,
            pending: set("SigPnd")? | set("ShdPnd")?,
            blocked: set("SigBlk")?,
            caught,
            ignored: set("SigIgn")? | IGNORED_BY_DEFAULT & !caught,
            filters: Filters { mode: number("Seccomp").unwrap_or(0), count: number("Seccomp_filters") },
        })
    }
}

/// The thread's time on a CPU.
pub(super) fn running_ns(tid: Tid) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{0}/task/{0}/schedstat", tid.0)).ok()?;
    text.split(' ').next()?.parse().ok().filter(|&time_ns| time_ns > 0)
}

/// True also where the kernel does not list them.
pub(super) fn has_children(tid: Tid) -> bool {
    !fs::read(format!("/proc/{0}/task/{0}/children", tid.0)).is_ok_and(|list| list.is_empty())
}

/// Whether the thread is blocked. One that stands in a stop of ours is not.
pub(super) fn is_asleep(tid: Tid) -> bool {
    let stat = fs::read(format!("/proc/{0}/task/{0}/stat", tid.0)).unwrap_or_default();
    !matches!(stat.rsplit(|&byte| byte == b')').next(), Some([b' ', b'R' | b't', ..]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_signal_is_ignored_only_without_a_handler(name in "[^\n]{0,15}", sets: [u64; 4], count: Option<u32>) {
            let [own, shared, blocked, caught] = sets;
            let filters = count.map(|count| format!("Seccomp_filters:\t{count}\n")).unwrap_or_default();
            let text = format!(
                "Name:\t{name}\nTgid:\t7\nSigPnd:\t{own:016x}\nShdPnd:\t{shared:016x}\nSigBlk:\t{blocked:016x}\n\
                 SigIgn:\t{:016x}\nSigCgt:\t{caught:016x}\nSeccomp:\t2\n{filters}", 1 & !caught
            );
            let ignored = 0x0843_0001 & !caught;
            let filters = Filters { mode: 2, count };
            prop_assert_eq!(Status::parse(&text), Some(Status { pid: 7, pending: own | shared, blocked, caught, ignored, filters }));
            prop_assert_eq!(Status::parse(&text[..text.find("SigCgt:\t").unwrap_or(0)]), None);
        }
    }
}
