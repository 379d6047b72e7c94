//! Adds to each recording of the corpus what PEBS, IBS, SPE and branch records would show of its true cause, with their
//! biases. No verdict may get worse for it.

use std::collections::BTreeMap;

use stallscope_disasm::Function;
use stallscope_evidence::{Block, DataAccess, Edge, Frame, Hardware, Level, Recording, Sample};
use stallscope_testkit::Replay;
use stallscope_verdict::{Confidence, culprit, diagnose};

use crate::replay::{judged, verdict_of};

const SAMPLES_A_SECOND: f64 = 400.0;
const FLAG: u64 = 0x7000_0000;

#[derive(Clone, Copy, PartialEq)]
enum Truth {
    InCache,
    Memory,
    Sharing { is_false: bool },
}

/// One recording, with its loads as often as the timer found each.
struct Run<'a> {
    replay: &'a Replay,
    truth: Truth,
    loads: Vec<(&'a Sample, Frame)>,
    functions: Vec<Frame>,
    cycles: f64,
    draws: usize,
}

impl<'a> Run<'a> {
    fn of(replay: &'a Replay) -> Self {
        let (recording, label) = (&replay.recording, &replay.label.0);
        let core = recording.run.machine.core();
        let mut functions = BTreeMap::new();
        let loads = Vec::from_iter(recording.samples.iter().filter_map(|sample| {
            let leaf = *recording.frames_of(sample.stack).next()?;
            let (address, code) = recording.module(leaf.module).code_at(leaf.address)?;
            let decode = || Function::decode(recording.run.machine.cpu.arch, address, code);
            let function = &*functions.entry(Frame { address, ..leaf }).or_insert_with(decode);
            let next = function.index_of(leaf.address)?;
            let stalled =
                &function.instructions[culprit(function, function.cycle_through(next).as_ref(), next, core.skid)?];
            stalled.access?.loads.then_some((sample, Frame { address: stalled.address, ..leaf }))
        }));
        let slices = recording.ticks.iter().flat_map(|tick| &tick.slices);
        let seconds = slices.map(|slice| slice.running_us as f64 / 1e6).sum::<f64>();
        let seconds = seconds * loads.len() as f64 / recording.samples.len() as f64;
        let truth = match label.split([':', '|']).next() {
            Some("memory") => Truth::Memory,
            Some("sharing") => Truth::Sharing { is_false: label.contains("false") },
            _ => Truth::InCache,
        };
        let (cycles, draws) = (seconds * core.gigahertz * 1e9, (seconds * SAMPLES_A_SECOND) as usize);
        Self { replay, truth, loads, functions: functions.into_keys().collect(), cycles, draws }
    }

    /// `served` gives the level and the cycles of the nth draw. All loads like them take `part` of the loads' time.
    fn accesses(&self, part: f64, has_flag: bool, served: impl Fn(usize) -> (Level, u32)) -> Vec<DataAccess> {
        let mut random = fastrand::Rng::with_seed(1);
        let sampled_cycles: f64 = (0..self.draws).map(|draw| f64::from(served(draw).1)).sum();
        let access = |draw: usize| {
            let ((sample, instruction), (level, cycles)) = (self.loads[random.usize(..self.loads.len())], served(draw));
            let address = match self.truth {
                Truth::Sharing { is_false } => FLAG + u64::from(is_false) * 8 * (sample.thread.index() as u64 % 8),
                _ if has_flag => FLAG,
                _ => 0x7f00_0000_0000 + ((sample.thread.index() as u64) << 32) + 8 * random.u64(..1 << 22),
            };
            DataAccess {
                time_ns: sample.time_ns,
                thread: sample.thread,
                image: sample.image,
                instruction,
                address,
                writes: address - FLAG < 64 && draw.is_multiple_of(50),
                level: Some(level),
                latency: Some(cycles),
                period: Some((part * self.cycles / sampled_cycles).ceil() as u64),
            }
        };
        let mut accesses = Vec::from_iter((0..self.draws).map(access));
        accesses.sort_by_key(|access| access.time_ns);
        accesses
    }

