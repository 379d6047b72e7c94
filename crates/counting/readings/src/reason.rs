//! Why a value is missing, the smallest change that would bring it, and what to use meanwhile.

use std::fmt;

use stallscope_event_syntax::TracefsGap;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// With the recipe for this hypervisor, if it is a VM.
    NoPmu {
        recipe: Option<&'static str>,
    },
    NoSuchPmu {
        name: String,
        is_virtual: bool,
    },
    /// The PMU of another kind of CPU was named.
    ForeignPmu {
        name: String,
        own: Vec<String>,
    },
    NoMapping {
        pmu: String,
        alternative: Option<String>,
    },
    Paranoid {
        level: i32,
        need: Need,
    },
    Seccomp,
    Forbidden,
    OutOfReach,
    /// The kernel took the events off a process at its exec.
    Detached,
    NoPerfEvents,
    Tracefs(TracefsGap),
    CannotFilter,
    OnlySamples,
    NoBreakpoint,
    NoCgroupEvents,
    Rejected(String),
    Descriptors {
        needed: u64,
        limit: u64,
    },
    DeadPmu,
    /// It read 0, and does so for any code.
    Silent,
    NeverScheduled,
    Watchdog,
    PinnedOut,
    OtherCores,
    /// For a region or a span.
    NotByThread,
    NotInThread,
    StillOpen,
    NoCommand,
    NoSchedulerStatistics,
    Throttled,
    NeverOn,
    /// In this interval.
    Off,
    Idle,
    ShownOnce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    OwnProcesses,
    Kernel,
    WholeCpus,
}

impl Need {
    /// The highest `perf_event_paranoid` that allows it.
    pub fn level(self) -> i32 {
        match self {
            Self::OwnProcesses => 2,
            Self::Kernel => 1,
            Self::WholeCpus => 0,
        }
    }
}

