//! Turns an errno, which has a dozen possible causes, into the one that applies. It asks the kernel.

use std::io;

use libc::{EACCES, EINVAL, EMFILE, ENFILE, ENODEV, ENOENT, ENOSPC, ENOSYS, ENXIO, EOPNOTSUPP, EPERM};
use stallscope_event_syntax::{Absence, Encoding, Event, Levels, Modifiers, Pool, Role, Source};
use stallscope_perf_sys::{Kernel, Request, Site};
use stallscope_readings::{Need, Reason};

use crate::Host;

impl<K: Kernel> Host<K> {
    pub(crate) fn explain_absence(&self, absence: &Absence) -> Reason {
        let own: Vec<String> = self.cores().map(|pmu| pmu.name.clone()).collect();
        match absence {
            Absence::Tracefs(gap) => Reason::Tracefs(*gap),
            Absence::Pmu { is_core: true, .. } if own.is_empty() => self.no_pmu(),
            Absence::Pmu { name, is_core: true } => Reason::ForeignPmu { name: name.clone(), own },
            Absence::Pmu { name, .. } => {
                Reason::NoSuchPmu { name: name.clone(), is_virtual: self.platform().is_virtual }
            }
        }
    }

    /// Why an event would give no count at `site`, found by opening it and trying it.
    pub fn obstacle(&self, event: &Event, site: Site) -> Option<Reason> {
        if let Source::Absent(absence) = &event.source {
            return Some(self.explain_absence(absence));
        }
        let refusals: Option<Vec<Reason>> =
            event.encodings().iter().map(|encoding| self.refusal_at(event, encoding, site)).collect();
        refusals.and_then(|refusals| refusals.into_iter().next()).or_else(|| {
            let is_silent = event.pool() == Pool::Core && self.is_silent(event);
            is_silent.then(|| if self.pmu_is_dead() { Reason::DeadPmu } else { Reason::Silent })
        })
    }

    /// Why an event would not open for this user in its usual place. It is not run.
    pub fn quick_obstacle(&self, event: &Event) -> Option<Reason> {
        let mut event = [event.clone()];
        self.narrow_to_what_is_allowed(&mut event);
        match (&event[0].source, event[0].encodings().first()) {
            (Source::Absent(absence), _) => Some(self.explain_absence(absence)),
            (_, encoding) => {
                let cpu =
                    encoding?.cpus.as_ref().and_then(|cpus| cpus.first()).filter(|_| event[0].pool() == Pool::Uncore);
                self.refusal_at(&event[0], encoding?, cpu.map_or(Site::THIS_THREAD, |cpu| Site::Cpu(*cpu)))
            }
        }
    }

    pub fn refusal_at(&self, event: &Event, encoding: &Encoding, site: Site) -> Option<Reason> {
        self.objection(event).or_else(|| {
            let open = |encoding: &Encoding, leader: Option<&K::Counter>| {
                self.kernel.open(&Request::new(encoding, event.modifiers), site, leader)
            };
            let leader = encoding.needed_leader().map(|leader| open(&leader, None)).transpose();
            let error = leader.and_then(|leader| open(encoding, leader.as_ref())).err()?;
            Some(self.explain(event, encoding, site, &error, [0, 0]))
        })
    }

    /// For an event that would open and read a false 0.
    pub(crate) fn objection(&self, event: &Event) -> Option<Reason> {
        event.has_role(Role::OnlySamples).then_some(Reason::OnlySamples).or_else(|| self.hidden_in_kernel(event))
    }

    /// For an event that happens only where this user may not look.
    pub(crate) fn hidden_in_kernel(&self, event: &Event) -> Option<Reason> {
        (event.is_narrowed && event.happens_only_in_kernel()).then(|| self.paranoid(Need::Kernel))
    }

