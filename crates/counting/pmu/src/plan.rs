//! Decides which events share a group, and which groups share a run.
//!
//! A group can open and never run, so nothing is taken on trust: each is tried on this thread.

use std::collections::HashMap;

use stallscope_event_syntax::{Event, Levels, Modifiers, Pool, partners};
use stallscope_formulas::Counters;
use stallscope_perf_sys::{Kernel, Request, Site};
use stallscope_readings::Note;

use crate::Host;
use crate::lanes::{self, Member, Opened, competitors};

/// Indices of events, the leader first.
pub type Group = Vec<usize>;

#[derive(Debug)]
pub struct Plan {
    /// The groups of each run of the command. The first has every event that needs no counter.
    pub passes: Vec<Vec<Group>>,
    pub notes: Vec<Note>,
}

impl Plan {
    /// With `exact`, no pass has more events than counters.
    pub fn new<K: Kernel>(host: &Host<K>, events: &[Event], exact: bool) -> Self {
        Self::of_groups(host, events, wanted_groups(events, &partners(events)), exact)
    }

    /// Only what was typed in braces shares a group. A precise event may move to another PMU, which no group can span.
    pub(crate) fn as_typed<K: Kernel>(host: &Host<K>, events: &[Event]) -> Self {
        Self::of_groups(host, events, wanted_groups(events, &vec![None; events.len()]), false)
    }

    fn of_groups<K: Kernel>(host: &Host<K>, events: &[Event], mut wanted: Vec<Group>, exact: bool) -> Self {
        let partners = partners(events);
        wanted.sort_by_key(|group| !events[group[0]].modifiers.pinned);
        let (mut trial, mut groups, mut notes) = (Trial { host, events, pinned: Vec::new() }, Vec::new(), Vec::new());
        for group in wanted {
            let parts = trial.split(&group, &partners);
            if parts.len() > 1 && events[group[0]].group.is_some() {
                let text = split_note(parts.len(), host.watchdog_holds_a_counter());
                notes.extend(group.iter().map(|&event| Note::on(event, &text)));
            }
            if events[group[0]].modifiers.pinned && !exact {
                trial.pinned.extend(parts.iter().cloned());
            }
            groups.extend(parts);
        }
        let passes = if exact { trial.fewest_passes(groups) } else { vec![groups] };
        if passes.len() > 1 {
            let text = format!("The command ran {} times, so that no event had to share a counter.", passes.len());
            notes.push(Note::general(text));
        }
        Self { passes, notes }
    }

    /// Whether all of `events` can be counted at once.
    pub fn fits_at_once<K: Kernel>(host: &Host<K>, events: &[Event]) -> bool {
        Trial { host, events, pinned: Vec::new() }.fits(&Vec::from_iter(0..events.len()))
    }
}

fn split_note(parts: usize, has_watchdog: bool) -> String {
    let watchdog = " The NMI watchdog holds a counter; `sudo sysctl kernel.nmi_watchdog=0` frees it.";
    let text = format!("this group needs more counters than are free and would never run, so it was split in {parts}.");
    text + if has_watchdog { watchdog } else { "" }
}

/// The groups that were typed, and one for each set of events that are divided by the same one.
fn wanted_groups(events: &[Event], partners: &[Option<usize>]) -> Vec<Group> {
    let is_free = |index: usize| {
        let Event { group, modifiers, .. } = &events[index];
        group.is_none() && !modifiers.pinned && !modifiers.exclusive
    };
    let key = |index: usize| {
        let partner = partners[index].filter(|&partner| is_free(index) && is_free(partner));
        (events[index].group.ok_or(partner.unwrap_or(index)), &events[index].cgroup)
    };
    gathered(0..events.len(), key)
}

/// In the order in which each key first appears.
fn gathered<Key: Eq + std::hash::Hash>(indices: impl Iterator<Item = usize>, key: impl Fn(usize) -> Key) -> Vec<Group> {
    let (mut groups, mut positions) = (Vec::<Group>::new(), HashMap::new());
    for index in indices {
        let position = *positions.entry(key(index)).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(index);
    }
    groups
}

