//! A kernel whose PMU refuses, multiplexes and starves as real ones do. Every run lasts one second.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::{Rc, Weak};

use stallscope_event_syntax::{Encoding, Pool};
use stallscope_perf_sys::{Counter, Kernel, Reading, Request, Site};

use crate::drivers::{Admitted, Driver};

pub const SECOND: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub struct Behaviour {
    /// Without one, any event of a core opens, on any of four counters.
    pub driver: Option<Driver>,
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
        Self { driver: None, free_counters: u64::MAX, refusal: |_, _| None, rate: |_| 6000, presence: |_| 100 }
    }
}

pub struct StandIn {
    behaviour: Behaviour,
    groups: Rc<RefCell<Vec<Weak<Group>>>>,
}

struct Group {
    pmu: String,
    is_pinned: bool,
    members: RefCell<Vec<Admitted>>,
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
                is_pinned: request.modifiers.pinned,
                members: RefCell::default(),
                is_on: false.into(),
            })
        };
        let group = leader.map_or_else(fresh, |leader| leader.group.clone());
        let mut members = group.members.borrow().clone();
        let plain = || {
            let pmu = (encoding.pool == Pool::Core).then(|| encoding.pmu.clone());
            Ok(Admitted { pmu, counters: 0b1111, code: encoding.config[0], samples: false })
        };
        let admitted = behaviour.driver.map_or_else(plain, |driver| driver.admit(request, site, &members));
        members.push(admitted.map_err(io::Error::from_raw_os_error)?);
        if !can_seat(&members, u64::MAX) {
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
        let rivals = Vec::from_iter(self.groups.borrow().iter().filter_map(Weak::upgrade));
        let rivals =
            Vec::from_iter(rivals.iter().filter(|it| it.is_on.get() && it.counting_pmu() == self.group.counting_pmu()));
        let (won, turns) = turns_of(&self.group, &rivals, free_counters);
        let running_ns = SECOND * presence(&self.group.pmu) / 100 * won / turns;
        let rate = if self.encoding == Encoding::cpu_clock() { SECOND } else { rate(&self.encoding) };
        let reading = Reading { count: rate * running_ns / SECOND, enabled_ns: SECOND, running_ns };
        Ok(Some(if self.is_in_cgroup { Reading { enabled_ns: 0, running_ns: 0, ..reading } } else { reading }))
    }
}

impl Group {
    fn counting_pmu(&self) -> Option<String> {
        self.members.borrow().iter().find_map(|member| member.pmu.clone())
    }
}

/// How many turns `own` gets, and of how many. Pinned groups come first. The others are seated in order until one does not
/// fit, and at each tick the first goes to the end (`merge_sched_in` and `rotate_ctx`).
fn turns_of(own: &Rc<Group>, rivals: &[&Rc<Group>], free: u64) -> (u64, u64) {
    let (pinned, mut flexible): (Vec<&Rc<Group>>, Vec<_>) = rivals.iter().partition(|group| group.is_pinned);
    let (mut won, turns) = (0, flexible.len().max(1));
    for _ in 0..turns {
        let mut seated = Vec::new();
        for group in pinned.iter().chain(&flexible) {
            seated.extend(group.members.borrow().iter().cloned());
            if !can_seat(&seated, free) {
                break;
            }
            won += u64::from(Rc::ptr_eq(group, own));
        }
        flexible.rotate_left(1.min(turns - 1));
    }
    (won, turns as u64)
}

/// Takes the choosiest event first and its lowest free counter, as the kernel does.
fn can_seat(events: &[Admitted], mut free: u64) -> bool {
    let mut wishes = Vec::from_iter(events.iter().filter(|event| event.pmu.is_some()).map(|event| event.counters));
    wishes.sort_by_key(|wish| wish.count_ones());
    wishes.iter().all(|wish| {
        // Fixed counters, in the upper half, are tried before general ones.
        let open = [wish & free & !0xffff_ffff, wish & free].into_iter().find(|open| *open != 0);
        open.inspect(|open| free &= !(1 << open.trailing_zeros())).is_some()
    })
}
