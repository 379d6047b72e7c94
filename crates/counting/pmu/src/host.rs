//! One machine's kernel and PMUs, and small experiments on them.

use std::cell::OnceCell;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use stallscope_catalog::{Catalog, Store};
use stallscope_event_syntax::{Encoding, Event, FindTracefs, Levels, Modifiers, Pool, Resolver, Source};
use stallscope_machine::{Platform, Pmu};
use stallscope_perf_sys::{Counter, Kernel, Linux, Reading, Request, Site};

/// Other programs' events may hold the counters until the kernel rotates them, every 1 to 4 ms.
const PATIENCE: Duration = Duration::from_millis(15);

pub struct Host<K = Linux> {
    pub kernel: K,
    pub root: PathBuf,
    pub pmus: Vec<Pmu>,
    pub catalog: Catalog,
    find_tracefs: FindTracefs,
    platform: OnceCell<Platform>,
    pub(crate) has_slot_shares: OnceCell<bool>,
}

impl Host {
    pub fn live() -> Self {
        let mut host = Self::new(Linux, Path::new("/"), stallscope_perf_sys::find_tracefs);
        host.catalog.stores = Store::all();
        host
    }
}

impl<K: Kernel> Host<K> {
    pub fn new(kernel: K, root: &Path, find_tracefs: FindTracefs) -> Self {
        let (pmus, catalog) = (Pmu::all(root), Catalog::of_machine(root));
        let (platform, has_slot_shares) = Default::default();
        Self { kernel, root: root.into(), pmus, catalog, find_tracefs, platform, has_slot_shares }
    }

    pub fn platform(&self) -> &Platform {
        self.platform.get_or_init(|| Platform::read(&self.root))
    }

    pub fn cores(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus.iter().filter(|pmu| pmu.is_core)
    }

    pub fn resolver(&self) -> Resolver<'_> {
        Resolver { pmus: &self.pmus, find_tracefs: self.find_tracefs, catalog: &self.catalog }
    }

    pub fn event(&self, name: &str) -> Option<Event> {
        self.resolver().one(name).ok()
    }

    /// Whether a counter is taken for good. Arm kernels have the setting too, but use a timer.
    pub fn watchdog_holds_a_counter(&self) -> bool {
        self.cores().any(|pmu| pmu.name.starts_with("cpu")) && self.platform().has_nmi_watchdog
    }

    /// Whether this user may count at all at `site`, at these levels.
    pub fn may_count(&self, levels: Levels, site: Site) -> io::Result<()> {
        let modifiers = Modifiers { levels: Some(levels), ..Modifiers::default() };
        self.kernel.open(&Request::new(&Encoding::dummy(), modifiers), site, None).map(drop)
    }

    /// Leaves the kernel out of events that did not ask for it, if this user may not count it.
    pub fn narrow_to_what_is_allowed(&self, events: &mut [Event]) {
        let is_denied = |levels| self.may_count(levels, Site::THIS_THREAD).is_err();
        if is_denied(Levels::KERNEL) && !is_denied(Levels::USER) {
            let is_open = |event: &&mut Event| {
                event.modifiers.levels.is_none()
                    && event.pool() != Pool::Uncore
                    && !matches!(event.source, Source::Absent(_))
            };
            events.iter_mut().filter(is_open).for_each(Event::narrow_to_user);
        }
    }

    /// What an event counts in a little work on this thread. None if it cannot be made to run.
    pub fn try_alone(&self, encoding: &Encoding) -> Option<Reading> {
        let open = |levels| {
            let request = Request::new(encoding, Modifiers { levels, ..Modifiers::default() });
            self.kernel.open(&request, Site::THIS_THREAD, None).ok()
        };
        let counter = open(None).or_else(|| open(Some(Levels::USER)))?;
        self.run_once(&counter, encoding).flatten()
    }

    /// Works until a group has run. None if the trial cannot be held, and Some(None) if it never ran.
    pub(crate) fn run_once(&self, leader: &K::Counter, encoding: &Encoding) -> Option<Option<Reading>> {
        leader.set_enabled(true).ok()?;
        let (started, cpus) = (Instant::now(), encoding.cpus.as_deref().filter(|_| encoding.pool == Pool::Core));
        loop {
            let is_last = started.elapsed() > PATIENCE;
            self.kernel.exercise(cpus).then_some(())?;
            let reading = leader.read().ok()?.filter(|reading| reading.running_ns > 0);
            if reading.is_some() || is_last {
                return Some(reading);
            }
        }
    }

    /// Whether it counts nothing in work that moves nearly every event.
    pub fn is_silent(&self, event: &Event) -> bool {
        event.encodings().iter().all(|encoding| self.try_alone(encoding).is_some_and(|reading| reading.count == 0))
    }

    /// A virtual PMU can open any event and count nothing.
    pub fn pmu_is_dead(&self) -> bool {
        self.event("instructions").is_some_and(|instructions| self.is_silent(&instructions))
    }
}
