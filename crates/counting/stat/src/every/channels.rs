//! The groups that sample, and the rings that they write to.
//!
//! From Linux 6.12 a group that is read in samples can be inherited, and then needs a ring for each
//! CPU. Before that, each thread gets a group and a ring of its own when we hear of it.

use std::io;

use stallscope_event_syntax::{Encoding, Event, Levels, Modifiers, Pool, Role};
use stallscope_perf_sys::{self as kernel, Kernel, Linux, Request, Ring, Sampling, Site};

use super::stretches::{Totals, sampler_among};

const SMALLEST_RING: usize = 4 << 10;

/// The events that one type of core can count. Event 0 takes the samples, and comes first unless `slots` must lead.
pub(super) struct Lane<'a> {
    pub members: Vec<usize>,
    encodings: Vec<&'a Encoding>,
}

pub(super) struct Channel {
    pub ring: Ring,
    /// The events of its samples.
    pub members: Vec<usize>,
    /// The thread that has it to itself.
    pub owner: Option<u32>,
    groups: Vec<Vec<kernel::Event>>,
}

pub(super) struct Opener<'a> {
    pub events: &'a [Event],
    pub period: u64,
    pub starts_at_exec: bool,
}

impl<'a> Lane<'a> {
    pub fn all(events: &'a [Event], usable: impl Fn(usize, &Encoding) -> bool) -> Vec<Self> {
        let pairs =
            events.iter().enumerate().flat_map(|(index, event)| event.encodings().iter().map(move |one| (index, one)));
        let pairs: Vec<(usize, &Encoding)> = pairs.filter(|(index, encoding)| usable(*index, encoding)).collect();
        let mut pmus: Vec<_> =
            pairs.iter().filter(|(_, one)| one.pool == Pool::Core).map(|(_, one)| Some(&one.pmu)).collect();
        pmus.sort();
        pmus.dedup();
        pmus.resize(pmus.len().max(1), None);
        let lane = |pmu: Option<&String>| {
            let own = pairs.iter().filter(|(_, encoding)| encoding.pool != Pool::Core || pmu == Some(&encoding.pmu));
            let mut own = Vec::from_iter(own.copied());
            if own.iter().any(|(_, encoding)| encoding.role == Role::ShareOfSlots) {
                own.sort_by_key(|(_, encoding)| encoding.role != Role::Slots);
            }
            let (members, encodings) = own.into_iter().unzip();
            Self { members, encodings }
        };
        pmus.into_iter().map(lane).filter(|lane| lane.members.contains(&0)).collect()
    }

    pub fn covers(&self, cpu: u32) -> bool {
        self.encodings.iter().all(|encoding| encoding.covers(cpu))
    }
}

impl Opener<'_> {
    pub fn group(&self, lane: &Lane, site: Site, inherit: bool) -> io::Result<Vec<kernel::Event>> {
        let mut group: Vec<kernel::Event> = Vec::new();
        for (&index, encoding) in lane.members.iter().zip(&lane.encodings) {
            let sampling = Some(Sampling {
                period: if index == 0 { self.period } else { 0 },
                reads_group: index == 0 || group.is_empty(),
                ..Sampling::default()
            });
            let (modifiers, starts_at_exec) = (self.events[index].modifiers, self.starts_at_exec);
            group.push(Linux.open(
                &Request { encoding, modifiers, inherit, starts_at_exec, sampling, layout: None },
                site,
                group.first(),
            )?);
        }
        Ok(group)
    }
}

/// An event that counts nothing, to own a ring or to report on threads.
pub(super) fn carrier(site: Site, inherit: bool, sampling: Sampling) -> io::Result<kernel::Event> {
    let (encoding, modifiers) = (Encoding::dummy(), Modifiers { levels: Some(Levels::USER), ..Modifiers::default() });
    let event =
        Linux.open(&Request { inherit, sampling: Some(sampling), ..Request::new(&encoding, modifiers) }, site, None)?;
    event.set_enabled(true).map(|()| event)
}

impl Channel {
    /// Takes a smaller ring when locked memory is short.
    pub fn new(
        carrier: impl Fn() -> io::Result<kernel::Event>,
        mut bytes: usize,
        members: &[usize],
        owner: Option<u32>,
    ) -> io::Result<Self> {
        loop {
            match Ring::map(carrier()?, bytes) {
                Ok(ring) => return Ok(Self { ring, members: members.to_vec(), owner, groups: Vec::new() }),
                Err(_) if bytes > SMALLEST_RING => bytes /= 4,
                Err(_) => return Err(io::Error::other("out of locked memory for its buffers; raise `ulimit -l`")),
            }
        }
    }

    pub fn add(&mut self, group: Vec<kernel::Event>) -> io::Result<()> {
        group[sampler_among(&self.members)].write_to(self.ring.owner()).map(|()| self.groups.push(group))
    }

    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        self.groups.iter().try_for_each(|group| group[0].set_enabled(enabled))
    }

    pub fn add_totals_to(&self, totals: &mut Totals) -> io::Result<()> {
        self.groups.iter().try_for_each(|group| {
            group[0].read_group(group.len()).map(|(running_ns, counts)| totals.add(running_ns, &self.members, &counts))
        })
    }
}
