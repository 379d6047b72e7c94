//! What the evidence lacks, and why. These are saved as values, and worded only when they are shown.

use serde::{Deserialize, Serialize};
use stallscope_runtimes::RUNTIMES;

const ADD_PTRACE: &str = "run as root or add CAP_SYS_PTRACE";

/// What kept a source of evidence from being used. Its words follow "because".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    #[error("--source {source_name} was given")]
    NotChosen { source_name: String },
    #[error("process {pid} belongs to another user ({ADD_PTRACE})")]
    OtherUser { pid: u32 },
    #[error("process {pid} is protected ({ADD_PTRACE})")]
    Protected { pid: u32 },
    #[error("seccomp blocks perf_event_open (in a container, add CAP_PERFMON)")]
    PerfFiltered,
    #[error("kernel.perf_event_paranoid is {level} (sudo sysctl kernel.perf_event_paranoid=2 allows perf events)")]
    Paranoid { level: i32 },
    #[error("this kernel has no perf events")]
    NoPerfEvents,
    #[error("perf events ran out of file descriptors (raise ulimit -n)")]
    NoDescriptors,
    #[error("perf buffers ran out of locked memory (raise ulimit -l)")]
    NoLockedMemory,
    #[error("this kernel's perf events lack features of Linux 4.1")]
    OldPerfEvents,
    /// Each `error` is the system's own message.
    #[error("perf_event_open failed ({error})")]
    PerfFailed { error: String },
    #[error(
        "the command is, or ran, a program that is setuid, setgid or execute-only, and the kernel takes perf events off those"
    )]
    Detached,
    #[error("seccomp blocks ptrace (in a container, add CAP_SYS_PTRACE)")]
    PtraceFiltered,
    #[error("/proc is that of another PID namespace (mount one with `mount -t proc proc /proc`)")]
    ForeignProc,
    #[error("kernel.yama.ptrace_scope is 3, which forbids ptrace until a reboot")]
    PtraceForbidden,
    #[error("kernel.yama.ptrace_scope is {scope} ({ADD_PTRACE})")]
    PtraceScope { scope: i32 },
    #[error("a security module refuses ptrace ({ADD_PTRACE})")]
    SecurityModule,
    #[error("process {tracer} already traces it")]
    AlreadyTraced { tracer: i32 },
    #[error("attaching by ptrace can break a system call of a running program (--source ptrace takes that risk)")]
    AttachingIsUnsafe,
    #[error("ptrace failed ({error})")]
    PtraceFailed { error: String },
    #[error(transparent)]
    Released(Release),
    #[error("eBPF needs root, or CAP_BPF and CAP_PERFMON")]
    BpfNeedsPrivilege,
    #[error("eBPF needs a kernel with BTF")]
    BpfNeedsBtf,
    #[error("the kernel refused the eBPF program, which needs Linux 5.15 ({error})")]
    BpfRefused { error: String },
    #[error("eBPF would slow this program too much")]
    BpfTooCostly,
    #[error("its samples are of {}", events.join(", "))]
    OtherEvents { events: Vec<String> },
    #[error("{}", Vec::from_iter(.0.iter().map(Self::to_string)).join(", and "))]
    Several(Vec<Obstacle>),
    /// Format 1 saved the words themselves.
    #[error("{0}")]
    #[serde(untagged)]
    Worded(String),
}

/// Why ptrace could not follow a thread without risk or great cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Release {
    #[error("this kernel lacks the ptrace of Linux 5.3, which safe sampling needs")]
    OldKernel,
    #[error("a seccomp filter forbids restart_syscall, which a traced program can need")]
    InheritedFilter,
    #[error("the program has a seccomp filter of its own, which tracing could set off")]
    OwnFilter,
    #[error("ptrace cannot sample 32-bit code safely")]
    Has32Bits,
    #[error("the program uses ptrace itself")]
    UsesPtrace,
    #[error("a setuid program would lose its privileges under ptrace")]
    Privileged,
    #[error("the program's memory may not be read")]
    Protected,
    #[error(
        "the program keeps making calls that ptrace could disturb, such as epoll_wait or writes to a socket, a pipe or a terminal (`-p PID --source ptrace` takes that risk)"
    )]
    FragileCalls,
    #[error("stopping at each of the program's system calls would have slowed it too much")]
    ManyCalls,
    #[error("stopping at each of the program's signals would have slowed it too much")]
    ManySignals,
    #[error("following each of the program's new threads and processes would have slowed it too much")]
    ManyBirths,
    #[error("the program blocks the signal of the sampling timer")]
    BlocksTimer,
}

/// Why a file of a JIT compiler's names may not be the measured process's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Distrust {
    #[error("it is a link, and may lead to any file")]
    Link,
    #[error("it belongs to another user than the process's")]
    OtherOwner,
    #[error("its time shows that another process with that PID wrote it")]
    OtherProcess,
}

/// Why a runtime's own structures could not be read. Its words follow "because".
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Unread {
    #[error("the layout of version {0} is not known")]
    Version(String),
    #[error("its structures are not laid out as those of its version are")]
    Layout,
    #[error("it is built into another program, or does not export its state")]
    Embedded,
    #[error("its memory may not be read ({ADD_PTRACE})")]
    Refused,
    #[error("no timer could be opened for it (raise ulimit -n and ulimit -l)")]
    NoTimer,
}

