//! Gives a block the name that its owner has for it, also where a look saw only a callee's.
//!
//! A worker thread's stack lacks the callers that the main thread's has.

use foldhash::HashMap;
use stallscope_evidence::{Holder, Sighting};

use crate::choice::Choice;

const MOST_KNOWN: usize = 1 << 14;

/// A process's holder leads to None if callers have several names for it, as for arrays that get one block by turns.
#[derive(Default)]
pub(crate) struct OuterNames(HashMap<(u32, Holder), Option<String>>);

impl OuterNames {
    pub fn learn(&mut self, pid: u32, Choice { whole, aliases, .. }: &Choice) -> Option<()> {
        let outer = whole.holder().filter(|it| it.bytes.is_some() && self.0.len() < MOST_KNOWN)?;
        let inner = aliases.iter().filter(|it| it.bytes == whole.bytes && it.path.distance < whole.path.distance);
        for holder in inner.filter_map(|it| it.holder()).filter(|it| *it != outer) {
            let known = self.0.entry((pid, holder)).or_insert_with(|| Some(outer.name.clone()));
            known.take_if(|known| *known != outer.name);
        }
        Some(())
    }

    pub fn complete(&self, pid: u32, sighting: Sighting) -> Sighting {
        let seen = sighting.whole.as_ref().unwrap_or(&sighting.nearest);
        match self.0.get(&(pid, seen.clone())).cloned().flatten() {
            Some(name) => Sighting { whole: Some(Holder { name, ..seen.clone() }), ..sighting },
            None => sighting,
        }
    }
}
