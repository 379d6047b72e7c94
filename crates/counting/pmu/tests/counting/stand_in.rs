//! A kernel whose PMU refuses, multiplexes and starves as real ones do. Every run lasts one second.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::{Rc, Weak};

use stallscope_event_syntax::{Encoding, Pool, Role};
use stallscope_perf_sys::{Counter, Kernel, Reading, Request, Site};

pub const SECOND: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub struct Behaviour {
    /// The counters that an event can use, as bits. A group opens if each event can have one.
    pub counters: fn(&Encoding) -> u64,
    /// A group runs if these suffice.
    pub free_counters: u64,
    pub refusal: fn(&Request, Site) -> Option<i32>,
    /// What an event counts in a second on a counter.
    pub rate: fn(&Encoding) -> u64,
    /// The percentage of the time that the program spends on a PMU's cores.
    pub presence: fn(&str) -> u64,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self { counters: |_| 0b1111, free_counters: u64::MAX, refusal: |_, _| None, rate: |_| 6000, presence: |_| 100 }
    }
}

pub struct StandIn {
    behaviour: Behaviour,
    groups: Rc<RefCell<Vec<Weak<Group>>>>,
}

struct Group {
    pmu: String,
    is_led_by_slots: bool,
    is_pinned: bool,
    members: RefCell<Vec<u64>>,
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
        let fresh = || {
            Rc::new(Group {
                pmu: encoding.pmu.clone(),
                is_led_by_slots: encoding.role == Role::Slots,
                is_pinned: request.modifiers.pinned,
                members: RefCell::default(),
                is_on: false.into(),
            })
        };
        let group = leader.map_or_else(fresh, |leader| leader.group.clone());
        let mut members = group.members.borrow().clone();
        members.extend((encoding.pool == Pool::Core).then(|| (behaviour.counters)(&encoding)));
        if !can_seat(&members, u64::MAX) || encoding.role == Role::ShareOfSlots && !group.is_led_by_slots {
            return Err(io::Error::from_raw_os_error(libc::EINVAL));
        }
        group.members.replace(members);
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
        let can_run = |group: &Group| group.is_on.get() && can_seat(&group.members.borrow(), free_counters);
        let rivals = Vec::from_iter(self.groups.borrow().iter().filter_map(Weak::upgrade));
        let rivals = rivals.iter().filter(|group| group.pmu == self.group.pmu && can_run(group));
        let wishes = Vec::from_iter(rivals.flat_map(|group| group.members.borrow().clone()));
        let seats = wishes.iter().fold(0, |all, wish| all | wish) & free_counters;
        let turns = (wishes.len() as u64).div_ceil(seats.count_ones().max(1).into()).max(1);
        let turns = if self.group.is_pinned { 1 } else { turns };
        let running_ns = if can_run(&self.group) { SECOND * presence(&self.group.pmu) / 100 / turns } else { 0 };
        let rate = if self.encoding == Encoding::cpu_clock() { SECOND } else { rate(&self.encoding) };
        let reading = Reading { count: rate * running_ns / SECOND, enabled_ns: SECOND, running_ns };
        Ok(Some(if self.is_in_cgroup { Reading { enabled_ns: 0, running_ns: 0, ..reading } } else { reading }))
    }
}

/// Takes the choosiest event first and its lowest free counter, as the kernel does.
fn can_seat(wishes: &[u64], mut free: u64) -> bool {
    let mut wishes = wishes.to_vec();
    wishes.sort_by_key(|wish| wish.count_ones());
    wishes.iter().all(|wish| {
        // Fixed counters, in the upper half, are tried before general ones.
        let open = [wish & free & !0xffff_ffff, wish & free].into_iter().find(|open| *open != 0);
        open.inspect(|open| free &= !(1 << open.trailing_zeros())).is_some()
    })
}
