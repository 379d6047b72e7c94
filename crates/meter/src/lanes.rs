//! A group spans PMUs, and the kernel's groups cannot. A lane is the part that is on one PMU.

use std::io;

use stallscope_events::{Encoding, Event, Pool};
use stallscope_kernel::{Kernel, Request, Site};

#[derive(Clone, Copy)]
pub(crate) struct Member<'a> {
    pub index: usize,
    pub event: &'a Event,
    pub encoding: &'a Encoding,
}

pub(crate) struct Opened<C> {
    pub counter: C,
    pub leads: bool,
}

/// Software events stay with the cores' events, unless there are several types of core.
pub(crate) fn lanes<'a>(events: &'a [Event], group: &[usize]) -> Vec<Vec<Member<'a>>> {
    let members = group.iter().flat_map(|&index| {
        events[index].encodings().iter().map(move |encoding| Member { index, event: &events[index], encoding })
    });
    let key = |member: &Member<'a>| member.encoding.cpus.is_some().then_some(&member.encoding.pmu);
    let mut lanes: Vec<Vec<Member>> = Vec::new();
    for member in members {
        match lanes.iter_mut().find(|lane| key(&lane[0]) == key(&member)) {
            Some(lane) => lane.push(member),
            None => lanes.push(vec![member]),
        }
    }
    lanes
}

pub(crate) fn competitors(lane: &[Member]) -> usize {
    lane.iter().filter(|member| member.encoding.pool != Pool::Software).count()
}

/// A member that fails costs the others nothing, and one that may not join leads a group of its own.
pub(crate) fn open<'a, K: Kernel>(
    kernel: &K,
    requests: impl Iterator<Item = Request<'a>>,
    site: Site,
) -> Vec<io::Result<Opened<K::Counter>>> {
    let mut outcomes: Vec<io::Result<Opened<K::Counter>>> = Vec::new();
    for request in requests {
        let leader = outcomes.iter().flatten().next().map(|leader| &leader.counter);
        let joined = leader.and_then(|leader| kernel.open(&request, site, Some(leader)).ok());
        outcomes.push(match joined {
            Some(counter) => Ok(Opened { counter, leads: false }),
            None => kernel.open(&request, site, None).map(|counter| Opened { counter, leads: true }),
        });
    }
    outcomes
}
