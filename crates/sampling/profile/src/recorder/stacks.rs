//! Stores each distinct frame and call stack once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use indexmap::IndexSet;
use stallscope_evidence::{Frame, FrameId, StackId};

#[derive(Default)]
pub(crate) struct Stacks {
    frames: IndexSet<Frame>,
    by_id: BTreeMap<StackId, Rc<[FrameId]>>,
    by_frames: HashMap<Rc<[FrameId]>, StackId>,
    issued: usize,
}

impl Stacks {
    pub fn intern(&mut self, frames: Vec<Frame>) -> StackId {
        let stack = frames.into_iter().map(|frame| FrameId::new(self.frames.insert_full(frame).0)).collect();
        *self.by_frames.entry(stack).or_insert_with_key(|stack| {
            self.issued += 1;
            self.by_id.insert(StackId::new(self.issued), Rc::clone(stack));
            StackId::new(self.issued)
        })
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn frames_of(&self, stack: StackId) -> Vec<Frame> {
        self.by_id.get(&stack).into_iter().flat_map(|ids| ids.iter().map(|id| self.frames[id.index()])).collect()
    }

    pub fn retain(&mut self, used: &HashSet<StackId>) {
        self.by_id.retain(|id, _| used.contains(id));
        self.by_frames.retain(|_, id| used.contains(id));
    }

    /// The stacks, and only the frames that they use.
    pub fn into_tables(self) -> (Vec<Frame>, BTreeMap<StackId, Box<[FrameId]>>) {
        let mut used = IndexSet::new();
        let mut renumber = |old: &FrameId| FrameId::new(used.insert_full(self.frames[old.index()]).0);
        let stacks = self.by_id.iter().map(|(id, stack)| (*id, stack.iter().map(&mut renumber).collect())).collect();
        (used.into_iter().collect(), stacks)
    }
}
