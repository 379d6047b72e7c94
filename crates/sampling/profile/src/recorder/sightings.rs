//! Has the data of hot instructions named while the program runs, since its pointers are gone afterwards.
//!
//! A thread of its own does that, so that reading debug information holds up no sample.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use nix::time::{ClockId, clock_gettime};
use stallscope_evidence::{Frame, ImageId, Mapping, ModuleId, Sighting};
use stallscope_machine::Arch;
use stallscope_variables::{Inspector, Look, Mapped};

use crate::Library;

/// An instruction is looked at whenever its samples have doubled, and at least once in so many.
const LONGEST_GAP: u32 = 256;
const MOST_WAITING: usize = 16;
const MOST_COUNTED: usize = 1 << 16;
const MOST_SIGHTINGS: usize = 20_000;
/// By then the heap may have little to do with a sample's registers.
const STALE: Duration = Duration::from_millis(50);
/// The thread may use this much CPU time, and then this part of the elapsed time.
const ALLOWANCE: (Duration, f64) = (Duration::from_millis(200), 0.01);

type Found = IndexMap<(ImageId, Sighting), u32>;

struct Request {
    pid: u32,
    image: ImageId,
    look: Look,
}

#[derive(Default)]
pub(super) struct Sightings {
    counts: foldhash::HashMap<Frame, u32>,
    /// Each module has its file of debug information, if its variables are the user's.
    debug_files: HashMap<ModuleId, Option<Arc<File>>>,
    worker: Option<(SyncSender<Request>, JoinHandle<Found>)>,
}

/// The parts of a sample that a look needs.
pub(super) struct Sampled<'a> {
    pub pid: u32,
    pub image: (ImageId, &'a [Mapping]),
    pub frames: &'a [Frame],
    pub ip: u64,
    pub registers: &'a [u64],
    pub stack: &'a [u8],
}

impl Sightings {
    pub fn consider(&mut self, arch: Arch, library: &Library, sample: Sampled) -> Option<()> {
        let (&leaf, (image, mappings)) = (sample.frames.first()?, sample.image);
        if self.counts.len() > MOST_COUNTED {
            self.counts.clear();
        }
        let samples = *self.counts.entry(leaf).and_modify(|count| *count = count.wrapping_add(1)).or_insert(1);
        (samples > 1 && (samples.is_power_of_two() || samples.is_multiple_of(LONGEST_GAP))).then_some(())?;
        let (due, until) = (samples.min(LONGEST_GAP).ilog2() + samples / LONGEST_GAP, Some(Instant::now() + STALE));

        let used =
            mappings.iter().rev().filter(|mapping| sample.frames.iter().any(|frame| frame.module == mapping.module));
        let modules = Vec::from_iter(used.filter_map(|&mapping| {
            let debug =
                self.debug_files.entry(mapping.module).or_insert_with(|| library.users_debug_file(mapping.module));
            Some(Mapped { mapping, binary: library.binary(mapping.module)?.file.open()?, debug: debug.clone() })
        }));
        modules.iter().any(|mapped| mapped.debug.is_some()).then_some(())?;
        let (address, code) = library.entries[leaf.module.index()].module.code_at(leaf.address)?;
        let code = (Frame { address, ..leaf }, code.into());
        let look = Look {
            due,
            until,
            ip: sample.ip,
            registers: sample.registers.into(),
            stack: sample.stack.into(),
            code,
            modules,
        };
        if self.worker.is_none() {
            let (sender, requests) = sync_channel(MOST_WAITING);
            let thread = thread::Builder::new().name("data-namer".into()).spawn(move || work(arch, &requests));
            self.worker = Some((sender, thread.ok()?));
        }
        self.worker.as_ref()?.0.try_send(Request { pid: sample.pid, image, look }).ok()
    }

    pub fn finish(self) -> impl Iterator<Item = (ImageId, Sighting)> {
        let found = self.worker.and_then(|(sender, thread)| {
            drop(sender);
            thread.join().ok()
        });
        found.into_iter().flatten().map(|((image, sighting), times)| (image, Sighting { times, ..sighting }))
    }
}

fn work(arch: Arch, requests: &Receiver<Request>) -> Found {
    let (mut inspector, mut found, started) = (Inspector::new(arch), IndexMap::<_, u32>::new(), Instant::now());
    let used = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from);
    for Request { pid, image, look } in requests {
        let is_due = look.until > Some(Instant::now()) && used() < ALLOWANCE.0 + started.elapsed().mul_f64(ALLOWANCE.1);
        let sightings = if is_due { inspector.look(&look, pid) } else { Vec::new() };
        for sighting in sightings.into_iter().take(MOST_SIGHTINGS.saturating_sub(found.len())) {
            *found.entry((pid, image, sighting)).or_default() += 1;
        }
    }
    let mut completed = Found::new();
    for ((pid, image, sighting), times) in found {
        *completed.entry((image, inspector.complete(pid, sighting))).or_default() += times;
    }
    completed
}
