//! A plan's events, open on every thread and CPU, and the ring of each CPU.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use stallscope_event_syntax::{Encoding, Levels, Modifiers, Pool};
use stallscope_machine::{Pmu, online_cpus};
use stallscope_perf_data::{Attr, Described, Events, read_bit};
use stallscope_perf_sys::{Event, Kernel, Layout, Linux, Request, Ring, Site};
use stallscope_pmu::{Sampler, Subject};

use super::spe::SpeBuffer;

const SMALLEST_RING: usize = 16 << 10;

pub(crate) struct OpenEvents {
    samplers: Vec<Sampler>,
    rings: BTreeMap<u32, Ring>,
    spe_buffers: BTreeMap<u32, SpeBuffer>,
    /// By sampler, each with its thread or CPU.
    events: Vec<Vec<(u32, Event)>>,
    ring_bytes: usize,
}

impl OpenEvents {
    /// The rings shrink until they fit what is left of locked memory. `samplers` is not empty.
    pub fn open(samplers: &[Sampler], subject: &Subject, at_exec: bool, mut ring_bytes: usize) -> io::Result<Self> {
        loop {
            let events = samplers.iter().map(|_| Vec::new()).collect();
            let (rings, spe_buffers) = Default::default();
            let mut open_events = Self { samplers: samplers.to_vec(), rings, spe_buffers, events, ring_bytes };
            match open_events.open_all(subject, at_exec) {
                Err(error) if error.raw_os_error() == Some(libc::ENOMEM) && ring_bytes > SMALLEST_RING => {
                    ring_bytes /= 2
                }
                outcome => return outcome.map(|()| open_events),
            }
        }
    }

    fn open_all(&mut self, subject: &Subject, at_exec: bool) -> io::Result<()> {
        match subject {
            Subject::Cpus(cpus) => cpus.iter().try_for_each(|&cpu| self.open_at(Site::Cpu(cpu), cpu, cpu, false))?,
            Subject::Threads(threads) => {
                let cpus = online_cpus("/".as_ref());
                for &(tid, _) in threads {
                    match cpus.iter().try_for_each(|&cpu| self.open_at(Site::ThreadOnCpu(tid, cpu), tid, cpu, at_exec))
                    {
                        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                        outcome => outcome?,
                    }
                }
            }
        }
        if self.rings.is_empty() { Err(io::Error::from_raw_os_error(libc::ESRCH)) } else { Ok(()) }
    }

    fn open_at(&mut self, site: Site, whose: u32, cpu: u32, at_exec: bool) -> io::Result<()> {
        if !self.rings.contains_key(&cpu) {
            // The ring's own event takes no samples, and must have the others' clock.
            let (dummy, mut modifiers) = (Encoding::dummy(), Modifiers::default());
            modifiers.levels = Some(Levels::USER);
            let layout = Layout { is_monotonic: self.samplers[0].layout.is_monotonic, ..Default::default() };
            let request = Request { layout: Some(layout), ..Request::new(&dummy, modifiers) };
            // On our own thread it outlives the program's, so waiting on it never reports a hang-up.
            let owner = Linux.open(&request, Site::ThreadOnCpu(0, cpu), None)?;
            // Past the limit on locked memory, mmap says EPERM.
            let ring = Ring::map(owner, self.ring_bytes).map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))?;
            self.rings.insert(cpu, ring);
        }
        let mut leader = None;
        for (index, sampler) in self.samplers.iter().enumerate().filter(|(_, sampler)| sampler.encoding().covers(cpu)) {
            let led_by = leader.filter(|_| !sampler.leads).and_then(|leader: usize| self.events[leader].last());
            let event = Linux.open(&sampler.request(at_exec), site, led_by.map(|(_, event)| event))?;
            match self.spe_buffers.entry(cpu) {
                _ if !Pmu::is_spe(&sampler.encoding().pmu) => event.write_to(self.rings[&cpu].owner())?,
                Entry::Occupied(buffer) => buffer.into_mut().adopt(&event)?,
                Entry::Vacant(place) => {
                    place.insert(SpeBuffer::open(sampler, &event, cpu, self.ring_bytes)?).adopt(&event)?
                }
            }
            self.events[index].push((whose, event));
            leader = if sampler.leads { Some(index) } else { leader };
        }
        Ok(())
    }

    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        let leaders = self.samplers.iter().zip(&self.events).filter(|(sampler, _)| sampler.leads);
        leaders.flat_map(|(_, events)| events).try_for_each(|(_, event)| event.set_enabled(enabled))
    }

    pub fn described(&self) -> io::Result<Vec<Described>> {
        let described = self.samplers.iter().zip(&self.events).map(|(sampler, events)| {
            let ids = events.iter().map(|(_, event)| event.id()).collect::<io::Result<_>>()?;
            Ok(Described {
                attr: sampler.request(false).described(sampler.leads),
                name: sampler.event.name.clone(),
                ids,
            })
        });
        described.collect()
    }

    /// What is needed to read the samples at once, without a file.
    pub fn events(&self) -> io::Result<Events> {
        let mut events = Events::default();
        for Described { attr, ids, .. } in self.described()? {
            events.add(Attr::parse(&attr).unwrap_or_default(), ids).map_err(io::Error::other)?;
        }
        Ok(events)
    }

    /// Each becomes readable when its ring is half full.
    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let rings = self.rings.values().map(|ring| ring.owner().as_fd());
        rings.chain(self.spe_buffers.values().map(SpeBuffer::descriptor)).collect()
    }

    pub fn drain(&mut self, mut visit: impl FnMut(&[u8])) {
        self.rings.values_mut().for_each(|ring| ring.drain(&mut visit));
        self.spe_buffers.values_mut().for_each(|buffer| buffer.drain(&mut visit));
    }

    /// For each sampler, the share of the time for which it had a counter, and the samples that it lost.
    pub fn totals(&self, is_of_cpus: bool) -> Vec<(Option<f64>, u64)> {
        let totals = self.samplers.iter().zip(&self.events).map(|(sampler, events)| {
            let (mut enabled_ns, mut running_ns, mut lost) = (BTreeMap::<u32, u64>::new(), 0, 0);
            for (whose, event) in events {
                // Alone or as a group, the first event's figures stand in the same places but for one.
                let is_group = sampler.layout.read_format & read_bit::GROUP != 0;
                let words = event.read_words(3 + 3 * self.samplers.len()).unwrap_or_default();
                let word = |index: usize| words.get(index).copied().unwrap_or(0);
                // A thread's event is enabled on each CPU all the time, and runs on one.
                enabled_ns.entry(*whose).and_modify(|most| *most = word(1).max(*most)).or_insert(word(1));
                running_ns += word(2);
                let has_lost = sampler.layout.read_format & read_bit::LOST != 0 && sampler.layout.period > 0;
                lost += if has_lost { word(4 + usize::from(is_group)) } else { 0 };
            }
            // On a hybrid CPU, time on another type of core cannot be told from time without a counter.
            let is_known = sampler.event.pool() == Pool::Core && (is_of_cpus || sampler.encoding().cpus.is_none());
            let coverage = running_ns as f64 / enabled_ns.values().sum::<u64>() as f64;
            (Some(coverage.min(1.0)).filter(|_| is_known && coverage.is_finite()), lost)
        });
        totals.collect()
    }
}
