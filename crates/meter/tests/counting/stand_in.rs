//! A kernel whose PMU refuses, multiplexes and starves as real ones do. Every run lasts one second.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::{Rc, Weak};

use stallscope_events::{Encoding, Pool};
use stallscope_kernel::{Counter, Kernel, Reading, Request, Site};

pub const SECOND: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub struct Behaviour {
    /// What a group may have when it is opened, and what it may have to run.
    pub counters: usize,
    pub free_counters: usize,
    pub refusal: fn(&Request, Site) -> Option<i32>,
    /// What an event counts in a second on a counter.
    pub rate: fn(&Encoding) -> u64,
    /// The percentage of the time that the program spends on a PMU's cores.
    pub presence: fn(&str) -> u64,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self { counters: 4, free_counters: 4, refusal: |_, _| None, rate: |_| 6000, presence: |_| 100 }
    }
}

pub struct StandIn {
    behaviour: Behaviour,
    groups: Rc<RefCell<Vec<Weak<Group>>>>,
}

struct Group {
    pmu: String,
    size: Cell<usize>,
    is_on: Cell<bool>,
}

pub struct Handle {
    behaviour: Behaviour,
    encoding: Encoding,
    group: Rc<Group>,
    groups: Rc<RefCell<Vec<Weak<Group>>>>,
    /// A cgroup's times stand still.
    is_in_cgroup: bool,
}

impl StandIn {
    pub fn new(behaviour: Behaviour) -> Self {
        Self { behaviour, groups: Rc::default() }
    }
}

impl Kernel for StandIn {
    type Counter = Handle;

    fn open(&self, request: &Request, site: Site, leader: Option<&Handle>) -> io::Result<Handle> {
        let (behaviour, encoding) = (self.behaviour, request.encoding.clone());
        (behaviour.refusal)(request, site).map_or(Ok(()), |errno| Err(io::Error::from_raw_os_error(errno)))?;
        let fresh = || Rc::new(Group { pmu: encoding.pmu.clone(), size: 0.into(), is_on: false.into() });
        let group = leader.map_or_else(fresh, |leader| leader.group.clone());
        let size = group.size.get() + usize::from(encoding.pool == Pool::Core);
        if size > behaviour.counters {
            return Err(io::Error::from_raw_os_error(libc::EINVAL));
        }
        group.size.set(size);
        self.groups.borrow_mut().extend(leader.is_none().then(|| Rc::downgrade(&group)));
        let is_in_cgroup = matches!(site, Site::CgroupOnCpu(..));
        Ok(Handle { behaviour, encoding, group, groups: self.groups.clone(), is_in_cgroup })
    }

    fn exercise(&self, _: Option<&[u32]>) -> bool {
        true
    }
}

impl Counter for Handle {
    fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        self.group.is_on.set(enabled);
        Ok(())
    }

    fn read(&self) -> io::Result<Option<Reading>> {
        let Behaviour { free_counters, rate, presence, .. } = self.behaviour;
        let can_run = |group: &Group| group.is_on.get() && group.size.get() <= free_counters;
        let rivals = Vec::from_iter(self.groups.borrow().iter().filter_map(Weak::upgrade));
        let rivals = rivals.iter().filter(|group| group.pmu == self.group.pmu && can_run(group));
        let turns = rivals.map(|group| group.size.get()).sum::<usize>().div_ceil(free_counters.max(1)).max(1) as u64;
        let running_ns = if can_run(&self.group) { SECOND * presence(&self.group.pmu) / 100 / turns } else { 0 };
        let rate = if self.encoding == Encoding::cpu_clock() { SECOND } else { rate(&self.encoding) };
        let reading = Reading { count: rate * running_ns / SECOND, enabled_ns: SECOND, running_ns };
        Ok(Some(if self.is_in_cgroup { Reading { enabled_ns: 0, running_ns: 0, ..reading } } else { reading }))
    }
}
