//! One CPU's buffer of Arm's SPE, read as ordinary samples.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use stallscope_perf_data::spe::{Clock, Piece, Trace};
use stallscope_perf_data::{Attr, Body, Events, Raw, Record, records};
use stallscope_perf_sys::{Event, Kernel, Linux, Request, Ring, Site, TraceBuffer};
use stallscope_pmu::Sampler;

/// The ring has a record for each time that a thread leaves the CPU, and the rest of the bytes are for packets.
const RING_SHARE: usize = 4;

pub(super) struct SpeBuffer {
    buffer: TraceBuffer,
    trace: Trace,
    cpu: u32,
    /// The events that write to it.
    writers: Vec<Event>,
}

impl SpeBuffer {
    /// `first` is the first event that will write to it. Past the limit on locked memory, the error is ENOMEM.
    pub fn open(sampler: &Sampler, first: &Event, cpu: u32, bytes: usize) -> io::Result<Self> {
        // Only an event of the same PMU can own the buffer. This one stays off, and on our thread it outlives the others.
        let request = Request { inherit: false, ..sampler.request(false) };
        let owner =
            Linux.open(&request, Site::ThreadOnCpu(0, cpu), None).or_else(|error| match error.raw_os_error() {
                // A thread can have only one such event on a CPU, so ours is the one that is sampled.
                Some(libc::EBUSY) => first.try_clone(),
                _ => Err(error),
            })?;
        let buffer = Ring::map(owner, bytes / RING_SHARE).and_then(|ring| TraceBuffer::map(ring, bytes / 2));
        let buffer = buffer.map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))?;
        let (mut events, attr) = (Events::default(), Attr::parse(&request.described(true)));
        events.add(attr.unwrap_or_default(), [first.id()?]).map_err(io::Error::other)?;
        let mut trace = Trace::of(&mut events, 0, midr_of(cpu)).ok_or(io::ErrorKind::Unsupported)?;
        // The ticks convert to perf's own clock alone.
        let clock = buffer.clock().filter(|_| !sampler.layout.is_monotonic);
        trace.clock = clock.map(|([shift, multiplier, zero_ns], narrow)| Clock { shift, multiplier, zero_ns, narrow });
        Ok(Self { buffer, trace, cpu, writers: Vec::new() })
    }

    pub fn adopt(&mut self, event: &Event) -> io::Result<()> {
        if event.id()? != self.buffer.ring.owner().id()? {
            event.write_to(self.buffer.ring.owner())?;
        }
        event.try_clone().map(|writer| self.writers.push(writer))
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.buffer.ring.owner().as_fd()
    }

    /// Passes on the samples, and the records that say that some are missing.
    pub fn drain(&mut self, visit: &mut impl FnMut(&[u8])) {
        let (mut filled, mut has_stopped) = (Vec::new(), false);
        self.buffer.ring.drain(|bytes| {
            let Some(raw) = Raw::first_of(bytes) else { return };
            self.trace.hear(raw);
            if let Some(Record { body: Body::Trace { place, was_full }, .. }) = Record::parse(raw, &Attr::default()) {
                filled.push(place);
                has_stopped |= was_full;
                was_full.then(|| visit(bytes));
            }
        });
        let mut samples = Vec::new();
        for place in filled {
            let piece = Piece { offset: place.start, cpu: self.cpu, tid: 0 };
            self.trace.translate(piece, &self.buffer.take(place), &mut samples);
        }
        let mut rest = &samples[..];
        records(&samples).filter_map(|raw| rest.split_off(..raw.size())).for_each(visit);
        // One that stays off costs samples, which the record has said.
        self.writers.iter().filter(|_| has_stopped).for_each(|writer| _ = writer.set_enabled(true));
    }
}

/// 0 if it is not known, and the levels then come from the events that all cores have.
fn midr_of(cpu: u32) -> u32 {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1");
    let text = stallscope_machine::read_trimmed(path.as_ref()).unwrap_or_default();
    u32::from_str_radix(text.trim_start_matches("0x"), 16).unwrap_or(0)
}
