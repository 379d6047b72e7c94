//! Reads the machine code under each sample, and keeps the facts that the causes are judged on.
//!
//! Decoded code is large, so functions are decoded one at a time and dropped.

mod arms;
mod blocked;
mod loops;
mod point;
mod runs;
mod stall;
mod walker;

use std::collections::BTreeMap;

use stallscope_disasm::{Function, Kind, Snapshot, Spin};
use stallscope_evidence::{Frame, ImageId, ModuleId, Recording, Source};
use stallscope_machine::CoreModel;
use stallscope_runtimes::Build;

use crate::data_names::{DataName, DataNames};
use crate::significance::Precision;
use crate::sorting::commonest;
use crate::variables::Named;

pub(crate) use arms::{Arm, Fork};
pub use blocked::Blocked;
pub(crate) use loops::Loop;
pub(crate) use point::Point;
pub(crate) use stall::Stall;
pub use stall::culprit;
pub(crate) use walker::Walker;

pub(crate) struct Points<'a> {
    pub recording: &'a Recording,
    pub core: CoreModel,
    /// There is one for each sample.
    pub all: Vec<Point<'a>>,
    pub loops: Vec<Loop>,
    pub routines: Vec<Routine>,
    pub data: DataNames<'a>,
}

/// A function in which samples landed.
pub(crate) struct Routine {
    pub points: Vec<usize>,
    pub forks: Vec<Fork>,
    pub instructions: usize,
    /// Whether it has neither loops nor calls, so that its length bounds its work.
    pub is_straight: bool,
    pub module: ModuleId,
    pub build: Build,
    /// This part of its instructions uses a slot of the frame.
    pub stack_share: f64,
    /// Whether it does something that no optimizer would leave, and keeps no loop's counter in a register.
    pub looks_unoptimized: bool,
}

impl<'a> Points<'a> {
    pub fn read(recording: &'a Recording) -> Self {
        let blank = |sample| Point {
            sample,
            next_of_thread: None,
            position: None,
            stall: None,
            looped: None,
            ahead: Vec::new(),
            spin: None,
            syscall: None,
        };
        let mut all: Vec<Point> = recording.samples.iter().map(blank).collect();
        let mut latest = vec![None; recording.threads.len()];
        for (index, point) in all.iter_mut().enumerate().rev() {
            point.next_of_thread = latest[point.sample.thread.index()].replace(index);
        }
        let mut points = Self {
            recording,
            core: recording.run.machine.core(),
            all,
            loops: Vec::new(),
            routines: Vec::new(),
            data: DataNames::new(recording),
        };

        let mut by_function = BTreeMap::new();
        for (index, sample) in recording.samples.iter().enumerate() {
            let Some(leaf) = recording.frames_of(sample.stack).next() else { continue };
            let Some((address, code)) = recording.module(leaf.module).code_at(leaf.address) else { continue };
            by_function.entry(Frame { address, ..*leaf }).or_insert((code, Vec::new())).1.push((index, leaf.address));
        }
        for (start, (code, sampled)) in by_function {
            points.read_function(
                start.module,
                &Function::decode(recording.run.machine.cpu.arch, start.address, code),
                &sampled,
            );
        }
        points
    }