/// Something that the reader of a run should know. Its words are whole sentences, with the remedy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Gap {
    #[error("The delay was not over when the run ended, so nothing was watched. Shorten --delay.")]
    DelayNotOver,
    #[error("It left process {pid} running. To watch that, use `stallscope diagnose -p {pid}`.")]
    LeftRunning { pid: u32 },
    #[error("File descriptors ran out, so threads and code may be missing. Raise ulimit -n.")]
    NoDescriptors,
    #[error(
        "Attaching by ptrace was a risk: it interrupted each running thread once, and let ignored signals wake the threads. Either can make a system call fail with EINTR or return a short count."
    )]
    AttachedAtRisk,
    #[error("Some of the work has no samples, because {0}.")]
    Unsampled(Obstacle),
    #[error("Samples are missing: {}.", Obstacle::Detached)]
    Detached,
    #[error("Some threads kept starting while the counters were opened, so a few may be left out.")]
    MissedThreads,
    #[error("{event} had a counter for {:.0}% of the time; its counts are scaled up.", 100.0 * share)]
    Multiplexed { event: String, share: f64 },
    #[error("Sampling stopped early, because the file could not grow.")]
    FileCouldNotGrow,
    #[error("It switches, forks or maps so often that it was sampled for only {:.0}% of the time.{}", 100.0 * share, cost(*slowdown))]
    WatchedInWindows { share: f64, slowdown: Option<f64> },
    #[error(
        "It switches, forks or maps so often that watching may have slowed it by over 10%; --source os costs less."
    )]
    OverBudget,
    #[error("Regions that lacked an end, and ran on until an outer one or their thread ended: {}.", first_few(.0, MOST_NAMED))]
    UnendedRegions(Vec<String>),
    #[error("Regions that were open when counting ended, whose last calls are left out: {}.", first_few(.0, MOST_NAMED))]
    OpenRegions(Vec<String>),
    #[error("Ends that matched no open region of their thread, and were ignored: {0}.")]
    StrayEnds(u64),
    #[error(
        "Calls of regions past the limits of {levels} levels and {regions} regions a thread, which count for the region around them: {calls}."
    )]
    SkippedRegions { calls: u64, levels: usize, regions: usize },
    #[error("{path} was overwritten or removed during the run, so its code has no names.")]
    Overwritten { path: String },
    #[error("{path} could not be read, so its code is neither named nor decoded.")]
    Unreadable { path: String },
    #[error(
        "perf-{pid}.map was not used, because {why}. To use it anyway, copy it to a folder and give that as --symfs."
    )]
    DistrustedMap { pid: u32, why: Distrust },
    /// The runtime is given by the name of its record, if it was recognised.
    #[error("{}", how_to_name(runtime.as_deref(), command))]
    UnnamedCode {
        runtime: Option<String>,
        #[serde(default)]
        command: Vec<String>,
    },
    #[error("The frames of {runtime} were not read, because {why}. So places are in the runtime's own code.")]
    UnreadFrames { runtime: String, why: Unread },
    #[error("Some stacks of {runtime} are more than {frames} frames deep, and only their innermost frames were read.")]
    DeepFrames { runtime: String, frames: usize },
    #[error(
        "This kernel did not let the frames of {runtime} be read at the instant of a sample. Each line's share holds, but a brief cause may be put on a line that ran just after it."
    )]
    LateFrames { runtime: String },
    #[error(
        "The debuginfod server {host} failed ({error}); check DEBUGINFOD_URLS, DEBUGINFOD_TIMEOUT and DEBUGINFOD_MAXTIME."
    )]
    ServerFailed { host: String, error: String },
    #[error("Files that were not downloaded, since they exceed DEBUGINFOD_MAXSIZE: {0}.")]
    TooLargeToDownload(usize),
    /// Format 1 saved the words themselves. Readers of other tools' files, which save nothing, use this too.
    #[error("{0}")]
    #[serde(untagged)]
    Worded(String),
}

impl Obstacle {
    /// Returns None if there are none, and names each only once.
    pub fn all(obstacles: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut all = Vec::from_iter(obstacles);
        all.dedup();
        if all.len() > 1 { Some(Self::Several(all)) } else { all.pop() }
    }
}

const MOST_NAMED: usize = 3;

pub fn first_few(names: &[String], most: usize) -> String {
    let more = if names.len() > most { format!(" and {} more", names.len() - most) } else { String::new() };
    names[..names.len().min(most)].join(", ") + &more
}

fn cost(slowdown: Option<f64>) -> String {
    let said =
        |share: f64| format!(" Watching still slowed it by at least {:.0}%; --source os costs less.", 100.0 * share);
    slowdown.filter(|&share| share > 0.1).map(said).unwrap_or_default()
}

fn how_to_name(runtime: Option<&str>, command: &[String]) -> String {
    let runtime = RUNTIMES.iter().find(|it| Some(it.name) == runtime);
    let Some((runtime, naming)) = runtime.and_then(|it| Some((it, it.naming.as_ref()?))) else {
        return "Generated code has no names; have its compiler write /tmp/perf-PID.map.".into();
    };
    let starts_runtime = command.first().and_then(|path| path.rsplit('/').next()).is_some_and(|it| runtime.owns(it));
    let how = match naming.added_to(command, starts_runtime) {
        Some(words) => format!("as `{}`", Vec::from_iter(words.iter().map(|word| for_shell(word))).join(" ")),
        None => format!("with `{}`", naming.setting()),
    };
    format!("Run it {how}{} to see the names of its {} functions.", naming.proviso, naming.language)
}

fn for_shell(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./:=+,@%".contains(it));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
