//! The structs of `program/waits.c`, as words. The loader checks their sizes.

use stallscope_evidence::{OffCpuRow, Thread, Waker};

pub(crate) type ThreadWords = [u64; 11];
pub(crate) type KeyWords = [u64; 3];
pub(crate) type SumWords = [u64; 10];
pub(crate) type CpuWords = [u64; 3 + 192];

/// Copies of stacks start at a multiple of this.
const CHUNK: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackKey(u64);

pub struct Sum {
    /// Its stack is not filled in.
    pub row: OffCpuRow,
    pub stack: Option<StackKey>,
    /// When the latest of its waits ended.
    pub last_ns: u64,
}

/// A stack at which a thread blocked for the first time.
pub struct NewStack {
    pub key: StackKey,
    pub time_ns: u64,
    pub thread: Thread,
    /// The instruction, stack and frame pointers, and the link register.
    pub registers: [u64; 4],
    /// From the stack pointer up.
    pub bytes: Vec<u8>,
}

impl StackKey {
    /// For the wait that a thread is in when watching begins. The program makes no such key.
    pub fn of_first_wait(tid: u32) -> Self {
        Self(1 << 63 | u64::from(tid))
    }
}

impl Sum {
    pub(crate) fn parse([stack, _, waker_id]: KeyWords, words: SumWords) -> Self {
        let [count, blocked_ns, queued_ns, last_ns, a, b, c, d, e, f] = words;
        let (thread, waker) = (who([a, b, c]), waker(waker_id & 0xffff_ffff, [d, e, f]));
        let row = OffCpuRow { thread, stack: None, waker, count, blocked_ns, queued_ns };
        Self { row, stack: (stack != 0).then_some(StackKey(stack)), last_ns }
    }

    /// None if the thread is on a CPU.
    pub(crate) fn so_far(words: ThreadWords, end_ns: u64) -> Option<Self> {
        let [off_ns, woken_ns, stack, waker_kind, is_blocked, a, b, c, d, e, f] = words;
        (1..end_ns).contains(&off_ns).then_some(())?;
        let (woken_ns, waker_kind) = match (is_blocked, woken_ns) {
            (0, _) => (off_ns, 0),
            (_, 0) => (end_ns, 0),
            _ => (woken_ns.clamp(off_ns, end_ns), waker_kind),
        };
        Some(Self::parse([stack, 0, waker_kind], [1, woken_ns - off_ns, end_ns - woken_ns, end_ns, a, b, c, d, e, f]))
    }
}

impl NewStack {
    pub(crate) fn parse(record: &[u8]) -> Option<Self> {
        let (head, bytes) = record.split_at_checked(80)?;
        let words = head.as_chunks().0.first_chunk()?.map(u64::from_ne_bytes);
        let [key, time_ns, a, b, c, ip, top, frame, link, length] = words;
        let bytes = bytes.get((top % CHUNK) as usize..length as usize).unwrap_or_default().to_vec();
        Some(Self { key: StackKey(key), time_ns, thread: who([a, b, c]), registers: [ip, top, frame, link], bytes })
    }
}

pub(crate) fn seed(thread: &Thread, blocked_at: Option<StackKey>, now_ns: u64) -> ThreadWords {
    let mut name = [[0; 8]; 2];
    name.as_flattened_mut().iter_mut().zip(thread.name.bytes()).for_each(|(place, byte)| *place = byte);
    let ([b, c], a) = (name.map(u64::from_ne_bytes), u64::from(thread.pid) | u64::from(thread.tid) << 32);
    let [off_ns, stack, is_blocked] = blocked_at.map_or([0; 3], |key| [now_ns, key.0, 1]);
    [off_ns, 0, stack, 0, is_blocked, a, b, c, 0, 0, 0]
}

pub(crate) fn period(key: &KeyWords) -> u32 {
    key[1] as u32
}

pub(crate) fn lost(cpu: &CpuWords) -> u64 {
    cpu[2]
}

fn who([ids, name @ ..]: [u64; 3]) -> Thread {
    let name = Vec::from_iter(name.into_iter().flat_map(u64::to_ne_bytes).take_while(|&byte| byte != 0));
    Thread { pid: ids as u32, tid: (ids >> 32) as u32, name: String::from_utf8_lossy(&name).into_owned() }
}

fn waker(kind: u64, thread: [u64; 3]) -> Option<Waker> {
    Some(match kind {
        1 => Waker::Thread(who(thread)),
        2 => Waker::Timer,
        3 => Waker::Network,
        4 => Waker::Disk,
        5 => Waker::Interrupt,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_that_goes_on_is_blocked_until_its_waking_and_queued_after() {
        let thread = Thread { pid: 7, tid: 8, name: "a long thread's".into() };
        let mut words = seed(&thread, Some(StackKey::of_first_wait(8)), 100);
        let times = |words| Sum::so_far(words, 1000).map(|sum| (sum.row.blocked_ns, sum.row.queued_ns, sum.row.waker));
        assert_eq!(Sum::so_far(words, 1000).unwrap().row.thread, thread);
        assert_eq!(times(words), Some((900, 0, None)));
        (words[1], words[3]) = (700, 2);
        assert_eq!(times(words), Some((600, 300, Some(Waker::Timer))));
        assert_eq!(times(seed(&thread, None, 100)), None);
    }
}
