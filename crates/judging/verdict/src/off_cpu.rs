//! Where threads block, what wakes them, and how long they then queue for a CPU.

use serde::Serialize;
use stallscope_evidence::{Obstacle, OffCpu, OffCpuRow, Recording, Source, StackId, Waker};

use crate::charge::Site;
use crate::order::{Order, grouped};
use crate::{Finding, Form, Location, Place, places};

const MOST_STACKS: usize = 50;
const MOST_THREADS: usize = 200;
const MOST_WAKERS: usize = 5;

#[derive(Clone, Debug, Serialize)]
pub struct OffCpuSummary {
    pub basis: WaitBasis,
    #[serde(skip)]
    pub without_bpf: Option<Obstacle>,
    /// The tables of eBPF had no room for this many waits.
    #[serde(skip)]
    pub lost: u64,
    /// Of all threads together.
    pub blocked_seconds: f64,
    pub queued_seconds: f64,
    /// The longest blocked first.
    pub stacks: Vec<BlockedStack>,
    pub threads: Vec<BlockedThread>,
    /// One for all the stacks that end at a place.
    #[serde(skip)]
    pub places: Vec<BlockedStack>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaitBasis {
    Ebpf,
    SwitchRecords,
    Os,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WakerKind {
    Thread,
    Timer,
    Network,
    Disk,
    Interrupt,
}

#[derive(Clone, Debug, Serialize)]
pub struct BlockedStack {
    pub location: Location,
    /// The library function that was called from there.
    pub call: Option<String>,
    /// Innermost first.
    pub frames: Vec<String>,
    #[serde(flatten)]
    pub waits: Waits,
    /// Whether a finding blames this place, or it only idles.
    #[serde(skip)]
    pub is_blamed: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct BlockedThread {
    pub pid: u32,
    /// It is 0 for all the threads that were too many to keep apart, which have no name.
    pub tid: u32,
    pub name: String,
    #[serde(flatten)]
    pub waits: Waits,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Waits {
    pub count: Option<u64>,
    pub blocked_seconds: f64,
    pub queued_seconds: f64,
    /// Only eBPF knows them.
    pub wakers: Vec<WokenBy>,
}

#[derive(Clone, Debug, Serialize)]
pub struct WokenBy {
    pub kind: WakerKind,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub name: Option<String>,
    /// The blocked time that it ended.
    pub seconds: f64,
}

impl OffCpuSummary {
    /// Of a file of samples, whose stacks are in the samples.
    pub fn of_threads(off_cpu: &OffCpu) -> Self {
        Self::of(
            off_cpu,
            &off_cpu.rows,
            off_cpu.without_bpf.as_ref().map_or(WaitBasis::Ebpf, |_| WaitBasis::SwitchRecords),
        )
    }

    fn of(off_cpu: &OffCpu, rows: &[OffCpuRow], basis: WaitBasis) -> Self {
        let by_thread = grouped(rows.iter().map(|row| ((row.thread.pid, row.thread.tid), row))).into_iter();
        let mut threads = Vec::from_iter(by_thread.map(|((pid, tid), rows)| {
            let longest = rows.iter().max_by_key(|row| row.blocked_ns).filter(|_| tid != 0);
            BlockedThread {
                pid,
                tid,
                name: longest.map(|row| row.thread.name.clone()).unwrap_or_default(),
                waits: Waits::of(&rows),
            }
        }));
        let off = |thread: &BlockedThread| thread.waits.blocked_seconds + thread.waits.queued_seconds;
        threads.order_by(|a, b| off(b).total_cmp(&off(a)));
        threads.truncate(MOST_THREADS);
        let Waits { blocked_seconds, queued_seconds, .. } = Waits::of(&Vec::from_iter(rows));
        Self {
            basis,
            without_bpf: off_cpu.without_bpf.clone(),
            lost: off_cpu.lost,
            blocked_seconds,
            queued_seconds,
            stacks: Vec::new(),
            threads,
            places: Vec::new(),
        }
    }
}

/// The kernel names a thread as it was during the wait, which may be before an exec. Everywhere else it has its last name.
fn with_last_names(recording: &Recording, rows: &[OffCpuRow]) -> Vec<OffCpuRow> {
    let by_tid = grouped(recording.threads.iter().filter(|it| it.tid != 0).map(|it| (it.tid, it)));
    let mut rows = rows.to_vec();
    for row in &mut rows {
        let waker = if let Some(Waker::Thread(waker)) = &mut row.waker { Some(waker) } else { None };
        for thread in waker.into_iter().chain([&mut row.thread]) {
            // An ID that was used twice does not say which thread is meant.
            if let Some([only]) = by_tid.get(&thread.tid).map(Vec::as_slice) {
                thread.name.clone_from(&only.name);
            }
        }
    }
    rows
}

/// `from_timeline` gives the rows where the kernel summed none.
pub(crate) fn summarize(
    recording: &Recording,
    findings: &[Finding],
    from_timeline: impl FnOnce() -> Vec<OffCpuRow>,
) -> Option<OffCpuSummary> {
    let off_cpu = recording.off_cpu.as_ref()?;
    let (basis, rows) = match recording.run.source {
        Source::File(_) => return Some(OffCpuSummary::of_threads(off_cpu)),
        Source::Perf { .. } if off_cpu.without_bpf.is_none() => {
            (WaitBasis::Ebpf, &with_scripts(recording, &off_cpu.rows))
        }
        Source::Perf { .. } => (WaitBasis::SwitchRecords, &from_timeline()),
        Source::Ptrace | Source::Os => (WaitBasis::Os, &from_timeline()),
    };
    let rows = &with_last_names(recording, rows);
    let by_stack = grouped(rows.iter().filter(|row| row.blocked_ns > 0).map(|row| (row.stack, row)));
    let described = Vec::from_iter(by_stack.into_iter().map(|(stack, rows)| {
        let found = stack.and_then(|stack| places::locate(recording, Site { stack, just_before: false }));
        let (location, call) = found.map(|found| (found.location, found.through)).unwrap_or_default();
        let frames = stack.into_iter().flat_map(|stack| recording.frames_of(stack));
        let frames = frames.map(|&frame| Location::at(recording, frame).to_string()).collect();
        let is_here = |place: &Place| {
            let is_its_call = place.callee.as_ref().is_none_or(|callee| Some(&callee.name) == call.as_ref());
            !place.goes_by_command && is_its_call && place.location.to_string() == location.to_string()
        };
        let is_blamed =
            findings.iter().filter(|it| it.form != Some(Form::Deadlock)).flat_map(|it| &it.places).any(is_here);
        (BlockedStack { location, call, frames, waits: Waits::default(), is_blamed }, rows)
    }));
    // Stacks that differ only in addresses within a line are one to the reader.
    let stacks = merged(&described, |stack| stack.frames.clone());
    let places = merged(&described, |stack| (stack.location.to_string(), stack.call.clone()));
    Some(OffCpuSummary { stacks, places, ..OffCpuSummary::of(off_cpu, rows, basis) })
}

/// eBPF sees only native stacks. Where looks found the same thread in the same place with a script's frames, its time is
/// shared among their lines.
fn with_scripts(recording: &Recording, rows: &[OffCpuRow]) -> Vec<OffCpuRow> {
    let native = |stack: StackId| {
        let depth = recording.frames_of(stack).position(|frame| recording.module(frame.module).is_script());
        (&recording.stacks[stack.index()][..depth.unwrap_or(recording.stacks[stack.index()].len())], depth.is_some())
    };
    let slices = recording.ticks.iter().flat_map(|tick| &tick.slices);
    let looks =
        grouped(slices.filter_map(|it| Some(((recording.threads[it.thread.index()].tid, it.state.stack()?), ()))));
    let by_thread = grouped(
        looks.iter().filter(|((_, stack), _)| native(*stack).1).map(|(&(tid, stack), all)| (tid, (stack, all.len()))),
    );
    let split = rows.iter().flat_map(|row| {
        let own = row.stack.map(native).filter(|(frames, has_script)| !has_script && !frames.is_empty());
        let is_alike = |(stack, _): &&(StackId, usize)| {
            own.is_some_and(|(own, _)| own.iter().zip(native(*stack).0).all(|(a, b)| a == b))
        };
        let alike = Vec::from_iter(by_thread.get(&row.thread.tid).into_iter().flatten().filter(is_alike));
        let all: usize = alike.iter().map(|(_, looks)| looks).sum();
        let parts = Vec::from_iter(alike.iter().map(|&&(stack, looks)| {
            let [count, blocked_ns, queued_ns] = [row.count, row.blocked_ns, row.queued_ns]
                .map(|it| (it as f64 * looks as f64 / all as f64).round() as u64);
            OffCpuRow { stack: Some(stack), count, blocked_ns, queued_ns, ..row.clone() }
        }));
        if parts.is_empty() { vec![row.clone()] } else { parts }
    });
    split.collect()
}

fn merged<K: Ord>(all: &[(BlockedStack, Vec<&OffCpuRow>)], key: impl Fn(&BlockedStack) -> K) -> Vec<BlockedStack> {
    let mut merged = Vec::from_iter(grouped(all.iter().map(|it| (key(&it.0), it))).into_values().map(|alike| {
        let rows = Vec::from_iter(alike.iter().flat_map(|(_, rows)| rows).copied());
        BlockedStack { waits: Waits::of(&rows), ..alike[0].0.clone() }
    }));
    merged.order_by(|a, b| b.waits.blocked_seconds.total_cmp(&a.waits.blocked_seconds));
    merged.truncate(MOST_STACKS);
    merged
}

impl Waits {
    fn of(rows: &[&OffCpuRow]) -> Self {
        let seconds = |rows: &[&OffCpuRow], time: fn(&OffCpuRow) -> u64| {
            (rows.iter().fold(0.0, |sum, row| sum + time(row) as f64) / 1e3).round() / 1e6
        };
        let by_waker = grouped(rows.iter().filter_map(|&row| Some((row.waker.as_ref()?, row))));
        let mut wakers = Vec::from_iter(
            by_waker.iter().map(|(waker, rows)| WokenBy::of(waker, seconds(rows, |row| row.blocked_ns))),
        );
        wakers.order_by(|a, b| b.seconds.total_cmp(&a.seconds));
        wakers.truncate(MOST_WAKERS);
        Self {
            count: Some(rows.iter().fold(0u64, |sum, row| sum.saturating_add(row.count))).filter(|&count| count > 0),
            blocked_seconds: seconds(rows, |row| row.blocked_ns),
            queued_seconds: seconds(rows, |row| row.queued_ns),
            wakers,
        }
    }
}

impl WokenBy {
    fn of(waker: &Waker, seconds: f64) -> Self {
        let (kind, thread) = match waker {
            Waker::Thread(thread) => (WakerKind::Thread, Some(thread)),
            Waker::Timer => (WakerKind::Timer, None),
            Waker::Network => (WakerKind::Network, None),
            Waker::Disk => (WakerKind::Disk, None),
            Waker::Interrupt => (WakerKind::Interrupt, None),
        };
        let (pid, tid) = thread.filter(|thread| thread.tid != 0).map(|thread| (thread.pid, thread.tid)).unzip();
        Self { kind, pid, tid, name: thread.map(|thread| thread.name.clone()), seconds }
    }
}
