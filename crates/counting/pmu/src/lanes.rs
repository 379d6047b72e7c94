//! A group spans PMUs, and the kernel's groups cannot. A lane is the part that is on one PMU.

use std::io;
use std::rc::Rc;

use stallscope_event_syntax::{Encoding, Event, Pool, Role};
use stallscope_perf_sys::{Counter, Kernel, Reading, Request, Site};

use crate::stopwatch::Stopwatch;

#[derive(Clone, Copy)]
pub(crate) struct Member<'a> {
    pub index: usize,
    pub event: &'a Event,
    pub encoding: &'a Encoding,
}

pub(crate) struct Opened<C> {
    pub counter: C,
    pub leads: bool,
    /// Its group's, in a cgroup.
    pub stopwatch: Option<Rc<Stopwatch<C>>>,
}

impl<C: Counter> Opened<C> {
    /// Does nothing for a member, which follows its leader.
    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        if self.leads {
            self.counter.set_enabled(enabled)?;
            self.stopwatch.iter().try_for_each(|stopwatch| stopwatch.set_enabled(enabled))?;
        }
        Ok(())
    }

    pub fn read(&self) -> io::Result<Option<Reading>> {
        match (self.counter.read()?, &self.stopwatch) {
            (Some(reading), Some(stopwatch)) => stopwatch.time(reading.count).map(Some),
            (reading, _) => Ok(reading),
        }
    }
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
    lanes.iter_mut().for_each(|lane| lane.sort_by_key(|member| member.encoding.role != Role::Slots));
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
        let join = |leader: &Opened<_>| {
            let counter = kernel.open(&request, site, Some(&leader.counter)).ok()?;
            Some(Ok(Opened { counter, leads: false, stopwatch: leader.stopwatch.clone() }))
        };
        let lead = || {
            let counter = kernel.open(&request, site, None)?;
            let stopwatch = matches!(site, Site::CgroupOnCpu(..)).then(|| Stopwatch::open(kernel, site, &counter));
            Ok(Opened { counter, leads: true, stopwatch: stopwatch.transpose()?.map(Rc::new) })
        };
        outcomes.push(outcomes.iter().flatten().next().and_then(join).unwrap_or_else(lead));
    }
    outcomes
}
