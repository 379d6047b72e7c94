//! What /proc and rusage say that threads have used.

use std::fs;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use procfs::FromRead;
use procfs::process::Stat;
use stallscope_event_syntax::Event;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Figure {
    CpuNs,
    MinorFaults,
    MajorFaults,
    Faults,
    Switches,
    Migrations,
}

/// By `Figure`.
#[derive(Clone, Copy, Default)]
pub(super) struct Figures(pub [u64; 6]);

/// What the children that we reaped used.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub user_and_system_ns: [u64; 2],
    pub figures: Figures,
}

impl Figure {
    /// The one that can stand in for an event.
    pub fn of(event: &Event) -> Option<Self> {
        Some(match event.generic_name().filter(|_| event.is_narrowed || event.modifiers.levels.is_none())? {
            "task-clock" | "cpu-clock" => Self::CpuNs,
            "page-faults" => Self::Faults,
            "minor-faults" => Self::MinorFaults,
            "major-faults" => Self::MajorFaults,
            "context-switches" => Self::Switches,
            "cpu-migrations" => Self::Migrations,
            _ => return None,
        })
    }
}

impl Figures {
    fn new(cpu_ns: u64, [minor, major]: [u64; 2], switches: u64, migrations: u64) -> Self {
        Self([cpu_ns, minor, major, minor + major, switches, migrations])
    }

    pub fn since(self, earlier: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].saturating_sub(earlier.0[index])))
    }

    /// The flag says whether the kernel shows migrations.
    pub fn of_thread(tid: u32) -> Option<(Self, bool)> {
        let read = |name: &str| fs::read(format!("/proc/{tid}/task/{tid}/{name}")).ok();
        let stat = Stat::from_read(&read("stat")?[..]).ok()?;
        let bytes = read("sched").or_else(|| read("status"))?;
        let table = String::from_utf8_lossy(&bytes);
        let field = |name: &str| {
            let pairs = table.lines().skip(1).filter_map(|line| line.split_once(':'));
            pairs.filter(|(key, _)| key.trim() == name).find_map(|(_, value)| value.trim().parse::<f64>().ok())
        };
        let in_ticks = (stat.utime + stat.stime) * 1_000_000_000 / procfs::ticks_per_second();
        let cpu_ns = field("se.sum_exec_runtime").map_or(in_ticks, |milliseconds| (milliseconds * 1e6) as u64);
        let switches = field("nr_switches")
            .or_else(|| Some(field("voluntary_ctxt_switches")? + field("nonvoluntary_ctxt_switches")?))?;
        let migrations = field("se.nr_migrations");
        Some((
            Self::new(cpu_ns, [stat.minflt, stat.majflt], switches as u64, migrations.unwrap_or(0.0) as u64),
            migrations.is_some(),
        ))
    }
}

impl Usage {
    pub fn of_children() -> Self {
        let Ok(usage) = getrusage(UsageWho::RUSAGE_CHILDREN) else { return Self::default() };
        let times = [usage.user_time(), usage.system_time()].map(|time| time.num_nanoseconds() as u64);
        let faults = [usage.minor_page_faults(), usage.major_page_faults()].map(|faults| faults as u64);
        let switches = (usage.voluntary_context_switches() + usage.involuntary_context_switches()) as u64;
        Self { user_and_system_ns: times, figures: Figures::new(times[0] + times[1], faults, switches, 0) }
    }

    pub fn since(self, earlier: Self) -> Self {
        let user_and_system_ns = [0, 1].map(|index| self.user_and_system_ns[index] - earlier.user_and_system_ns[index]);
        Self { user_and_system_ns, figures: self.figures.since(earlier.figures) }
    }
}
