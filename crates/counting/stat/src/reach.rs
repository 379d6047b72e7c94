//! Notices when a command has slipped out of the reach of its perf events.
//!
//! The kernel takes all events off a process that execs a setuid, setgid or execute-only file. No error says so:
//! the events keep what they had counted, which would pass for the whole.

use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use stallscope_evidence::Usage;
use stallscope_perf_sys::{Counter, Event, Reading};

use stallscope_process::child::{self, Child};
use stallscope_process::clock::{MILLISECOND, nanoseconds};

/// What a fork and the first half of an exec may take, before the events start.
const START_NS: u64 = 10 * MILLISECOND;

/// One event more, which is always on, so that the time it saw can be held against the time that was used.
pub struct Reach {
    witness: Event,
    earlier: (Usage, u64),
}

impl Reach {
    /// For a command that has yet to exec. None without perf events.
    pub fn watch(pid: u32) -> Option<Self> {
        Some(Self { witness: Event::count_faults_from_exec(pid).ok()?, earlier: child::usage_of_children()? })
    }

    /// While the command runs, this knows only of its first exec. Once it is reaped, it knows of any that matters.
    pub fn is_lost(&self, command: &Child) -> bool {
        let Ok(Some(seen)) = self.witness.read() else { return false };
        if command.ending.is_some() {
            return child::usage_since(self.earlier).is_some_and(|(used, _)| falls_short(seen, used));
        }
        let used = clock_getcpuclockid(Pid::from_raw(command.pid as i32)).and_then(clock_gettime);
        seen.count == 0 && used.is_ok_and(|used| nanoseconds(used.into()) > seen.enabled_ns + START_NS)
    }
}

fn falls_short(seen: Reading, used: Usage) -> bool {
    const EXIT_NS_PER_FAULT: u64 = 5000;
    let (system_ns, all_ns) = (used.system_us * 1000, (used.user_us + used.system_us) * 1000);
    let unseen_ns = all_ns.saturating_sub(seen.enabled_ns);
    // Events end before a process gives back its memory, so some of the kernel's time is always unseen.
    let is_beyond_exits = unseen_ns > START_NS + system_ns + used.faults * EXIT_NS_PER_FAULT + all_ns / 20;
    // No program gets through its start without a page fault.
    let never_began = seen.count == 0 && seen.enabled_ns > 0 && used.user_us + used.faults > 0;
    never_began || is_beyond_exits || unseen_ns > 5 * START_NS && unseen_ns > all_ns / 4 * 3
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_short(faults_seen: u64, seen_ms: u64, [user_ms, system_ms, faults]: [u64; 3]) -> bool {
        let seen = Reading { count: faults_seen, enabled_ns: seen_ms * MILLISECOND + 1, running_ns: 0 };
        falls_short(seen, Usage { user_us: user_ms * 1000, system_us: system_ms * 1000, faults })
    }

    #[test]
    fn work_that_the_events_missed_is_told_from_slow_exits() {
        assert!(is_short(0, 0, [0, 1, 70]), "the command itself");
        assert!(is_short(90, 400, [800, 2, 200]), "half of a script");
        assert!(is_short(90, 1, [5, 400, 200]), "a child that lives in the kernel");
        assert!(!is_short(60, 0, [0, 1, 90]), "a brief command");
        assert!(!is_short(2000, 700, [20, 980, 2000]), "gigabytes to give back");
        assert!(!is_short(150_000, 1000, [900, 500, 170_000]), "thousands of processes");
    }
}