struct Trial<'a, K> {
    host: &'a Host<K>,
    events: &'a [Event],
    /// Groups that will never give up their counters.
    pinned: Vec<Group>,
}

impl<K: Kernel> Trial<'_, K> {
    /// Keeps the events of a ratio together where it can.
    fn split(&self, group: &Group, partners: &[Option<usize>]) -> Vec<Group> {
        if self.fits(group) {
            return vec![group.clone()];
        }
        let ratios = gathered(group.iter().copied(), |index| partners[index].unwrap_or(index));
        let pieces = ratios.into_iter().flat_map(|ratio| match self.fits(&ratio) {
            true => vec![ratio],
            false => ratio.into_iter().map(|index| vec![index]).collect(),
        });
        self.pack(pieces).into_iter().map(|bin| bin.concat()).collect()
    }

    fn fewest_passes(&self, groups: Vec<Group>) -> Vec<Vec<Group>> {
        let size = |group: &Group| group.iter().filter(|&&index| self.events[index].pool() != Pool::Software).count();
        let (free, mut competing): (Vec<_>, Vec<_>) = groups.into_iter().partition(|group| size(group) == 0);
        competing.sort_by_key(|group| std::cmp::Reverse(size(group)));
        let mut passes = self.pack(competing.into_iter());
        passes.resize_with(passes.len().max(1), Vec::new);
        passes[0].extend(free);
        passes
    }

    /// Puts each piece in the first bin that has room.
    fn pack(&self, pieces: impl Iterator<Item = Group>) -> Vec<Vec<Group>> {
        let mut bins: Vec<Vec<Group>> = Vec::new();
        for piece in pieces {
            match bins.iter_mut().find(|bin| self.fits(&[bin.concat(), piece.clone()].concat())) {
                Some(bin) => bin.push(piece),
                None => bins.push(vec![piece]),
            }
        }
        bins
    }

    fn fits(&self, group: &[usize]) -> bool {
        lanes::lanes(self.events, group).iter().filter(|lane| competitors(lane) > 1).all(|lane| self.runs(lane))
    }

    /// True also if that cannot be found out. The real run then gives the reason.
    fn runs(&self, lane: &[Member]) -> bool {
        let pinned = self.pinned.iter().flat_map(|group| lanes::lanes(self.events, group));
        let held: Vec<_> = pinned.flat_map(|lane| self.open(&lane)).collect();
        // One that cannot be switched on holds no counter, here or in the real run.
        held.iter().for_each(|opened| drop(opened.set_enabled(true)));
        let opened = self.open(lane);
        match &opened[..] {
            [] | [_] => true,
            [_, members @ ..] if members.iter().any(|member| member.leads) => false,
            [leader, ..] => self.host.run_once(&leader.counter, lane[0].encoding) != Some(None),
        }
    }

    fn open(&self, lane: &[Member]) -> Vec<Opened<K::Counter>> {
        let (site, levels) = match (lane[0].encoding.pool, lane[0].encoding.cpus.as_deref()) {
            (Pool::Uncore, Some([cpu, ..])) => (Site::Cpu(*cpu), None),
            // Every user may count this, and it takes the same counters.
            _ => (Site::THIS_THREAD, Some(Levels::USER)),
        };
        let requests =
            lane.iter().map(|member| Request::new(member.encoding, Modifiers { levels, ..member.event.modifiers }));
        lanes::open(&self.host.kernel, requests, site).into_iter().flatten().collect()
    }
}

impl<K: Kernel> Counters for Host<K> {
    fn can_count(&self, event: &Event) -> bool {
        self.quick_obstacle(event).is_none()
    }

    fn fit_at_once(&self, events: &[Event]) -> bool {
        Plan::fits_at_once(self, events)
    }
}
