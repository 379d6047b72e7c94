//! Blocked time from switch records, and its stacks from looks at the threads that are blocked.
//!
//! The records do not say when a thread was woken, so its wait for a CPU after that counts as blocked.

use std::collections::BTreeMap;

use stallscope_evidence::{OffCpuRow, Thread};
use stallscope_perf_data::{Body, Record};

use super::Waited;
use stallscope_stat::target::thread_name;

pub(crate) struct Switches<Stack> {
    threads: BTreeMap<u32, Watched<Stack>>,
    ended: Vec<Waited<Stack>>,
}

struct Watched<Stack> {
    thread: Thread,
    /// Since when, and whether it is blocked.
    off: Option<(u64, bool)>,
    /// Whether a look found the wait that it is in.
    is_seen: bool,
    latest_stack: Option<Stack>,
    /// Waits that ended between looks. The next look's stack stands for them.
    unseen: OffCpuRow,
    last_ns: u64,
}

impl<Stack: Clone> Switches<Stack> {
    pub fn new() -> Self {
        Self { threads: BTreeMap::new(), ended: Vec::new() }
    }

    /// They must come in order of time.
    pub fn take(&mut self, Record { pid, tid, time_ns, body }: Record) {
        match body {
            Body::SwitchOut { preempted } if pid != 0 && pid != std::process::id() && pid != u32::MAX => {
                let watched = self.threads.entry(tid).or_insert_with(|| Watched {
                    thread: Thread { pid, tid, name: thread_name(tid) },
                    off: None,
                    is_seen: false,
                    latest_stack: None,
                    unseen: OffCpuRow::default(),
                    last_ns: 0,
                });
                (watched.off, watched.is_seen) = (Some((time_ns, !preempted)), false);
            }
            Body::SwitchIn => self.ended.extend(self.threads.get_mut(&tid).and_then(|it| it.resume(time_ns))),
            Body::Name { name, .. } => {
                self.threads.get_mut(&tid).into_iter().for_each(|it| it.thread.name = name.clone())
            }
            Body::Exit => self.ended.extend(self.threads.remove(&tid).and_then(|mut it| it.settle())),
            // A thread's return may be among those lost.
            Body::Lost(_) => self.threads.values_mut().for_each(|watched| watched.off = None),
            _ => {}
        }
    }

    /// `stack_of` gives the stack of a thread that is blocked now.
    pub fn look(&mut self, mut stack_of: impl FnMut(&Thread) -> Option<Stack>) {
        for watched in self.threads.values_mut().filter(|it| matches!(it.off, Some((_, true))) && !it.is_seen) {
            let Some(stack) = stack_of(&watched.thread) else { continue };
            (watched.is_seen, watched.latest_stack) = (true, Some(stack));
            self.ended.extend(watched.settle());
        }
    }

    /// With the time of the end, also the waits that go on.
    pub fn harvest(&mut self, end_ns: Option<u64>) -> Vec<Waited<Stack>> {
        for (watched, end_ns) in self.threads.values_mut().filter_map(|watched| Some((watched, end_ns?))) {
            self.ended.extend(watched.resume(end_ns).into_iter().chain(watched.settle()));
        }
        std::mem::take(&mut self.ended)
    }
}

impl<Stack: Clone> Watched<Stack> {
    fn resume(&mut self, time_ns: u64) -> Option<Waited<Stack>> {
        let (since_ns, is_blocked) = self.off.take()?;
        let off_ns = time_ns.saturating_sub(since_ns);
        *(if is_blocked { &mut self.unseen.blocked_ns } else { &mut self.unseen.queued_ns }) += off_ns;
        (self.unseen.count, self.last_ns) = (self.unseen.count + 1, time_ns);
        self.is_seen.then(|| self.settle()).flatten()
    }

    fn settle(&mut self) -> Option<Waited<Stack>> {
        let row = OffCpuRow { thread: self.thread.clone(), ..std::mem::take(&mut self.unseen) };
        (row.count > 0).then(|| (row, self.latest_stack.clone(), self.last_ns))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brief_waits_take_the_next_looks_stack_and_preemption_is_not_blocking() {
        let mut switches = Switches::new();
        let feed =
            |switches: &mut Switches<char>, time_ns, body| switches.take(Record { pid: 1, tid: 1, time_ns, body });
        for (out_ns, in_ns, preempted) in [(0, 5, false), (10, 13, true)] {
            feed(&mut switches, out_ns, Body::SwitchOut { preempted });
            feed(&mut switches, in_ns, Body::SwitchIn);
        }
        feed(&mut switches, 20, Body::SwitchOut { preempted: false });
        switches.look(|_| Some('a'));
        feed(&mut switches, 120, Body::SwitchIn);
        feed(&mut switches, 130, Body::SwitchOut { preempted: false });
        switches.look(|_| Some('b'));
        let rows =
            switches.harvest(Some(1130)).into_iter().map(|(row, stack, _)| (stack, row.blocked_ns, row.queued_ns));
        assert_eq!(Vec::from_iter(rows), [(Some('a'), 5, 3), (Some('a'), 100, 0), (Some('b'), 1000, 0)]);
    }
}