    /// Only slow loads are sampled, at a steady rate however rare they are, and only some are counted.
    fn pebs(&self, rare: Level) -> Hardware {
        let accesses = match self.truth {
            Truth::InCache => self.accesses(0.02, rare == Level::OtherCore, |_| (rare, 300)),
            Truth::Memory if rare == Level::OtherCore => self.accesses(1.0, false, |_| (Level::FillBuffer, 120)),
            Truth::Memory => self.accesses(0.05, false, |_| (Level::Memory, 300)),
            Truth::Sharing { .. } => self.accesses(0.05, false, |_| (Level::OtherCore, 150)),
        };
        Hardware { accesses, ..Hardware::default() }
    }

    /// All loads are drawn, so a stream shows one miss for each line. A core's own changed lines in L3 pass for another's.
    fn ibs(&self, loads_per_miss: usize, far: Level) -> Hardware {
        let one_in =
            |count: usize, slow| move |draw: usize| if draw % count == count - 1 { slow } else { (Level::L1, 4) };
        let accesses = match self.truth {
            Truth::InCache => self.accesses(0.3, false, one_in(loads_per_miss.max(16), (far, 100))),
            Truth::Memory => self.accesses(1.5, false, one_in(loads_per_miss, (far, 300))),
            Truth::Sharing { .. } => self.accesses(1.0, false, one_in(loads_per_miss.min(4), (Level::OtherCore, 150))),
        };
        Hardware { accesses, samples_all_loads: true, ..Hardware::default() }
    }

    /// Sharing is spread over so many lines that none is sampled twice, and of other misses only the miss of L1 is known.
    fn vague(&self) -> Hardware {
        let mut hardware = self.ibs(4, Level::PastL1);
        (0..).zip(&mut hardware.accesses).for_each(|(line, access)| access.address = FLAG + 64 * line);
        hardware
    }

    /// Wrong guesses at branches that fall through are in no record, and older cores do not time their blocks.
    fn branch_records(&self, is_timed: bool) -> Hardware {
        let mispredicted = Some(if self.replay.label.0.contains("branches") { 0 } else { 1000 });
        let edge = |&from: &Frame| Edge { from, to: from, taken: 10_000, mispredicted };
        let block = |&start: &Frame| Block { start, end: start, runs: 10_000, cycles: is_timed.then_some(1_000_000) };
        let (edges, blocks) = (self.functions.iter().map(edge).collect(), self.functions.iter().map(block).collect());
        Hardware { edges, blocks, ..Hardware::default() }
    }
}

#[test]
fn no_precise_sample_or_branch_record_makes_a_verdict_worse() {
    let (mut worse, mut tried) = (Vec::new(), 0);
    for (replay, by_timer) in judged().iter().filter(|(replay, _)| ["timer", "kernel"].contains(&replay.source())) {
        let run = Run::of(replay);
        if run.draws < 20 {
            continue;
        }
        tried += 1;
        for (model, hardware) in [
            ("PEBS", run.pebs(Level::Memory)),
            ("PEBS, with a flag that is seldom written", run.pebs(Level::OtherCore)),
            ("IBS or SPE, of bytes", run.ibs(64, Level::Memory)),
            ("IBS or SPE, of lines that L3 calls changed", run.ibs(1, Level::OtherCore)),
            ("SPE of an unknown core, or sharing of many lines", run.vague()),
            ("timed branch records", run.branch_records(true)),
            ("untimed branch records", run.branch_records(false)),
        ] {
            let diagnosis = diagnose(&Recording { hardware, ..replay.recording.clone() });
            let (verdict, [before, now]) =
                (verdict_of(&diagnosis), [by_timer, &diagnosis].map(|it| it.verdict.confidence));
            if !replay.label.accepts(&verdict) || before == Confidence::High && now != before {
                worse.push(format!("{} with {model}: {verdict}, {}", replay.name, now.name()));
            }
        }
    }
    assert!(worse.is_empty() && tried >= 30, "of {tried}:\n{}", worse.join("\n"));
}
