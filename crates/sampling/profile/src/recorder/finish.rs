//! Closes a recording: renumbers its tables densely and names its code.

use std::collections::BTreeMap;

use stallscope_evidence::{ImageId, OffCpu, Parked, Recording, Run, StackId, State, ThreadId, WaitId};

use super::Recorder;
use crate::scripts;

impl Recorder {
    /// `off_cpu` gets its rows here.
    pub fn finish(mut self, mut run: Run, mut off_cpu: Option<OffCpu>) -> Recording {
        std::mem::take(&mut self.readings).give_to(&mut self.samples, &mut self.stacks, &self.library);
        self.library.set_script_digests(|module| scripts::digests_of(module.source.values().flatten()));
        run.limits.heap_limit_bytes = self.machines.heap_limit_bytes;
        run.notes.extend(std::mem::take(&mut self.machines).note());
        self.held_stacks.clear();
        self.current_images.clear();
        self.drop_unused();
        for (image, sighting) in self.sightings.finish() {
            self.images.get_mut(&image).into_iter().for_each(|image| image.sightings.push(sighting.clone()));
        }
        let (frames, stacks) = self.stacks.into_tables();
        let (stacks, new_stack) = renumber(stacks, StackId::new);
        let (threads, new_thread) = renumber(self.threads, ThreadId::new);
        let (images, new_image) = renumber(self.images, ImageId::new);

        let mut samples = self.samples;
        samples.sort_by_key(|sample| sample.time_ns);
        for sample in &mut samples {
            (sample.stack, sample.thread, sample.image) =
                (new_stack(sample.stack), new_thread(sample.thread), new_image(sample.image));
        }
        let mut hardware = self.hardware.finish(self.samples_all_loads);
        for access in &mut hardware.accesses {
            (access.thread, access.image) = (new_thread(access.thread), new_image(access.image));
        }
        let (mut ties, calls) = self.ties.finish(&new_image);
        ties.parked = self.goroutines.parked.iter().map(|it| Parked { stack: new_stack(it.stack), ..*it }).collect();
        let mut ticks = self.timeline.into_ticks();
        for slice in ticks.iter_mut().flat_map(|tick| &mut tick.slices) {
            slice.thread = new_thread(slice.thread);
            let stack = slice.state.stack().map(&new_stack);
            slice.state = match slice.state {
                State::InCall(call, _) => State::InCall(WaitId::new(calls.partition_point(|it| *it < call)), stack),
                State::Blocked(wait, _) => State::Blocked(wait, stack),
                other => other,
            };
        }

        let (regions, mut rows) = (self.labels.finish(&mut samples), self.off_cpu.into_rows());
        rows.iter_mut().for_each(|row| row.stack = row.stack.map(&new_stack));
        if let Some(off_cpu) = &mut off_cpu {
            off_cpu.rows = rows;
        }

        let mut recording = Recording {
            run,
            modules: self.library.modules(),
            images,
            threads,
            frames,
            stacks,
            samples,
            ticks,
            hardware,
            regions,
            off_cpu,
            ties,
        };
        self.library.describe(&mut recording, Some(self.arch));
        recording
    }
}

/// The values in order, and the function from an old identifier to its place among them.
fn renumber<Id: Ord + Copy, T>(table: BTreeMap<Id, T>, new: fn(usize) -> Id) -> (Vec<T>, impl Fn(Id) -> Id) {
    let (old, values): (Vec<Id>, Vec<T>) = table.into_iter().unzip();
    (values, move |id| new(old.partition_point(|earlier| *earlier < id)))
}
