//! A sample's call stack, from frame pointers, a copy of the stack, or branch records.

use stallscope_evidence::{Context, Filter};
use stallscope_perf_data::{Attr, Mode, Sample, Words, context};

use super::SampleFile;
use super::history::{KERNEL, NOWHERE, SCRIPTS, SpaceId};
use crate::library::Library;
use crate::registers;
use crate::scripts::{self, Native, Part, SavedReading};
use crate::unwind::{UnwindStart, Unwinder, Walk};

/// Of frames found by unwinding. A corrupt stack can loop.
const DEEPEST: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Step {
    /// For a return address, the byte before it, which is in the call.
    pub address: u64,
    pub space: SpaceId,
    pub is_return: bool,
}

pub(super) struct Chains<'a> {
    file: &'a SampleFile,
    /// Innermost first.
    steps: Vec<Step>,
    unwinder: Option<Unwinder>,
    shows_scripts: bool,
}

impl<'a> Chains<'a> {
    pub fn new(file: &'a SampleFile, filter: &Filter) -> Self {
        Self {
            file,
            steps: Vec::new(),
            unwinder: None,
            shows_scripts: !filter.native && !file.circumstances.scripts.is_empty(),
        }
    }

    /// Innermost first, and never empty. `user` is the address space of the sample's process.
    #[inline]
    pub fn of(&mut self, sample: &Sample, attr: &Attr, user: SpaceId) -> &[Step] {
        self.find_native(sample, attr, user);
        if self.shows_scripts && self.add_script(sample, user).is_some() {
            // What the interpreter does for a line is that line's own time.
            let SampleFile { history, library, .. } = self.file;
            self.steps.retain(|it| {
                it.space != user || library.part_of(history.locate(user, it.address, library)) == Part::Outside
            });
        }
        &self.steps
    }

    fn add_script(&mut self, sample: &Sample, user: SpaceId) -> Option<()> {
        let SampleFile { history, library, circumstances, .. } = self.file;
        let (readings, locate) =
            (circumstances.scripts.readings.get(&sample.tid)?, |address| history.locate(user, address, library));
        let leaf = self.steps.iter().find(|step| step.space == user).map(|step| locate(step.address));
        let own = Native {
            context: if sample.mode == Mode::User { Context::User } else { Context::Kernel },
            frames: leaf.as_slice(),
        };
        let likeness = |&SavedReading(_, context, ip, ..): &SavedReading| {
            // After an exec, the addresses of earlier readings lead nowhere.
            own.likeness(Native { context, frames: &[Some(locate(ip)).filter(|it| it.module != Library::UNKNOWN)?] })
        };
        let index = scripts::most_alike(readings, sample.time_ns, |it| (it.0, it.4), likeness)?.3?;
        let step = |&frame: &u32| {
            Some(Step { address: *self.file.script_addresses.get(frame as usize)?, space: SCRIPTS, is_return: false })
        };
        let groups = circumstances.scripts.stacks.get_index(index as usize)?;
        let groups = Vec::from_iter(groups.iter().map(|group| Vec::from_iter(group.iter().filter_map(step))));
        groups.iter().flatten().next()?;
        // A chain of frame pointers goes astray in an interpreter that was built without them.
        let astray =
            self.steps.iter().skip(1).position(|it| it.space == user && locate(it.address).module == Library::UNKNOWN);
        self.steps.truncate(astray.map_or(usize::MAX, |depth| depth + 1));
        let part_of =
            |step: Step| if step.space == user { library.part_of(locate(step.address)) } else { Part::Outside };
        self.steps = scripts::merge(&self.steps, &groups, part_of);
        Some(())
    }

