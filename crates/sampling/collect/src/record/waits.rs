//! `--off-cpu`: blocked time as samples of one more event, and each thread's wakers and run-queue delay.

use std::collections::HashSet;
use std::os::fd::BorrowedFd;
use std::rc::Rc;

use stallscope_bpf::Settings;
use stallscope_event_syntax::{Encoding, Modifiers};
use stallscope_evidence::{OFF_CPU_EVENT, Obstacle, OffCpu, OffCpuRow, OffCpuSums};
use stallscope_machine::Arch;
use stallscope_perf_data::encode::{halves, record, words};
use stallscope_perf_data::{Attr, Described, Raw, Record, context, flag, kind, misc, sample_bit};
use stallscope_perf_sys::own::monotonic_ns;
use stallscope_perf_sys::{Layout, Request};
use stallscope_pmu::{Sampler, Subject};
use stallscope_profile::Recorder;
use stallscope_stat::target::Target;

use crate::off_cpu::{Blocked, KernelSums, Switches};
use crate::os::maps;

/// The kernel counts its IDs up from 1.
const EVENT_ID: u64 = 1 << 62;
/// The software event that perf has for this.
const BPF_OUTPUT: u64 = 10;
/// 67 ms, so that a `record` that is killed loses little.
const PERIOD_BITS: u32 = 26;
const STAMP: u64 = sample_bit::IDENTIFIER | sample_bit::TID | sample_bit::TIME | sample_bit::CPU;

/// Mapped addresses, innermost first.
type Chain = Rc<[u64]>;

enum Source {
    Kernel(Box<KernelSums<Chain>>),
    Switches { switches: Switches<Chain>, round: Vec<Record>, why: Obstacle },
}

pub(super) struct Waits {
    source: Source,
    /// Only its unwinding is used.
    unwinder: Recorder,
    sums: OffCpuSums,
    /// When the last two rounds ended. perf takes older records as out of order.
    rounds_ns: [u64; 2],
    is_over: bool,
}

impl Waits {
    /// Also fits the samplers to it.
    pub fn start(target: &Target, samplers: &mut [Sampler]) -> Self {
        let (watches_all, watches_children) = (matches!(target, Target::Cpus(_)), samplers[0].inherit);
        let source = match KernelSums::start(Settings { watches_all, watches_children, period_bits: PERIOD_BITS }) {
            Ok(sums) => Source::Kernel(sums.into()),
            Err(why) => Source::Switches { switches: Switches::new(), round: Vec::new(), why },
        };
        for Sampler { layout, .. } in samplers {
            (layout.sample_type, layout.is_monotonic) = (layout.sample_type | STAMP, true);
            layout.switches = layout.tracks && matches!(source, Source::Switches { .. });
        }
        Self {
            source,
            unwinder: Recorder::new(Arch::HOST, Default::default()),
            sums: OffCpuSums::default(),
            rounds_ns: [0; 2],
            is_over: false,
        }
    }

    pub fn watch(&mut self, target: &Target, command: Option<u32>) {
        let Source::Kernel(sums) = &mut self.source else { return };
        match (target, command) {
            (Target::Command, Some(pid)) => sums.watch_command(pid),
            _ => sums.watch_running(|| match target.subject(None) {
                Subject::Threads(threads) => {
                    threads.iter().filter_map(|(tid, _)| Some((super::process_of(*tid)?, *tid))).collect()
                }
                Subject::Cpus(_) => Vec::new(),
            }),
        }
    }

    pub fn without_bpf(&self) -> Option<&Obstacle> {
        if let Source::Switches { why, .. } = &self.source { Some(why) } else { None }
    }

