//! Counters that a thread opens and reads for itself, inside the program that is measured.

mod generation;
mod page;
mod probe;
mod usage;

use std::marker::PhantomData;

use page::{Page, View};

use crate::{Counter, Event, Reading};

pub use generation::Generation;
pub use probe::Probe;
pub use usage::{Figure, cpu_ns, monotonic_ns};

enum Source {
    Mapped(Event, Page),
    Event(Event),
    Usage(Figure),
    Refused,
}

pub struct OwnCounters {
    sources: Vec<Source>,
    /// Those that take a system call come first, so that the others do not count those calls.
    order: Vec<usize>,
    /// Which sources `count` means, and their pages.
    chosen: Vec<Vec<usize>>,
    chosen_pages: Vec<Option<View>>,
    generation: Generation,
    /// The registers hold another thread's counts when another thread reads them.
    bound_to_thread: PhantomData<*const ()>,
}

impl OwnCounters {
    /// Starts counting. What cannot be opened reads as None.
    pub fn open(probes: &[Probe]) -> Self {
        let (generation, mut sources, mut leaders) = (Generation::now(), Vec::<Source>::new(), Vec::<usize>::new());
        let mut first_of_group = 0;
        for (index, probe) in probes.iter().enumerate() {
            first_of_group = if probe.leads { index } else { first_of_group };
            let leader = leaders.last().filter(|&&leader| leader >= first_of_group);
            let joined = leader.and_then(|&leader| probe.open(sources[leader].event()));
            let event = joined.or_else(|| probe.open(None).inspect(|_| leaders.push(index)));
            sources.push(match event {
                Some(event) => match probe.may_map.then(|| Page::map(&event, generation)).flatten() {
                    Some(page) => Source::Mapped(event, page),
                    None => Source::Event(event),
                },
                None => probe.stand_in.map_or(Source::Refused, Source::Usage),
            });
        }
        // One that stays off has no running time, and so gives no value.
        leaders.iter().filter_map(|&leader| sources[leader].event()).for_each(|event| _ = event.set_enabled(true));
        let mut order = Vec::from_iter(0..sources.len());
        order.sort_by_key(|&index| matches!(sources[index], Source::Mapped(..)));
        Self { sources, order, chosen: Vec::new(), chosen_pages: Vec::new(), generation, bound_to_thread: PhantomData }
    }

    /// Numbers some events for `count`. Each has a probe for each type of core.
    pub fn choosing(self, chosen: Vec<Vec<usize>>) -> Self {
        let page = |probes: &Vec<usize>| {
            let &[index] = &probes[..] else { return None };
            if let Source::Mapped(_, page) = self.sources.get(index)? { Some(page.view) } else { None }
        };
        Self { chosen_pages: chosen.iter().map(page).collect(), chosen, ..self }
    }

    /// False in the child of a fork, where they still count the parent.
    pub fn are_own(&self) -> bool {
        self.generation.is_current()
    }

    /// A place for what `begin` and `end` read.
    pub fn blank(&self) -> Vec<Option<Reading>> {
        vec![None; self.sources.len()]
    }

    /// None unless it has had a counter all the time.
    #[inline(always)]
    pub fn count(&self, chosen: usize) -> Option<u64> {
        if let Some(Some(page)) = self.chosen_pages.get(chosen)
            && self.generation.is_current()
            && let Some(count) = page.whole_count()
        {
            return Some(count);
        }
        self.count_by_kernel(chosen)
    }

    /// Apart, so that a read in user space needs no stack frame.
    #[cold]
    #[inline(never)]
    fn count_by_kernel(&self, chosen: usize) -> Option<u64> {
        let probes = self.chosen.get(chosen).filter(|_| self.generation.is_current())?;
        whole_count(probes.iter().filter_map(|&probe| self.sources[probe].ask_kernel()))
    }

    #[inline]
    pub fn begin(&self, readings: &mut [Option<Reading>]) {
        self.order.iter().for_each(|&index| readings[index] = self.read(index));
    }

    /// Turns what `begin` read into what was counted since.
    #[inline]
    pub fn end(&self, readings: &mut [Option<Reading>]) {
        for &index in self.order.iter().rev() {
            readings[index] = self.read(index).zip(readings[index]).map(|(now, before)| between(before, now));
        }
    }

    #[inline]
    fn read(&self, index: usize) -> Option<Reading> {
        match &self.sources[index] {
            _ if !self.generation.is_current() => None,
            source @ Source::Mapped(_, page) => page.view.reading().or_else(|| source.ask_kernel()),
            source => source.ask_kernel(),
        }
    }
}

/// A thread runs on one type of core at a time, so the count is whole if the times on their counters add up to all the time.
#[inline]
fn whole_count(by_type_of_core: impl Iterator<Item = Reading>) -> Option<u64> {
    /// The counters are switched on and read one after another.
    const SKEW_NS: u64 = 100_000;
    let (mut sum, mut enabled_ns, mut types) = (Reading::default(), u64::MAX, 0);
    for reading in by_type_of_core {
        (sum, enabled_ns, types) = (sum.plus(reading), enabled_ns.min(reading.enabled_ns), types + 1);
    }
    (sum.running_ns > 0 && sum.running_ns + SKEW_NS * (types - 1) >= enabled_ns).then_some(sum.count)
}

/// The time off the counter is exact in every reading, while the times on it may stand still between switches.
fn between(before: Reading, now: Reading) -> Reading {
    let missed_ns = |reading: Reading| reading.enabled_ns.saturating_sub(reading.running_ns);
    let (missed_ns, mut counted) = (missed_ns(now).saturating_sub(missed_ns(before)), now.since(before));
    counted.running_ns = counted.running_ns.max(u64::from(missed_ns == 0 && now.running_ns > 0));
    Reading { enabled_ns: counted.running_ns + missed_ns, ..counted }
}

impl Source {
    fn event(&self) -> Option<&Event> {
        if let Self::Mapped(event, _) | Self::Event(event) = self { Some(event) } else { None }
    }

    #[inline]
    fn ask_kernel(&self) -> Option<Reading> {
        match self {
            Self::Mapped(event, _) | Self::Event(event) => event.read().ok().flatten(),
            Self::Usage(figure) => figure.read().map(|count| Reading { count, enabled_ns: 1, running_ns: 1 }),
            Self::Refused => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_types_of_core_add_up_where_they_cover_all_the_time() {
        let ms = |count, enabled: u64, running: u64| Reading {
            count,
            enabled_ns: enabled * 1_000_000,
            running_ns: running * 1_000_000,
        };
        assert_eq!(whole_count([ms(5, 90, 60), ms(2, 90, 30)].into_iter()), Some(7));
        assert_eq!(whole_count([ms(0, 90, 0), ms(2, 90, 90)].into_iter()), Some(2));
        assert_eq!(whole_count([ms(5, 90, 60), ms(2, 90, 26)].into_iter()), None);
        assert_eq!([whole_count([ms(5, 90, 89)].into_iter()), whole_count([].into_iter())], [None; 2]);
    }

    #[test]
    fn a_stretch_is_whole_unless_time_off_the_counter_grew() {
        let at = |count, enabled_ns, running_ns| Reading { count, enabled_ns, running_ns };
        assert_eq!(between(at(5, 90, 40), at(9, 90, 40)), at(4, 1, 1));
        assert_eq!(between(at(5, 90, 40), at(9, 190, 70)), at(4, 100, 30));
        assert_eq!(between(at(5, 90, 40), at(5, 190, 40)), at(0, 100, 0));
        assert_eq!(between(at(0, 0, 0), at(0, 0, 0)), at(0, 0, 0));
    }
}