    #[inline]
    fn find_native(&mut self, sample: &Sample, attr: &Attr, user: SpaceId) {
        let mut space = match sample.mode {
            Mode::User => user,
            Mode::Kernel => KERNEL,
            Mode::Other => NOWHERE,
        };
        self.steps.clear();
        self.steps.push(Step { address: sample.ip, space, is_return: false });
        // The chain begins with where the interrupt landed, which a precise sample's own address improves on.
        let (mut is_return, mut is_first) = (false, true);
        let (mut own, mut deferred) = (sample.chain.iter(), [].iter());
        while let Some(mut entry) = deferred.next().copied().or_else(|| own.next()) {
            if entry == context::USER_DEFERRED {
                deferred =
                    own.next().map_or(&[][..], |cookie| self.file.survey.deferred.get(sample.tid, cookie)).iter();
                (entry, own) = (context::USER, Words::default().iter());
            }
            if entry >= context::LOWEST {
                is_return = false;
                space = match entry {
                    context::USER => user,
                    context::KERNEL => KERNEL,
                    _ => NOWHERE,
                };
                continue;
            }
            let is_skid = std::mem::take(&mut is_first) && (space == self.steps[0].space || entry == sample.ip);
            if space == KERNEL && sample.mode == Mode::User {
                is_first = true;
            } else if !is_skid && entry != 0 {
                self.steps.push(Step { address: entry - u64::from(is_return), space, is_return });
            }
            is_return = true;
        }
        if attr.has_branch_call_stack() {
            self.follow_branches(sample, user);
        } else if !sample.stack.is_empty() {
            self.unwind(sample, user);
        }
    }

    /// Keeps the kernel's frames and the first of the user's. False if there is none of those.
    fn cut_after_first_user_frame(&mut self, user: SpaceId) -> bool {
        let first = self.steps.iter().position(|step| step.space == user);
        self.steps.truncate(first.map_or(usize::MAX, |first| first + 1));
        first.is_some()
    }

    fn follow_branches(&mut self, sample: &Sample, user: SpaceId) {
        let Some(latest) = sample.branches().next() else { return };
        let step = |address| Step { address, space: user, is_return: false };
        if !self.cut_after_first_user_frame(user) {
            self.steps.push(step(latest.to));
        }
        self.steps.extend(sample.branches().map(|call| step(call.from)));
    }

    fn unwind(&mut self, sample: &Sample, user: SpaceId) -> Option<()> {
        let SampleFile { history, library, .. } = self.file;
        let arch = self.file.arch()?;
        let mut walk = Walk::new(UnwindStart::of_registers(arch, sample.user_registers?)?, sample.stack);
        if !self.cut_after_first_user_frame(user) {
            self.steps.push(Step { address: walk.address?, space: user, is_return: false });
        }
        let unwinder = self.unwinder.get_or_insert_with(|| Unwinder::new(arch));
        for depth in 0..DEEPEST {
            let address = walk.address?;
            let frame = Some(history.locate(user, address, library)).filter(|it| it.module != Library::UNKNOWN)?;
            self.steps.extend((depth > 0).then_some(Step { address, space: user, is_return: true }));
            walk.leave(frame, unwinder, library);
        }
        Some(())
    }

    /// The user's part of the stack alone, and the registers there if they were sampled.
    pub fn of_user(&mut self, sample: &Sample, attr: &Attr, user: SpaceId) -> (&[Step], Option<Box<[u64]>>) {
        self.find_native(sample, attr, user);
        self.steps.retain(|step| step.space == user);
        let sampled = sample.user_registers.or(sample.interrupt_registers.filter(|_| sample.mode == Mode::User));
        let general = self.file.arch().zip(sampled).and_then(|(arch, sampled)| registers::general(arch, sampled));
        if let Some((address, _)) = general.as_ref().filter(|_| self.steps.is_empty()) {
            self.steps.push(Step { address: *address, space: user, is_return: false });
        }
        if self.shows_scripts && !self.steps.is_empty() {
            self.add_script(sample, user);
        }
        // A precise sample's registers are from a later instruction than its address.
        let fitting = general.filter(|(ip, _)| self.steps.first().is_some_and(|step| step.address == *ip));
        (&self.steps, fitting.map(|(_, values)| values))
    }
}