    /// `descriptors` is how many are needed in all, and their limit.
    pub(crate) fn explain(
        &self,
        event: &Event,
        encoding: &Encoding,
        site: Site,
        error: &io::Error,
        descriptors: [u64; 2],
    ) -> Reason {
        let errno = error.raw_os_error().unwrap_or(0);
        let opens_bare = |site| self.kernel.open(&Request::new(encoding, Modifiers::default()), site, None).is_ok();
        // No permission would help where there is nothing to count with.
        let lacks_pmu = encoding.pool == Pool::Core && self.cores().next().is_none();
        match errno {
            _ if lacks_pmu && (errno == ENOENT || !self.pmus.is_empty()) => self.no_pmu(),
            EMFILE | ENFILE => Reason::Descriptors { needed: descriptors[0], limit: descriptors[1] },
            EACCES | EPERM | ENOSYS => self.explain_denial(event.modifiers.levels, site),
            _ if matches!(site, Site::CgroupOnCpu(_, cpu) if opens_bare(Site::Cpu(cpu)) && !opens_bare(site)) => {
                Reason::NoCgroupEvents
            }
            ENOSPC if encoding.breakpoint_access != 0 => Reason::NoBreakpoint,
            EINVAL if event.is_narrowed && encoding.pmu == "msr" => self.paranoid(Need::Kernel),
            EINVAL | EOPNOTSUPP if event.modifiers != Modifiers::default() && opens_bare(site) => Reason::CannotFilter,
            ENOENT | EINVAL | EOPNOTSUPP | ENXIO | ENODEV
                if encoding.pool == Pool::Core && event.generic_name().is_some() =>
            {
                Reason::NoMapping { pmu: encoding.pmu.clone(), alternative: self.alternative(event) }
            }
            _ => Reason::Rejected(error.to_string()),
        }
    }

    fn explain_denial(&self, levels: Option<Levels>, site: Site) -> Reason {
        let need = match levels {
            _ if site.is_cpu_wide() => Need::WholeCpus,
            Some(Levels { kernel: true, .. }) => Need::Kernel,
            _ => Need::OwnProcesses,
        };
        let is_denied = |levels, site| self.may_count(levels, site).is_err();
        match self.may_count(Levels::USER, Site::THIS_THREAD).map_err(|error| error.raw_os_error()) {
            Err(Some(EPERM | ENOSYS)) if self.platform().has_seccomp_filter => Reason::Seccomp,
            Err(Some(ENOSYS)) => Reason::NoPerfEvents,
            Err(_) => self.paranoid(need),
            Ok(()) if is_denied(Levels::USER, site) && site.is_cpu_wide() => self.paranoid(need),
            Ok(()) if is_denied(Levels::USER, site) => Reason::OutOfReach,
            Ok(()) if is_denied(Levels::KERNEL, site) => self.paranoid(Need::Kernel),
            Ok(()) => Reason::Forbidden,
        }
    }

    /// Why an event that was open and switched on never got a counter.
    pub(crate) fn explain_starvation(&self, event: &Event) -> Reason {
        match event.modifiers.pinned {
            true => Reason::PinnedOut,
            // With the PMU to itself it runs, so there was only too little time.
            false if event.encodings().iter().all(|encoding| self.try_alone(encoding).is_some()) => {
                Reason::NeverScheduled
            }
            false if event.pool() == Pool::Core && self.watchdog_holds_a_counter() => Reason::Watchdog,
            false => Reason::NeverScheduled,
        }
    }

    fn no_pmu(&self) -> Reason {
        Reason::NoPmu { recipe: self.platform().is_virtual.then_some(self.platform().pmu_recipe) }
    }

    fn paranoid(&self, need: Need) -> Reason {
        match self.platform().paranoid {
            Some(level) if level > need.level() => Reason::Paranoid { level, need },
            Some(_) => Reason::Forbidden,
            None => Reason::NoPerfEvents,
        }
    }

    /// The closest generic event that does count here.
    fn alternative(&self, event: &Event) -> Option<String> {
        let name = event.generic_name()?;
        let as_loads = name.replace("prefetches", "loads").replace("prefetch", "load").replace("store", "load");
        let broader = match name {
            "branch-load-misses" => "branch-misses",
            "branch-loads" => "branches",
            _ if name.contains("cycles") => "cycles",
            _ if name.contains("branch") || name.contains("TLB") => return None,
            _ if name.ends_with("misses") => "cache-misses",
            _ => "cache-references",
        };
        let counts = |other: &String| {
            let works = |other: Event| other.encodings().iter().all(|encoding| self.try_alone(encoding).is_some());
            other != name && self.event(other).is_some_and(works)
        };
        [as_loads, broader.into()].into_iter().find(counts)
    }
}
