//! Says which lock is contended, and what its holder does while others wait.

use std::collections::BTreeSet;

use stallscope_evidence::{Futex, Recording, Slice, ThreadId, Tick, Wait};

use super::grounds::Grounds;
use crate::charge::Site;
use crate::elapsed::class_of_wait;
use crate::order::grouped;
use crate::significance::Precision;
use crate::sorting::commonest;
use crate::{DataName, Fact, Holding, places};

/// A sample within this time of a look shows what a running thread was doing.
const NEARBY_NS: u64 = 2_400_000;

pub(super) fn facts(grounds: Grounds) -> Option<Fact> {
    let Grounds { recording, roles, .. } = grounds;
    let slices = recording.ticks.iter().flat_map(|tick| tick.slices.iter().map(move |slice| (tick, slice)));
    let waiting = slices.filter(|(_, slice)| slice.state.call().is_some() && roles.wait_of(slice) == Some(Wait::Lock));
    // A virtual machine parks each thread on a futex of its own.
    let is_managed = |slice: &Slice| {
        slice
            .state
            .stack()
            .is_some_and(|it| recording.frames_of(it).any(|frame| recording.module(frame.module).is_script()))
    };
    let address_of = |slice| futex_of(recording, slice).filter(|_| !is_managed(slice)).map(|it| it.address);
    let by_lock = grouped(waiting.map(|(tick, slice)| (address_of(slice), (tick, slice))));
    let (address, looks) = by_lock.into_iter().max_by_key(|(_, looks)| looks.len())?;
    let image = futex_of(recording, looks[0].1).and_then(|futex| futex.image);
    let name = image.zip(address).map(|(image, address)| grounds.points.data.name(image, address));
    let variable = if let Some(DataName::Global(name)) = name { Some(name) } else { None };
    let holding = holding(grounds, &looks);
    let monitors =
        looks.iter().filter_map(|(_, slice)| recording.ties.calls[slice.state.call()?.index()].monitor.clone());
    let monitor = commonest(monitors).filter(|(_, count)| 2 * count > looks.len()).map(|(class, _)| class);
    (variable.is_some() || monitor.is_some() || holding.is_some()).then_some(Fact::Lock { variable, monitor, holding })
}

fn futex_of<'a>(recording: &'a Recording, slice: &Slice) -> Option<&'a Futex> {
    recording.ties.calls[slice.state.call()?.index()].futex()
}

/// The holder is the owner that the lock names, or else the one contender that is not waiting for it.
fn holding(Grounds { recording, stalls, roles, policy, .. }: Grounds, looks: &[(&Tick, &Slice)]) -> Option<Holding> {
    let contenders = BTreeSet::<ThreadId>::from_iter(looks.iter().map(|(_, slice)| slice.thread));
    let doings = looks.chunk_by(|a, b| a.0.end_ns == b.0.end_ns).filter_map(|waiters| {
        let tick = waiters[0].0;
        // A waiter that has slept for long may name an owner from then.
        let freshest = waiters.iter().max_by_key(|(_, slice)| slice.running_us > 0)?;
        let owner = futex_of(recording, freshest.1).and_then(|futex| futex.owner);
        let free = || tick.slices.iter().filter(|slice| roles.wait_of(slice) != Some(Wait::Lock));
        let mut rivals = free().filter(|slice| contenders.contains(&slice.thread));
        let holder =
            free().find(|slice| Some(slice.thread) == owner).or(rivals.next().filter(|_| rivals.next().is_none()))?;
        if let Some(wait) = roles.wait_of(holder) {
            let class = class_of_wait(wait, &recording.run.limits);
            return Some((Some(class), Site { stack: holder.state.stack()?, just_before: false }));
        }
        let first = recording.samples.partition_point(|sample| sample.time_ns + NEARBY_NS < tick.end_ns);
        let near = recording.samples[first..].iter().take_while(|sample| sample.time_ns < tick.end_ns + NEARBY_NS);
        let mut own = near.zip(&stalls.samples[first..]).filter(|(sample, _)| sample.thread == holder.thread);
        Some((None, own.find(|(_, judged)| !judged.charge.is_busy_waiting())?.1.charge.site?))
    });
    let located = Vec::from_iter(doings.filter_map(|(wait, site)| Some((wait, places::locate(recording, site)?))));
    let (most, count) = commonest(located.iter().map(|(wait, found)| (wait, &found.group)))?;
    let (part, alike) =
        (count as f64 / located.len() as f64, located.iter().filter(|(wait, found)| (wait, &found.group) == most));
    let ((location, call), _) = commonest(alike.map(|(_, found)| (&found.location, &found.through)))?;
    let is_telling = Precision::Rough.is_met_by(count) && part > policy.large_share;
    is_telling.then(|| Holding { location: location.clone(), call: call.clone(), wait: *most.0, part })
}
