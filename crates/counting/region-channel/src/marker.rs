//! The program's side: one thread's regions.

use std::path::Path;

use stallscope_perf_sys::own::{Generation, OwnCounters, Probe, monotonic_ns};
use stallscope_perf_sys::{Reading, SharedWords};

use crate::layout::{self, DEEPEST, EARLIER, MOST_IN_A_LANE, Memory, NAME_WORDS, TRAIL_ENTRIES, header, lane, region};

const MOST_PROBES: u64 = 1024;

pub struct Channel {
    shared: SharedWords,
    probes: Vec<Probe>,
    wants_trails: bool,
}

/// Names one call of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u64);

pub struct Marker<'a> {
    channel: &'a Channel,
    generation: Generation,
    /// None if the memory is full.
    lane: Option<usize>,
    counters: OwnCounters,
    /// The first is outside all regions.
    nodes: Vec<Node>,
    open: Vec<Call>,
    /// What each depth read at its beginning.
    readings: Vec<Vec<Option<Reading>>>,
    /// Open regions that lie past a limit, or inside one that does.
    skipped: usize,
    tickets: u64,
}

#[derive(Default)]
struct Node {
    place: usize,
    name: Vec<u8>,
    children: Vec<usize>,
}

struct Call {
    node: usize,
    ticket: Ticket,
    since_ns: u64,
}

impl Ticket {
    const SKIPPED: Self = Self(0);
}

impl Channel {
    pub fn open(path: &Path) -> Option<Self> {
        let shared = SharedWords::open(path, layout::NAME)?;
        let memory = Memory(shared.words());
        (memory.get(header::FORMAT) == layout::FORMAT).then_some(())?;
        let probe = |index| std::array::from_fn(|word| memory.get(header::PROBES + index * Probe::WORDS + word));
        let probes = (0..memory.get(header::PROBE_COUNT).min(MOST_PROBES) as usize).map(probe).map(Probe::decode);
        let (probes, wants_trails) = (probes.collect(), memory.get(header::WANTS_TRAILS) != 0);
        Some(Self { shared, probes, wants_trails })
    }

    fn memory(&self) -> Memory<'_> {
        Memory(self.shared.words())
    }

    fn claim_lane(&self) -> Option<usize> {
        let memory = self.memory();
        let own = memory.lanes().find(|own| memory.replace(own + lane::IS_TAKEN, 0, 1)).or_else(|| {
            let own = memory.allocate(lane::TRAIL + if self.wants_trails { TRAIL_ENTRIES } else { 0 })?;
            memory.set(own + lane::IS_TAKEN, 1);
            loop {
                let latest = memory.get(header::LATEST_LANE);
                memory.set(own + EARLIER, latest);
                if memory.replace(header::LATEST_LANE, latest, own as u64) {
                    return Some(own);
                }
            }
        })?;
        memory.set(own + lane::TID, nix::unistd::gettid().as_raw() as u64);
        memory.add_shared(header::CLAIMS, 1);
        Some(own)
    }
}

impl<'a> Marker<'a> {
    pub fn new(channel: &'a Channel) -> Self {
        let (memory, lane, mut nodes) = (channel.memory(), channel.claim_lane(), vec![Node::default()]);
        let inherited = lane.iter().flat_map(|own| memory.list(own + lane::LATEST_REGION, MOST_IN_A_LANE));
        for place in Vec::from_iter(inherited).into_iter().rev() {
            let (index, parent) = (nodes.len(), memory.get(place + region::PARENT) as usize);
            if let Ok(parent) = nodes.binary_search_by_key(&parent, |node| node.place) {
                nodes[parent].children.push(index);
            }
            nodes.push(Node { place, name: memory.name(place), children: Vec::new() });
        }
        let (counters, generation) = (OwnCounters::open(&channel.probes), Generation::now());
        let (open, readings) = Default::default();
        Self { channel, generation, lane, counters, nodes, open, readings, skipped: 0, tickets: 0 }
    }

    pub fn begin(&mut self, name: &[u8]) -> Ticket {
        self.follow_fork();
        let (memory, depth) = (self.channel.memory(), self.open.len());
        let Some(node) = (self.skipped == 0 && depth < DEEPEST).then(|| self.node(stored(name))).flatten() else {
            memory.add_shared(header::SKIPPED, 1);
            self.skipped += 1;
            return Ticket::SKIPPED;
        };
        if self.readings.len() == depth {
            self.readings.push(self.counters.blank());
        }
        self.tickets += 1;
        let (ticket, since_ns) = (Ticket(self.tickets), monotonic_ns());
        self.open.push(Call { node, ticket, since_ns });
        memory.set(self.nodes[node].place + region::OPEN_SINCE_NS, since_ns);
        self.leave_trail(since_ns);
        self.counters.begin(&mut self.readings[depth]);
        ticket
    }