    pub fn described(like: &Sampler) -> Described {
        let encoding = Encoding { config: [BPF_OUTPUT, 0, 0, 0], ..Encoding::dummy() };
        let sample_type = STAMP | sample_bit::IP | sample_bit::PERIOD | sample_bit::CALLCHAIN;
        let read_format = like.layout.read_format & !stallscope_perf_data::read_bit::GROUP;
        let layout = Layout { period: 1, sample_type, read_format, is_monotonic: true, ..Layout::default() };
        let request = Request { layout: Some(layout), ..Request::new(&encoding, Modifiers::default()) };
        Described { attr: request.described(true), name: OFF_CPU_EVENT.into(), ids: vec![EVENT_ID] }
    }

    /// It can be read when there are new stacks, which are unwound at once, while their process lives.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        if let Source::Kernel(sums) = &self.source { Some(sums.tracer.descriptor()) } else { None }
    }

    fn unwind_new_stacks(&mut self) {
        let (Source::Kernel(sums), mut mapped) = (&mut self.source, HashSet::new()) else { return };
        for blocked in sums.new_stacks() {
            sums.remember(blocked.key, unwind(&mut self.unwinder, &blocked, &mut mapped));
        }
    }

    pub fn hear(&mut self, raw: Raw) {
        if let Source::Switches { round, .. } = &mut self.source {
            round.extend(Record::parse(
                raw,
                &Attr { sample_type: STAMP, flags: flag::SAMPLE_ID_ALL, ..Attr::default() },
            ));
        }
    }

    /// Adds samples to a round's records, and returns how many.
    pub fn end_round(&mut self, is_last: bool, out: &mut Vec<u8>) -> u64 {
        if self.is_over {
            return 0;
        }
        self.is_over = is_last;
        self.unwind_new_stacks();
        let (now_ns, mut mapped) = (monotonic_ns(), HashSet::new());
        let ended = match &mut self.source {
            Source::Kernel(sums) => sums.harvest(is_last),
            Source::Switches { switches, round, .. } => {
                round.sort_by_key(|record| record.time_ns);
                round.drain(..).for_each(|record| switches.take(record));
                switches
                    .look(|it| Some(unwind(&mut self.unwinder, &Blocked::look_at(it.pid, it.tid, ())?, &mut mapped)));
                switches.harvest(is_last.then_some(now_ns))
            }
        };
        let (earliest_ns, mut samples) = (self.rounds_ns[0], 0);
        for (row, chain, last_ns) in ended {
            if row.blocked_ns > 0 {
                out.extend(sample(&row, &chain.unwrap_or_default(), last_ns.max(earliest_ns)));
                samples += 1;
            }
            self.sums.add(row);
        }
        if !out.is_empty() {
            self.rounds_ns = [self.rounds_ns[1], now_ns];
        }
        samples
    }

    pub fn finish(self) -> OffCpu {
        let lost = if let Source::Kernel(sums) = &self.source { sums.tracer.lost() } else { 0 };
        OffCpu { without_bpf: self.without_bpf().cloned(), rows: self.sums.into_rows(), lost }
    }
}

/// `mapped` has the processes whose mappings were just read.
fn unwind<Key>(
    unwinder: &mut Recorder,
    Blocked { thread, start, bytes, .. }: &Blocked<Key>,
    mapped: &mut HashSet<u32>,
) -> Chain {
    if mapped.insert(thread.pid) {
        maps::record(thread.pid, thread.tid, true, unwinder);
    }
    unwinder.return_addresses(thread.pid, *start, bytes).into()
}

fn sample(row: &OffCpuRow, chain: &[u64], time_ns: u64) -> Vec<u8> {
    let (ip, ids) = (chain.first().copied().unwrap_or(0), halves(&[row.thread.pid, row.thread.tid]));
    let rest = words(&[time_ns, 0, row.blocked_ns, 1 + chain.len() as u64, context::USER]);
    record(kind::SAMPLE, misc::USER, &[words(&[EVENT_ID, ip]), ids, rest, words(chain)].concat())
}

pub(super) fn process_of(tid: u32) -> Option<u32> {
    Some(crate::os::status_of(tid)?.tgid as u32)
}