impl Reason {
    /// perf's words: whether the event could not be opened, or gave nothing.
    pub fn placeholder(&self) -> &'static str {
        use Reason::*;
        let gave_nothing = matches!(
            self,
            Silent | Detached | NotInThread | StillOpen | NoCommand | Throttled | NeverOn | Off | Idle | ShownOnce
        );
        if gave_nothing || self.is_starvation() { "<not counted>" } else { "<not supported>" }
    }

    pub fn is_starvation(&self) -> bool {
        matches!(self, Self::NeverScheduled | Self::Watchdog | Self::PinnedOut | Self::OtherCores)
    }

    /// False where there was nothing to count.
    pub fn is_failure(&self) -> bool {
        !matches!(self, Self::Off | Self::Idle | Self::ShownOnce)
    }

    /// A few words, to stand beside the placeholder.
    pub fn brief(&self) -> String {
        match self {
            Self::NoPmu { recipe: Some(_) } => "no PMU in this VM",
            Self::NoPmu { recipe: None } => "no PMU driver",
            Self::NoSuchPmu { .. } | Self::ForeignPmu { .. } => "no such PMU here",
            Self::NoMapping { .. } => "no such mapping on this CPU",
            Self::Paranoid { level, .. } => return format!("perf_event_paranoid is {level}"),
            Self::Seccomp => "blocked by seccomp",
            Self::Forbidden => "forbidden by policy",
            Self::OutOfReach => "another user's process",
            Self::Detached => "a setuid or execute-only program",
            Self::NoPerfEvents => "no perf events in this kernel",
            Self::Tracefs(_) => "no access to tracefs",
            Self::CannotFilter => "takes no modifiers",
            Self::OnlySamples => "it only samples",
            Self::NoBreakpoint => "out of breakpoints",
            Self::NoCgroupEvents => "not in this cgroup",
            Self::Rejected(_) => "rejected by the kernel",
            Self::Descriptors { .. } => "out of descriptors",
            Self::DeadPmu => "the PMU counts nothing",
            Self::Silent => "never counts",
            Self::NeverScheduled | Self::PinnedOut => "never scheduled",
            Self::Watchdog => "never scheduled: the watchdog",
            Self::OtherCores => "ran on other cores",
            Self::NotByThread => "not for one thread",
            Self::NotInThread => "the thread could not read it",
            Self::StillOpen => "no call has ended",
            Self::NoCommand => "needs a command",
            Self::NoSchedulerStatistics => "not in /proc",
            Self::Throttled => "throttled",
            Self::NeverOn | Self::Off => "counting was off",
            Self::Idle => "nothing ran",
            Self::ShownOnce => "shown in the first row",
        }
        .into()
    }

    pub fn cause(&self) -> String {
        match self {
            Self::NoPmu { recipe: Some(_) } => "this VM exposes no PMU, so it has no hardware counters".into(),
            Self::NoPmu { recipe: None } => "the kernel found no PMU: it lacks a driver for this CPU, or this is a VM without one".into(),
            Self::NoSuchPmu { name, is_virtual: true } => format!("this VM exposes no `{name}` PMU"),
            Self::NoSuchPmu { name, .. } => format!("this machine has no `{name}` PMU, or its driver is not loaded"),
            Self::ForeignPmu { name, own } => {
                format!("the PMU here is {}, not `{name}`, and event codes differ between CPUs", own.join(" and "))
            }
            Self::NoMapping { .. } => "the kernel has no mapping from this generic name to an event of this CPU".into(),
            Self::Paranoid { level, need } => {
                let what = match need {
                    Need::OwnProcesses => "use perf events",
                    Need::Kernel => "count in the kernel",
                    Need::WholeCpus => "count whole CPUs",
                };
                format!("kernel.perf_event_paranoid is {level}, so ordinary users may not {what}")
            }
            Self::Seccomp => "a seccomp filter blocks perf_event_open".into(),
            Self::Forbidden => "the kernel denies it whatever perf_event_paranoid says: it needs a capability, or a security module forbids it".into(),
            Self::OutOfReach => "the process belongs to another user, or is protected".into(),
            Self::Detached => "the command is, or ran, a program that is setuid, setgid or execute-only, and the kernel takes perf events off those".into(),
            Self::NoPerfEvents => "this kernel or sandbox has no perf events".into(),
            Self::Tracefs(TracefsGap::Unmounted) => "tracefs, which numbers the tracepoints, is not mounted".into(),
            Self::Tracefs(TracefsGap::Unreadable) => "this user may not read tracefs, which numbers the tracepoints".into(),
            Self::CannotFilter => "its PMU cannot tell user, kernel, guest or idle time apart".into(),
            Self::OnlySamples => "its PMU follows single instructions, and counts nothing".into(),
            Self::NoBreakpoint => "the CPU's breakpoint registers are all taken".into(),
            Self::NoCgroupEvents => "it counts for whole CPUs, but not in this cgroup: the perf_event controller is absent, or sleeps until any controller is first enabled".into(),
            Self::Rejected(error) => format!("the kernel rejects this configuration ({error})"),
            Self::Descriptors { needed, limit } => format!("counting needs about {needed} file descriptors, and the limit is {limit}"),
            Self::DeadPmu => "this PMU opens events but counts nothing, not even the instructions of a known loop".into(),
            Self::Silent => "it opens but counts nothing, in this run or in a test loop: this CPU does not implement it, or it is rare and never happened".into(),
            Self::NeverScheduled => "it was never scheduled on a counter: the run ended before its turn, or pinned events or another program hold the counters".into(),
            Self::Watchdog => "it was never scheduled on a counter, and the NMI watchdog holds one".into(),
            Self::PinnedOut => "it is pinned, and was never scheduled because no counter was free".into(),
            Self::OtherCores => "it exists on one type of core, and the program never ran there with a counter free".into(),
            Self::NotByThread => "its PMU counts for a whole socket, and cannot tell threads apart".into(),
            Self::NotInThread => "a thread could not open or read it: it ran out of descriptors, lost a privilege, or is the child of a fork".into(),
            Self::StillOpen => "a region's counts are added when a call ends, and none has".into(),
            Self::NoCommand => "this time is known only for a command, once it has ended".into(),
            Self::NoSchedulerStatistics => "perf events may not count it for this user, and this kernel's /proc does not show it".into(),
            Self::Throttled => "the kernel throttled the leading event".into(),
            Self::NeverOn => "counting was never switched on".into(),
            Self::Off | Self::Idle | Self::ShownOnce => self.brief(),
        }
    }

    /// The least-privileged change that would bring the value.
    pub fn fix(&self) -> Option<String> {
        Some(match self {
            Self::NoPmu { recipe } => {
                recipe.unwrap_or("see what the kernel said at boot: `sudo dmesg | grep -i perf`").into()
            }
            Self::NoSuchPmu { is_virtual: true, .. } => {
                "use bare metal, as hypervisors rarely pass this PMU through".into()
            }
            Self::Paranoid { need, .. } => format!("sudo sysctl kernel.perf_event_paranoid={}", need.level()),
            Self::Seccomp => {
                "start the container with `--cap-add PERFMON`, or allow perf_event_open in its profile".into()
            }
            Self::Forbidden | Self::OutOfReach => {
                "sudo setcap cap_perfmon,cap_sys_ptrace+ep \"$(command -v stallscope)\"".into()
            }
            Self::Tracefs(TracefsGap::Unmounted) => {
                "sudo mount -t tracefs -o mode=755 nodev /sys/kernel/tracing".into()
            }
            Self::Tracefs(TracefsGap::Unreadable) => {
                "sudo mount -o remount,mode=750,gid=$(id -g) /sys/kernel/tracing".into()
            }
            Self::Descriptors { needed, .. } => format!("sudo prlimit --pid $$ --nofile={needed}"),
            Self::DeadPmu => "ask the host to pass its PMU through, or use bare metal".into(),
            Self::NoCgroupEvents => "sudo sh -c 'echo +pids >/sys/fs/cgroup/cgroup.subtree_control'".into(),
            Self::Watchdog => "sudo sysctl kernel.nmi_watchdog=0".into(),
            _ => return None,
        })
    }

    fn instead(&self) -> Option<String> {
        const DIAGNOSE: &str = "`stallscope diagnose` says why a program is slow without them";
        Some(match self {
            Self::NoPmu { .. } | Self::DeadPmu => format!("Use task-clock for CPU time; {DIAGNOSE}"),
            Self::NoSuchPmu { .. } => "`stallscope doctor` shows what can be measured here".into(),
            Self::ForeignPmu { own, .. } => {
                format!("Use a generic name, or this CPU's own code in {}/.../", own.first()?)
            }
            Self::NoMapping { alternative: Some(name), .. } => format!("The nearest that counts here is {name}"),
            Self::NoMapping { pmu, .. } => format!("Use a name from /sys/bus/event_source/devices/{pmu}/events"),
            Self::Paranoid { need: Need::OwnProcesses, .. } | Self::Seccomp | Self::NoPerfEvents => {
                format!("Times, faults and switches of processes can be counted without perf events, and {DIAGNOSE}")
            }
            Self::Paranoid { need: Need::WholeCpus, .. } => {
                "A command, or your own process with -p, can be counted".into()
            }
            Self::Detached => {
                "Count a readable copy of that program, or put stallscope after `sudo`, not before it".into()
            }
            Self::CannotFilter => "Leave the modifiers out".into(),
            Self::OnlySamples => "Sample it with `stallscope record --mem`".into(),
            Self::NoBreakpoint => "Watch fewer addresses".into(),
            Self::Rejected(_) | Self::Silent => "Check its code against this CPU's manual".into(),
            Self::Descriptors { .. } => "Count fewer events, threads or CPUs".into(),
            Self::NeverScheduled | Self::Watchdog => "Count fewer events, run for longer, or use --exact".into(),
            Self::PinnedOut => "Pin fewer events".into(),
            Self::OtherCores => "Use a generic name, or bind the program with taskset".into(),
            Self::NoCommand => "Use task-clock".into(),
            Self::NeverOn => "Shorten -D, or send `enable` to --control".into(),
            _ => return None,
        })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.", self.cause())?;
        self.instead().map_or(Ok(()), |instead| write!(out, " {instead}."))?;
        // `doctor` gives the recipes that only the machine's owner can follow.
        let fix = self.fix().filter(|_| !matches!(self, Self::NoPmu { .. } | Self::NoSuchPmu { .. } | Self::DeadPmu));
        fix.map_or(Ok(()), |fix| write!(out, " Fix: {fix}"))
    }
}
