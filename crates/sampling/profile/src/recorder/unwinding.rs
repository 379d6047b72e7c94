//! Turns copies of stacks into frames, with those of scripts and virtual machines among them.

use stallscope_evidence::{Frame, ImageId, StackId};
use stallscope_inspect::python;

use super::machines::Process;
use super::{RawSample, Recorder};
use crate::scripts::{self, Native};
use crate::unwind::{self, Found, StackCopy, UnwindStart, Walk};

impl Recorder {
    /// Returns the stack of a blocked thread, for the next tick.
    pub fn blocked_stack(
        &mut self,
        pid: u32,
        start: UnwindStart,
        stack: StackCopy,
        script: Option<&python::Stack>,
    ) -> StackId {
        let (_, mut frames) = self.unwind_in(pid, start, stack);
        if let Some(script) = script.filter(|_| !frames.is_empty()) {
            let groups = scripts::groups_of(script, |source| self.library.script_frame(source));
            frames = scripts::merge(&frames, &groups, |frame| self.library.part_of(frame));
        }
        self.stacks.intern(frames)
    }

    /// As `blocked_stack`, for sums that come later.
    pub fn held_stack(&mut self, pid: u32, start: UnwindStart, stack: StackCopy) -> StackId {
        let stack = self.blocked_stack(pid, start, stack, None);
        self.held_stacks.insert(stack);
        stack
    }

    /// The instruction pointer and then each return address, as mapped. It keeps nothing of them.
    pub fn return_addresses(&mut self, pid: u32, start: UnwindStart, stack: StackCopy) -> Vec<u64> {
        let image = self.image_of(pid).0;
        let found = unwind::unwind(
            &self.library,
            &mut self.unwinder,
            &self.images[&image].mappings,
            Walk::new(start, stack),
            |_| None,
        );
        [start.ip].into_iter().chain(found.iter().skip(1).map(|caller| caller.address.wrapping_add(1))).collect()
    }

    /// Takes the frames that a thread of an interpreter had at the instant of `at`, which need not be among the samples.
    pub fn script_reading(&mut self, at: &RawSample, script: Option<&python::Stack>) {
        if self.thinning.keeps(at.time_ns, at.thread) {
            let (image, frames) =
                self.unwind_in(at.pid, UnwindStart::of_sample(self.arch, at.ip, &at.registers), at.stack);
            let native = Native { context: at.context, frames: &frames };
            self.readings.add((at.thread, image), at.time_ns, native, script, &mut self.library);
        }
    }

    pub fn is_virtual_machine(&self, pid: u32) -> bool {
        self.machines.has(pid)
    }

    pub fn awaited_monitor(&mut self, pid: u32, tid: u32) -> Option<String> {
        self.machines.awaited_monitor(pid, tid)
    }

    pub(super) fn unwind_in(&mut self, pid: u32, start: UnwindStart, stack: StackCopy) -> (ImageId, Vec<Frame>) {
        let image = self.image_of(pid).0;
        let process = Process { pid, mappings: &self.images[&image].mappings, now_ns: self.latest_ns };
        let ask_runtime = |walk: &Walk| self.machines.unwind(process, &self.library, walk);
        let found =
            unwind::unwind(&self.library, &mut self.unwinder, process.mappings, Walk::new(start, stack), ask_runtime);
        let mut frames = Vec::with_capacity(found.len());
        for (depth, Found { frame, methods, .. }) in found.into_iter().enumerate() {
            // The innermost frame is where the machine code is read.
            frames.extend((depth == 0 || methods.is_none()).then_some(frame));
            frames.extend(methods.iter().flat_map(|all| all.iter()).map(|method| self.library.script_frame(method)));
        }
        (image, frames)
    }

    pub(super) fn look_at_goroutines(&mut self, time_ns: u64) {
        self.goroutines.look(time_ns, &mut self.stacks, |pid, start, stack| {
            let mappings = &self.images.get(self.current_images.get(&pid)?)?.mappings;
            let leaf = unwind::locate(mappings, start.ip)?;
            (self.library.go_table(leaf.module)?.name_at(leaf.address)? == "runtime.gopark").then_some(())?;
            let found = unwind::unwind(&self.library, &mut self.unwinder, mappings, Walk::new(start, stack), |_| None);
            Some(found.into_iter().map(|found| found.frame).collect())
        });
    }
}
