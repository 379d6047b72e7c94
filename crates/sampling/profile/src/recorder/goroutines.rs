//! Looks at where goroutines are parked. No thread shows that, and Go keeps no list that survives stripping. So those are
//! followed that samples found running, with their neighbours in memory.

use std::collections::HashMap;

use indexmap::IndexMap;
use stallscope_evidence::{Frame, Parked};
use stallscope_inspect::Remote;
use stallscope_inspect::go::{self, Resumption};

use super::stacks::Stacks;
use crate::unwind::UnwindStart;

const MOST_IN_A_PROCESS: usize = 64;
const FEW: usize = 4;
const LOOKS_BETWEEN_SEARCHES: u64 = 16;
const MOST_PARKED: usize = 16_000;

#[derive(Default)]
pub(super) struct Goroutines {
    /// By PID and address, the latest to be sampled comes last. Each has what the last look found.
    followed: HashMap<u32, IndexMap<u64, Option<Seen>>>,
    pub parked: Vec<Parked>,
    looks: u64,
    halvings: u32,
}

#[derive(Clone)]
struct Seen {
    at: Resumption,
    stack: Vec<u8>,
    /// One that was only preempted has none.
    frames: Option<Vec<Frame>>,
}

impl Goroutines {
    pub fn follow(&mut self, pid: u32, goroutine: u64) {
        let followed = self.followed.entry(pid).or_default();
        followed.shift_remove(&goroutine);
        followed.insert(goroutine, None);
        if followed.len() > MOST_IN_A_PROCESS {
            followed.shift_remove_index(0);
        }
    }

    pub fn forget(&mut self, pid: u32) {
        self.followed.remove(&pid);
    }

    /// `unwind` returns the frames of a goroutine if it is parked.
    pub fn look(
        &mut self,
        time_ns: u64,
        stacks: &mut Stacks,
        mut unwind: impl FnMut(u32, UnwindStart, &[u8]) -> Option<Vec<Frame>>,
    ) {
        self.looks += 1;
        for (&pid, followed) in self.followed.iter_mut().filter(|_| self.looks.trailing_zeros() >= self.halvings) {
            let (memory, mut counts) = (Remote(pid), IndexMap::new());
            if self.looks.is_multiple_of(LOOKS_BETWEEN_SEARCHES) || followed.len() < FEW {
                let sampled = Vec::from_iter(followed.keys().rev().take(FEW).copied());
                for neighbour in sampled.into_iter().flat_map(|goroutine| go::neighbours(&memory, goroutine)) {
                    if followed.len() < MOST_IN_A_PROCESS && !followed.contains_key(&neighbour) {
                        followed.shift_insert(0, neighbour, None);
                    }
                }
            }
            followed.retain(|&goroutine, seen| {
                let Some(at) = go::resumption(&memory, goroutine) else { return false };
                *seen = at.and_then(|at| {
                    // Two like calls in one function differ only in a return address.
                    let stack = go::stack(&memory, goroutine, at)?;
                    seen.take().filter(|seen| seen.at == at && seen.stack == stack).or_else(|| {
                        let frames = unwind(pid, UnwindStart::of_blocked(at.ip, at.stack_pointer), &stack);
                        Some(Seen { at, stack, frames })
                    })
                });
                if let Some(frames) = seen.as_ref().and_then(|seen| seen.frames.clone()) {
                    *counts.entry(stacks.intern(frames)).or_default() += 1;
                }
                true
            });
            // A look that finds none counts too.
            counts.extend((counts.is_empty() && !followed.is_empty()).then(|| (stacks.intern(Vec::new()), 0)));
            self.parked.extend(counts.into_iter().map(|(stack, tasks)| Parked { time_ns, pid, stack, tasks }));
        }
        if self.parked.len() > MOST_PARKED {
            let looks = self.parked.chunk_by(|a, b| a.time_ns == b.time_ns);
            (self.parked, self.halvings) = (looks.step_by(2).flatten().copied().collect(), self.halvings + 1);
        }
    }
}
