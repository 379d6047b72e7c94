//! Gives each operation its thread and its time, from the records that the kernel writes beside the packets.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::sources::data_source;
use super::{Operation, operations};
use crate::encode::{mode_bits, record, words};
use crate::fields::Fields;
use crate::sample_bit::*;
use crate::{Attr, Body, Events, Raw, Record, kind, misc};

/// The fields that also end the event's other records, and so must stay as they are.
const SHARED_FIELDS: u64 = TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER;
const NOBODY: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub struct Trace {
    /// Those whose records it hears.
    events: Events,
    attr: Attr,
    id: u64,
    midr: u32,
    /// Without it, an operation has the time at which its stretch of the buffer ended.
    pub clock: Option<Clock>,
    by_cpu: HashMap<u32, Marks>,
    process_of: HashMap<u32, u32>,
}

/// Turns ticks into the time of perf's records. The kernel's page for an event has these figures.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub shift: u64,
    pub multiplier: u64,
    pub zero_ns: u64,
    /// A counter of fewer than 64 bits has a recent value, and the mask of its bits.
    pub narrow: Option<(u64, u64)>,
}

/// Where some packets lay in their buffer, and whose buffer it is: a CPU's, or with `u32::MAX` for that, a thread's.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub offset: u64,
    pub cpu: u32,
    pub tid: u32,
}

#[derive(Clone, Debug, Default)]
struct Marks {
    /// The offsets at which stretches of the buffer end. An event for threads ends one whenever its thread leaves the CPU.
    stretches: VecDeque<(u64, Moment)>,
    /// The threads that came onto the CPU.
    arrivals: VecDeque<Moment>,
}

#[derive(Clone, Copy, Debug)]
struct Moment {
    time_ns: u64,
    tid: u32,
}

impl Trace {
    /// Gives the SPE event among `events` the layout of the samples that will be made. None if they could not be told
    /// from other events' samples.
    pub fn of(events: &mut Events, event: usize, midr: u32) -> Option<Self> {
        let (is_alone, id) = (events.all.len() == 1, events.first_id(event));
        let attr = &mut events.all.get_mut(event)?.attr;
        let id = id.filter(|_| attr.samples(IDENTIFIER)).or(is_alone.then_some(0))?;
        attr.sample_type = attr.sample_type & SHARED_FIELDS | IP | ADDR | WEIGHT | DATA_SRC;
        let (attr, by_cpu, process_of) = (*attr, HashMap::default(), HashMap::default());
        Some(Self { events: events.clone(), attr, id, midr, clock: None, by_cpu, process_of })
    }

    /// Takes any record, in the order in which each CPU wrote them.
    pub fn hear(&mut self, raw: Raw) {
        if raw.kind == kind::TIME_CONVERSION {
            self.clock = Clock::parse(raw.body);
        } else if let Some(Record { time_ns, pid, tid, body }) = self.events.record(raw) {
            self.process_of.insert(tid, pid);
            let marks = self.by_cpu.entry(self.events.cpu_of_record(raw).unwrap_or(NOBODY)).or_default();
            match body {
                Body::SwitchIn => marks.arrivals.push_back(Moment { time_ns, tid }),
                Body::Trace { place, .. } => marks.stretches.push_back((place.end, Moment { time_ns, tid })),
                _ => {}
            }
        }
    }

    /// Adds a sample to `out` for each whole record. Returns how many bytes those took.
    pub fn translate(&mut self, piece: Piece, bytes: &[u8], out: &mut Vec<u8>) -> usize {
        let mut taken = 0;
        for (operation, end) in operations(bytes) {
            let moment = self.moment_of(&operation, Piece { offset: piece.offset.saturating_add(end as u64), ..piece });
            out.extend(self.sample(&operation, moment, piece.cpu));
            taken = end;
        }
        taken
    }

    fn moment_of(&mut self, operation: &Operation, Piece { offset, cpu, tid }: Piece) -> Moment {
        let Marks { stretches, arrivals } = self.by_cpu.entry(cpu).or_default();
        // The last of each is kept, since packets can be read just before the record that describes them.
        while stretches.len() > 1 && stretches[0].0 < offset {
            stretches.pop_front();
        }
        let stretch = stretches.front().map(|(_, moment)| *moment);
        let exact_ns = self.clock.zip(operation.timestamp).map(|(clock, ticks)| clock.time_ns(ticks));
        let has_come = |arrival: &&Moment| exact_ns.is_some_and(|time_ns| arrival.time_ns <= time_ns);
        while arrivals.get(1).filter(has_come).is_some() {
            arrivals.pop_front();
        }
        let running = arrivals.front().filter(has_come).copied().or(stretch).filter(|_| cpu != NOBODY);
        // A kernel that keeps no thread in the register leaves 0 there. In a container, it holds the host's number.
        let named =
            operation.context.filter(|tid| *tid != 0 && (running.is_none() || self.process_of.contains_key(tid)));
        Moment {
            time_ns: exact_ns.or(stretch.map(|moment| moment.time_ns)).unwrap_or(0),
            tid: named.or(running.map(|moment| moment.tid)).unwrap_or(tid),
        }
    }

    fn sample(&self, operation: &Operation, Moment { time_ns, tid }: Moment, cpu: u32) -> Vec<u8> {
        let pid = self.process_of.get(&tid).copied().unwrap_or(tid);
        // The time until issue is a wait for other instructions, and says nothing of this one's data.
        let cycles = operation.total_cycles.unwrap_or(0).saturating_sub(operation.issue_cycles.unwrap_or(0));
        let fields = [
            (IDENTIFIER, self.id),
            (IP, operation.ip),
            (TID, u64::from(pid) | u64::from(tid) << 32),
            (TIME, time_ns),
            (ADDR, operation.address.unwrap_or(0)),
            (ID, self.id),
            (STREAM_ID, self.id),
            (CPU, cpu.into()),
            (WEIGHT, cycles),
            (DATA_SRC, data_source(operation, self.midr)),
        ];
        let present = Vec::from_iter(fields.into_iter().filter(|(bit, _)| self.attr.samples(*bit)).map(|(_, it)| it));
        record(kind::SAMPLE, mode_bits(operation.mode) | misc::EXACT_IP, &words(&present))
    }
}

impl Clock {
    fn parse(body: &[u8]) -> Option<Self> {
        let mut fields = Fields(body);
        let (shift, multiplier, zero_ns) = (fields.u64()?, fields.u64()?, fields.u64()?);
        // An older perf ends the record here.
        let (narrow, is_narrow) = (fields.u64().zip(fields.u64()), fields.bytes(2).is_some_and(|flags| flags[1] != 0));
        Some(Self { shift, multiplier, zero_ns, narrow: narrow.filter(|_| is_narrow) }).filter(|_| multiplier != 0)
    }

    fn time_ns(self, ticks: u64) -> u64 {
        let ticks = self.narrow.map_or(ticks, |(recent, mask)| recent.wrapping_add(ticks.wrapping_sub(recent) & mask));
        self.zero_ns.wrapping_add(((u128::from(ticks) * u128::from(self.multiplier)) >> self.shift.min(127)) as u64)
    }
}