    pub fn end(&mut self, ticket: Ticket) {
        match self.open.iter().rposition(|call| call.ticket == ticket) {
            Some(depth) => self.end_from(depth),
            None if ticket == Ticket::SKIPPED => self.skipped = self.skipped.saturating_sub(1),
            // An outer region's end has ended it, and said so.
            None => {}
        }
    }

    /// False if no region of that name is open.
    pub fn end_named(&mut self, name: &[u8]) -> bool {
        if self.skipped > 0 {
            self.skipped -= 1;
        } else if let Some(depth) = self.open.iter().rposition(|call| self.nodes[call.node].name == stored(name)) {
            self.end_from(depth);
        } else {
            self.channel.memory().add_shared(header::STRAY_ENDS, 1);
            return false;
        }
        true
    }

    fn end_from(&mut self, depth: usize) {
        self.follow_fork();
        self.skipped = 0;
        while self.open.len() > depth {
            self.end_innermost(self.open.len() == depth + 1);
        }
    }

    #[inline]
    fn end_innermost(&mut self, is_meant: bool) {
        let Some(Call { node, since_ns, .. }) = self.open.pop() else { return };
        let readings = &mut self.readings[self.open.len()];
        self.counters.end(readings);
        let (memory, place, now_ns) = (self.channel.memory(), self.nodes[node].place, monotonic_ns());
        for (index, reading) in readings.iter().enumerate() {
            let amounts = reading.map_or([0, 0, 0, 1], |it| [it.count, it.enabled_ns, it.running_ns, 0]);
            let sums = place + region::SUMS + index * region::SUM_WORDS;
            amounts.into_iter().enumerate().for_each(|(word, amount)| memory.add(sums + word, amount));
        }
        memory.set(place + region::OPEN_SINCE_NS, 0);
        memory.add(place + region::ELAPSED_NS, now_ns - since_ns);
        memory.add(place + region::CALLS, 1);
        memory.add(place + region::UNENDED, (!is_meant).into());
        self.leave_trail(now_ns);
    }

    fn node(&mut self, name: &[u8]) -> Option<usize> {
        let (parent, index) = (self.open.last().map_or(0, |call| call.node), self.nodes.len());
        if let Some(&known) = self.nodes[parent].children.iter().find(|&&child| self.nodes[child].name == name) {
            return Some(known);
        }
        let (memory, own) = (self.channel.memory(), self.lane.filter(|_| index <= MOST_IN_A_LANE)?);
        let place = memory.allocate(region::SUMS + region::SUM_WORDS * self.channel.probes.len())?;
        for (word, bytes) in name.chunks(8).enumerate() {
            memory.set(place + region::NAME + word, bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
        memory.set(place + region::PARENT, self.nodes[parent].place as u64);
        memory.set(place + EARLIER, memory.get(own + lane::LATEST_REGION));
        memory.set(own + lane::LATEST_REGION, place as u64);
        self.nodes.push(Node { place, name: name.into(), children: Vec::new() });
        self.nodes[parent].children.push(index);
        Some(index)
    }

    #[inline]
    fn leave_trail(&self, time_ns: u64) {
        let Some(own) = self.lane.filter(|_| self.channel.wants_trails) else { return };
        let (memory, place) = (self.channel.memory(), self.open.last().map_or(0, |call| self.nodes[call.node].place));
        let steps = memory.get(own + lane::STEPS);
        memory.set(own + lane::TRAIL + steps as usize % TRAIL_ENTRIES, layout::stamp(time_ns) | place as u64);
        memory.set(own + lane::STEPS, steps.wrapping_add(1));
    }

    /// The child of a fork goes on inside the same regions, with a lane and counters of its own.
    #[inline]
    fn follow_fork(&mut self) {
        if self.generation.is_current() {
            return;
        }
        let parent = std::mem::replace(self, Self::new(self.channel));
        for call in &parent.open {
            self.begin(&parent.nodes[call.node].name);
        }
        self.open.iter_mut().zip(&parent.open).for_each(|(own, theirs)| own.ticket = theirs.ticket);
        (self.tickets, self.skipped) = (parent.tickets, self.skipped + parent.skipped);
    }
}

impl Drop for Marker<'_> {
    fn drop(&mut self) {
        let Some(own) = self.lane.filter(|_| self.generation.is_current()) else { return };
        while !self.open.is_empty() {
            self.end_innermost(false);
        }
        self.channel.memory().set(own + lane::IS_TAKEN, 0);
    }
}

fn stored(name: &[u8]) -> &[u8] {
    let name = &name[..name.len().min(8 * NAME_WORDS)];
    name.iter().position(|&byte| byte == 0).map_or(name, |end| &name[..end])
}