    fn read_function(&mut self, module: ModuleId, function: &Function, sampled: &[(usize, u64)]) {
        let mut by_instruction: BTreeMap<usize, Vec<(usize, Snapshot)>> = BTreeMap::new();
        for &(point, address) in sampled {
            let Some(next) = function.index_of(address) else { continue };
            let sample = self.all[point].sample;
            let snapshot = Snapshot { next, registers: &sample.registers, bias: sample.ip.wrapping_sub(address) };
            by_instruction.entry(next).or_default().push((point, snapshot));
        }

        let mut loops: BTreeMap<usize, Vec<walker::Visit>> = BTreeMap::new();
        for (&next, snapshots) in &by_instruction {
            let cycle = function.cycle_through(next);
            let before = next.checked_sub(1).map(|before| (before, function.instructions[before].kind));
            let pauses = before.is_some_and(|(_, kind)| kind == Kind::Pause).then_some(Spin::Flag);
            let spin = cycle.as_ref().and_then(|cycle| function.spin(cycle)).or(pauses);
            let syscall =
                before.filter(|(_, kind)| *kind == Kind::Syscall).map(|(call, _)| function.syscall_number(call));
            let culprit = match self.recording.run.source {
                Source::File(sampled) if sampled.is_exact => {
                    stall::can_stall(&function.instructions[next]).then_some(next)
                }
                _ => culprit(function, cycle.as_ref(), next, self.core.skid),
            };
            for (index, snapshot) in snapshots {
                let point = &mut self.all[*index];
                (point.position, point.spin, point.syscall) = (Some((self.routines.len(), next)), spin, syscall);
                point.stall = culprit.map(|site| Stall::at(function, cycle.as_ref(), site, snapshot));
            }
            self.forget_unmoving_guesses(&Vec::from_iter(snapshots.iter().map(|(index, _)| *index)));
            if let Some(cycle) = cycle {
                loops.entry(cycle.path[0]).or_default().push(walker::Visit { cycle, snapshots });
            }
        }
        let has_counters = loops.values().flatten().any(|visit| !visit.cycle.counters.is_empty());
        for visits in loops::merge_arms(loops.into_values()) {
            let found = Loop::read(module, function, &visits, self.loops.len(), &mut self.all, &self.core);
            self.loops.push(found);
        }

        let mut points: Vec<usize> = by_instruction.values().flatten().map(|(point, _)| *point).collect();
        points.sort_unstable();
        let mut is_sampled = vec![false; function.instructions.len()];
        by_instruction.keys().for_each(|&index| is_sampled[index] = true);
        let forks = arms::forks(function, self.core.skid, |index| is_sampled[index]);
        let goes_onward = |index: usize| {
            !function.instructions[index].is_call() && function.target_of(index).is_none_or(|target| target > index)
        };
        let instructions = function.instructions.len();
        let own = self.recording.module(module);
        let producer = function.instructions.first().and_then(|first| own.producers.get(&first.address));
        let file = sampled.iter().find_map(|(_, address)| own.source_at(*address).last()?.file.as_deref());
        self.routines.push(Routine {
            points,
            forks,
            instructions,
            is_straight: (0..instructions).all(goes_onward),
            module,
            build: Build::of(producer.map(|it| &**it), file),
            stack_share: function.stack_share(),
            looks_unoptimized: !has_counters && function.reloads_needlessly(),
        });
    }

    /// A guess at an address that comes out the same every time has lost the index, and is only the array's start.
    fn forget_unmoving_guesses(&mut self, at_one_instruction: &[usize]) {
        let stalls = at_one_instruction.iter().filter_map(|&index| self.all[index].stall);
        let guesses = Vec::from_iter(stalls.filter(|stall| stall.address.is_none()).filter_map(|stall| stall.vicinity));
        if Precision::Rough.is_met_by(guesses.len()) && guesses.iter().all(|&guess| guess == guesses[0]) {
            for &index in at_one_instruction {
                self.all[index].stall.iter_mut().for_each(|stall| stall.vicinity = stall.address);
            }
        }
    }

    /// The instruction that a point stalled on.
    pub fn stalled_at(&self, point: &Point) -> Option<Frame> {
        Some(Frame { address: point.stall?.instruction, ..*self.recording.frames_of(point.sample.stack).next()? })
    }

    /// Returns the variable that a point stalled on.
    pub fn variable_of(&self, point: &Point) -> Option<&Named> {
        let place = point.stall?.vicinity.map(|address| (point.sample.image, address));
        self.data.sighted.at(self.stalled_at(point)?, place)
    }

    /// Names the data that most of the points stalled on, or else what lies at an address.
    pub fn data_of(&self, members: &[usize], image: ImageId, address: u64) -> DataName {
        let named = members.iter().filter_map(|&point| self.variable_of(&self.all[point]));
        let usual = commonest(named.clone()).filter(|_| 2 * named.count() > members.len());
        usual.map_or_else(|| self.data.name(image, address), |(named, _)| DataName::Variable(named.clone().into()))
    }

    /// The size of the largest cache that a core has to itself.
    pub fn private_cache(&self) -> u64 {
        const TYPICAL: u64 = 1 << 20;
        self.recording.run.machine.caches.level2.unwrap_or(TYPICAL)
    }
}
