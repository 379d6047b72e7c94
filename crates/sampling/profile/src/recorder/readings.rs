//! Keeps the readings of scripts' frames, and gives each sample of their threads its own at the end.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use stallscope_evidence::{Context, Frame, ImageId, Sample, ThreadId};
use stallscope_inspect::python;

use super::stacks::Stacks;
use crate::Library;
use crate::scripts::{self, Native, Part};

type Groups = Rc<Vec<Vec<Frame>>>;

#[derive(Default)]
pub(super) struct Readings {
    by_thread: HashMap<(ThreadId, ImageId), Vec<Reading>>,
    distinct: HashSet<Groups>,
    latest: Option<(ThreadId, ImageId)>,
}

struct Reading {
    time_ns: u64,
    context: Context,
    innermost: Box<[Frame]>,
    crowding: i32,
    /// An interpreter that is starting or ending runs no script.
    script: Option<Groups>,
}

impl Reading {
    fn native(&self) -> Native<'_> {
        Native { context: self.context, frames: &self.innermost }
    }
}

impl Readings {
    pub fn add(
        &mut self,
        of: (ThreadId, ImageId),
        time_ns: u64,
        native: Native,
        script: Option<&python::Stack>,
        library: &mut Library,
    ) {
        // A thread that has let go of the interpreter may run a library's code while another collects.
        let is_in_library = native.frames.first().is_some_and(|&leaf| library.part_of(leaf) == Part::Outside);
        let script = script.map(|script| {
            let script = &python::Stack {
                is_collecting: script.is_collecting && !(is_in_library && self.has_company(of)),
                ..script.clone()
            };
            let groups = Rc::new(scripts::groups_of(script, |source| library.script_frame(source)));
            self.distinct.get(&groups).cloned().unwrap_or_else(|| {
                self.distinct.insert(Rc::clone(&groups));
                groups
            })
        });
        self.latest = Some(of);
        let innermost = scripts::innermost(native.frames, library).into();
        self.by_thread.entry(of).or_default().push(Reading {
            time_ns,
            context: native.context,
            innermost,
            crowding: 0,
            script,
        });
    }

    fn has_company(&self, (thread, image): (ThreadId, ImageId)) -> bool {
        self.latest.is_some_and(|latest| latest.0 != thread && latest.1 == image)
    }

    pub fn retain(&mut self, keeps: impl Fn(u64, ThreadId) -> bool) {
        self.by_thread.retain(|(thread, _), readings| {
            readings.retain(|reading| keeps(reading.time_ns, *thread));
            !readings.is_empty()
        });
        self.distinct.retain(|groups| Rc::strong_count(groups) > 1);
    }

    pub fn give_to(mut self, samples: &mut [Sample], stacks: &mut Stacks, library: &Library) {
        for readings in self.by_thread.values_mut() {
            readings.sort_by_key(|reading| reading.time_ns);
            let all = scripts::crowding(readings, |one, other| one.native().likeness(other.native()));
            readings.iter_mut().zip(all).for_each(|(reading, crowding)| reading.crowding = crowding);
        }
        for sample in samples {
            let Some(readings) = self.by_thread.get(&(sample.thread, sample.image)) else { continue };
            let frames = stacks.frames_of(sample.stack);
            let own = Native { context: sample.context, frames: scripts::innermost(&frames, library) };
            let likeness = |it: &Reading| match it.time_ns == sample.time_ns {
                true => Some(i32::MAX),
                false => own.likeness(it.native()),
            };
            let reading = scripts::most_alike(readings, sample.time_ns, |it| (it.time_ns, it.crowding), likeness);
            if let Some(groups) = reading.and_then(|it| it.script.as_ref()).filter(|_| !frames.is_empty()) {
                sample.stack = stacks.intern(scripts::merge(&frames, groups, |frame| library.part_of(frame)));
            }
        }
    }
}
