//! Keeps the facts of who waits for whom, in bounded memory.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use stallscope_evidence::{Awaited, BlockedCall, FutexWake, ImageId, Lifetime, Switch, ThreadId, Ties, WaitId};

use super::thinning::Thinning;

const MOST_SWITCHES: usize = 16_000;
const MOST_WAKES: usize = 16_000;

#[derive(Default)]
pub struct TieKeeper {
    pub(super) lifetimes: BTreeMap<ThreadId, Lifetime>,
    calls: BTreeMap<WaitId, Rc<BlockedCall>>,
    ids: HashMap<Rc<BlockedCall>, WaitId>,
    issued: usize,
    switches: Vec<Switch>,
    thinning: Thinning,
    futex_wakes: BTreeSet<FutexWake>,
}

impl TieKeeper {
    pub fn lifetime_mut(&mut self, thread: ThreadId) -> Option<&mut Lifetime> {
        self.lifetimes.get_mut(&thread)
    }

    /// The call is kept for as long as the timeline names it.
    pub fn intern(&mut self, call: BlockedCall) -> WaitId {
        *self.ids.entry(call.into()).or_insert_with_key(|call| {
            self.issued += 1;
            self.calls.insert(WaitId::new(self.issued), Rc::clone(call));
            WaitId::new(self.issued)
        })
    }

    /// Switches must come in order of time. A stretch is kept for all threads or for none, since it shows who follows whom.
    pub fn switch(&mut self, switch: Switch) {
        let keeps = |thinning: &Thinning, switch: &Switch| thinning.keeps(switch.time_ns, ThreadId::new(0));
        if !keeps(&self.thinning, &switch) {
            return;
        }
        self.switches.push(switch);
        if self.switches.len() > MOST_SWITCHES && self.thinning.halve() {
            self.switches.retain(|switch| keeps(&self.thinning, switch));
            // One stretch alone may have too many.
            self.switches.truncate(MOST_SWITCHES * 3 / 4);
        }
    }

    pub fn futex_wake(&mut self, wake: FutexWake) {
        self.futex_wakes.extend((self.futex_wakes.len() < MOST_WAKES).then_some(wake));
    }

    pub(super) fn call(&self, id: WaitId) -> Option<&BlockedCall> {
        self.calls.get(&id).map(Rc::as_ref)
    }

    pub(super) fn len(&self) -> usize {
        self.calls.len()
    }

    pub(super) fn retain(&mut self, calls: &HashSet<WaitId>, threads: &HashSet<ThreadId>) {
        self.calls.retain(|id, _| calls.contains(id));
        self.ids.retain(|_, id| calls.contains(id));
        self.lifetimes.retain(|id, _| threads.contains(id));
        self.switches.retain(|switch| threads.contains(&switch.thread));
        self.futex_wakes.retain(|wake| threads.contains(&wake.thread));
    }

    pub(super) fn images(&self) -> impl Iterator<Item = ImageId> {
        self.calls.values().filter_map(|call| call.futex()?.image)
    }

    /// Returns the ties with dense identifiers, and the old identifiers of the calls. Threads that were dropped go unnamed.
    pub(super) fn finish(mut self, new_image: impl Fn(ImageId) -> ImageId) -> (Ties, Vec<WaitId>) {
        let kept = Vec::from_iter(self.lifetimes.keys().copied());
        let new = |thread: ThreadId| kept.binary_search(&thread).ok().map(ThreadId::new);
        let lifetimes = self.lifetimes.into_values().map(|lifetime| Lifetime {
            leader: lifetime.leader.and_then(new),
            starter: lifetime.starter.and_then(new),
            ..lifetime
        });
        self.ids.clear();
        let (old, calls): (Vec<_>, Vec<_>) = self.calls.into_iter().unzip();
        let mut calls = Vec::from_iter(calls.into_iter().map(Rc::unwrap_or_clone));
        for object in calls.iter_mut().flat_map(|call| &mut call.objects) {
            match object {
                Awaited::Futex(it) => (it.owner, it.image) = (it.owner.and_then(new), it.image.map(&new_image)),
                Awaited::Pipe(ends) | Awaited::Socket { ends, .. } => {
                    ends.peers = ends.peers.iter().copied().filter_map(new).collect()
                }
                _ => {}
            }
        }
        self.switches.sort_by_key(|switch| switch.time_ns);
        let switches = self.switches.iter().filter_map(|it| Some(Switch { thread: new(it.thread)?, ..*it })).collect();
        let futex_wakes =
            self.futex_wakes.iter().filter_map(|it| Some(FutexWake { thread: new(it.thread)?, ..*it })).collect();
        (Ties { lifetimes: lifetimes.collect(), calls, switches, futex_wakes, parked: Vec::new() }, old)
    }
}
