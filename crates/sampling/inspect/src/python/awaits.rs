//! What the main task of asyncio awaits while its event loop has nothing to do. No thread has those frames then.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;

use super::layout::{Layout, Top};
use crate::Peek;

const TAG_BITS: u64 = 3;
const MOST_AWAITS: usize = 64;
const MOST_TYPES: usize = 4096;
/// A task has its coroutine among this many words, and the iterator of a future has that future among the first few.
const TASK_WORDS: u64 = 24;
const ITERATOR_WORDS: u64 = 5;

/// Whether a frame of this function has the main coroutine or its task among its first two locals.
pub(super) fn starts_main_task(function: &str, file: &str) -> bool {
    file.ends_with("/asyncio/runners.py") && function == "run"
        || file.ends_with("/asyncio/base_events.py") && function.ends_with("run_until_complete")
}

/// These are the names of types, by their addresses.
pub(super) type Types = RefCell<HashMap<u64, Option<Arc<str>>>>;

pub(super) struct Awaits<'a, M> {
    pub memory: &'a M,
    pub layout: &'a Layout,
    pub types: &'a Types,
}

impl<M: Peek> Awaits<'_, M> {
    /// Returns the frames of the main coroutine and of those that it awaits, the outermost first.
    pub fn frames_under(&self, starter: u64) -> Vec<u64> {
        let mut locals = (0..2).filter_map(|index| self.object(starter, self.layout.frame_locals + 8 * index));
        let main = locals.find_map(|local| self.frame_of(local));
        std::iter::successors(main, |&frame| self.frame_of(self.awaited_by(frame)?)).take(MOST_AWAITS).collect()
    }

    /// What a coroutine awaits is the last value on its stack.
    fn awaited_by(&self, frame: u64) -> Option<u64> {
        let count = |offset: u64| Some(8 * u64::try_from(self.memory.int(frame, offset)?).ok()?);
        let end = match self.layout.frame_top {
            Top::Address(offset) => self.memory.word(frame, offset)?,
            Top::Depth(start, depth) => self.memory.word(frame, start)?.wrapping_add(count(depth)?),
            Top::Index(offset) => frame.wrapping_add(self.layout.frame_locals + count(offset)?),
        };
        self.object(end.wrapping_sub(8), 0)
    }

    fn frame_of(&self, object: u64) -> Option<u64> {
        let holding = |owner: u64, words: u64, wanted: &str| {
            (2..words)
                .filter_map(|index| self.object(owner, 8 * index))
                .find(|&it| self.type_of(it).as_deref() == Some(wanted))
        };
        let of_task = |task: u64| holding(task, TASK_WORDS, "coroutine");
        let coroutine = match self.type_of(object)?.as_ref() {
            "coroutine" => object,
            "_asyncio.Task" => of_task(object)?,
            "_asyncio.FutureIter" => of_task(holding(object, ITERATOR_WORDS, "_asyncio.Task")?)?,
            _ => return None,
        };
        match self.layout.minor {
            ..=10 => self.object(coroutine, self.layout.coroutine_frame),
            _ => Some(coroutine.wrapping_add(self.layout.coroutine_frame)),
        }
    }

    fn object(&self, base: u64, offset: u64) -> Option<u64> {
        self.memory.word(base, offset).map(|word| word & !TAG_BITS).filter(|&address| address != 0)
    }

    fn type_of(&self, object: u64) -> Option<Arc<str>> {
        let (address, mut types) = (self.memory.word(object, self.layout.object_type)?, self.types.borrow_mut());
        if types.len() >= MOST_TYPES {
            types.clear();
        }
        let read = || Some(self.memory.c_text(self.memory.word(address, self.layout.type_name)?)?.into());
        types.entry(address).or_insert_with(read).clone()
    }
}
