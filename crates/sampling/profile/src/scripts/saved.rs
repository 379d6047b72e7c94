//! The readings of scripts' frames that `record` keeps beside its samples.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use stallscope_evidence::{Context, Frame, ModuleId, SourceFrame};
use stallscope_inspect::python;

use super::{Digests, Native, crowding, digests_of};

/// At this many, every other is dropped. That is after about an hour of one CPU.
const MOST_READINGS: usize = 400_000;
const MOST_FRAMES_IN_STACKS: usize = 4 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedScripts {
    pub(crate) frames: IndexSet<SourceFrame>,
    /// Each has groups of indices into `frames`.
    pub(crate) stacks: IndexSet<Vec<Vec<u32>>>,
    /// By TID, in order of time.
    pub(crate) readings: BTreeMap<u32, Vec<SavedReading>>,
    pub(crate) digests: Digests,
    #[serde(skip)]
    counts: Counts,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Counts {
    seen: u64,
    kept: usize,
    halvings: u32,
    frames_in_stacks: usize,
}

/// These are its time, its context, the address in user code, the index of its stack and its crowding.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedReading(pub u64, pub Context, pub u64, pub Option<u32>, #[serde(skip)] pub i32);

impl SavedScripts {
    pub fn add(&mut self, tid: u32, time_ns: u64, context: Context, ip: u64, stack: Option<&python::Stack>) {
        self.counts.seen += 1;
        if self.counts.seen.trailing_zeros() < self.counts.halvings {
            return;
        }
        let groups =
            stack.map(|stack| super::groups_of(stack, |frame| self.frames.insert_full(frame.clone()).0 as u32));
        let index = groups.map(|mut groups| {
            // When there is no room for more callers, the innermost line is still kept.
            if self.counts.frames_in_stacks > MOST_FRAMES_IN_STACKS && !self.stacks.contains(&groups) {
                groups = vec![groups.concat().into_iter().take(2).collect()];
            }
            let length: usize = groups.iter().map(Vec::len).sum();
            let (index, is_new) = self.stacks.insert_full(groups);
            self.counts.frames_in_stacks += length * usize::from(is_new);
            index as u32
        });
        self.readings.entry(tid).or_default().push(SavedReading(time_ns, context, ip, index, 0));
        self.counts.kept += 1;
        if self.counts.kept > MOST_READINGS {
            let mut keeps = false;
            for readings in self.readings.values_mut() {
                readings.retain(|_| {
                    keeps = !keeps;
                    keeps
                });
            }
            self.readings.retain(|_, readings| !readings.is_empty());
            (self.counts.kept, self.counts.halvings) = (self.counts.kept / 2, self.counts.halvings + 1);
        }
    }

    pub fn finish(self) -> Self {
        Self { digests: digests_of(self.frames.iter()), ..self }
    }

    /// It is for those that were read from a file.
    pub(crate) fn put_in_order(&mut self) {
        for readings in self.readings.values_mut() {
            readings.sort_by_key(|reading| reading.0);
            let leaf = |reading: &SavedReading| [Frame { module: ModuleId::new(0), address: reading.2 }];
            let all = crowding(readings, |one, other| {
                Native { context: one.1, frames: &leaf(one) }
                    .likeness(Native { context: other.1, frames: &leaf(other) })
            });
            readings.iter_mut().zip(all).for_each(|(reading, crowding)| reading.4 = crowding);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.stacks.is_empty()
    }
}
