//! Counts the same events in the regions that a command names.

use std::time::Duration;

use stallscope_pmu::{Group, Host, ThreadCounters};
use stallscope_readings::{Count, Note, Place, Reason, RegionCounts};
use stallscope_region_channel::{Listener, RegionTotals};

use super::{Options, Target};
use crate::counted::Counted;

pub(super) struct Regions {
    pub listener: Listener,
    thread_counters: ThreadCounters,
}

impl Regions {
    pub fn offer(host: &Host, options: &Options, groups: &[Group]) -> Option<Self> {
        let thread_counters =
            (options.target == Target::Command).then(|| ThreadCounters::new(host, &options.events, groups))?;
        Some(Self { listener: Listener::open(&thread_counters.probes, false)?, thread_counters })
    }

    pub fn add_to(mut self, mut counted: Counted, host: &Host, options: &Options) -> Counted {
        let heard = self.listener.heard();
        counted.table.notes.extend(crate::region_notes::notes(&heard, false).map(|gap| Note::general(gap.to_string())));
        if heard.regions.is_empty() {
            return counted;
        }
        if options.delay != Some(Duration::ZERO) || options.control.is_some() {
            counted.table.notes.push(Note::general("Regions are counted all the time, whatever -D and --control say."));
        }
        self.thread_counters.vet(host, &options.events);
        let counts = |RegionTotals { path, calls, times_ns, readings, .. }| {
            let times_ns = times_ns.iter().map(|[ended_ns, _]| *ended_ns);
            let (longest_ns, place) = (times_ns.clone().max().unwrap_or(0), Place::Region(path.clone()));
            let mut table = self.thread_counters.table(&readings, longest_ns, &place, options.scales);
            table.rows.iter_mut().filter(|_| calls == 0).for_each(|row| row.count = Count::missing(Reason::StillOpen));
            let (threads, thread_ns) = (times_ns.len(), times_ns.map(|time| time as f64).sum());
            RegionCounts { path, calls: calls as f64, threads, thread_ns, table }
        };
        Counted { regions: heard.regions.into_iter().map(counts).collect(), ..counted }
    }
}
