//! Counts that the kernel keeps for every thread anyway, for when perf events may not count them.
//!
//! /proc forgets a thread when it ends, so it is read often, and the CPU time that was never seen
//! tells how much was missed. For a whole command, rusage has all but the migrations exactly.

use std::collections::{HashMap, HashSet};

use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use stallscope_pmu::{Meter, Span, Subject};
use stallscope_readings::{Count, Note, Place, Reason, Table, Value};

use super::Target;
use super::figures::{Figure, Figures, Usage};
use super::run::Run;
use stallscope_process::clock::{MILLISECOND, nanoseconds, own_cpu_ns};
use stallscope_process::tree;

const LOOK_GAPS_NS: [u64; 2] = [10 * MILLISECOND, 100 * MILLISECOND];
/// Looking takes at most one part in this many of one CPU.
const LOOK_COST_DIVISOR: u64 = 100;
/// The clocks are read at slightly different moments.
const TOLERATED_UNSEEN: (u64, f64) = (MILLISECOND, 0.02);

#[derive(Clone, Default)]
struct Sums {
    /// For the whole, and for each thread that has a row.
    seen: HashMap<Option<u32>, Figures>,
    unseen_ns: u64,
}

pub(super) struct Ledger {
    /// Events with their figure, and why perf events failed.
    served: Vec<(usize, Figure, Reason)>,
    /// The threads that were there at first, and the processes whose later ones count too.
    first_threads: Vec<u32>,
    roots: Vec<u32>,
    /// Children that were there at first, which perf events would not count either.
    strangers: HashSet<u32>,
    threads: HashMap<u32, Figures>,
    process_clocks: HashMap<u32, u64>,
    all_cpu_ns: u64,
    running: Sums,
    before: Sums,
    now: Sums,
    is_on: bool,
    /// What a command had used before its exec, as long as rusage would cover just what we count.
    head_start: Option<Figures>,
    exact: Option<Figures>,
    shows_migrations: bool,
    next_look_ns: u64,
}

impl Ledger {
    /// None if it has nothing to stand in for.
    pub fn for_refused(meter: &Meter, run: &Run) -> Option<Self> {
        let options = run.options;
        let served = options
            .events
            .iter()
            .enumerate()
            .filter_map(|(index, event)| Some((index, Figure::of(event)?, meter.refusal(index)?.clone())));
        let served = Some(Vec::from_iter(served)).filter(|served| !served.is_empty())?;
        let Subject::Threads(threads) = options.target.subject(run.pid()) else { return None };
        let roots = match &options.target {
            Target::Command if options.inherit => {
                // Orphans become ours, or their time would be lost to both /proc and rusage.
                let _ = nix::sys::prctl::set_child_subreaper(true);
                vec![std::process::id()]
            }
            Target::Processes(pids) if options.inherit => pids.clone(),
            _ => Vec::new(),
        };
        let first_threads: Vec<u32> = threads.into_iter().map(|(tid, _)| tid).collect();
        let below = roots.iter().flat_map(|&root| tree::threads_under(root));
        let strangers = below.filter(|(_, tid)| first_threads.binary_search(tid).is_err()).map(|(pid, _)| pid);
        let strangers = strangers.filter(|pid| !roots.contains(pid)).collect();
        let (threads, process_clocks, [running, before, now]) = Default::default();
        let mut ledger = Self {
            served,
            first_threads,
            roots,
            strangers,
            threads,
            process_clocks,
            all_cpu_ns: 0,
            running,
            before,
            now,
            is_on: false,
            head_start: None,
            exact: None,
            shows_migrations: false,
            next_look_ns: LOOK_GAPS_NS[0],
        };
        ledger.switch(run.is_on());
        let command = run.pid().filter(|_| run.starts_at_exec() && options.inherit);
        ledger.head_start = command.and_then(|pid| ledger.threads.get(&pid).copied());
        (!ledger.threads.is_empty()).then_some(ledger)
    }

    pub fn next_look_ns(&self) -> u64 {
        self.next_look_ns
    }

    pub fn look_and_plan(&mut self, now_ns: u64) {
        let before_ns = own_cpu_ns();
        self.look();
        let gap_ns = (now_ns / 50).clamp(LOOK_GAPS_NS[0], LOOK_GAPS_NS[1]);
        self.next_look_ns = now_ns + gap_ns.max((own_cpu_ns() - before_ns) * LOOK_COST_DIVISOR);
    }

    pub fn switch(&mut self, on: bool) {
        self.look();
        (self.is_on, self.head_start) = (on, None);
    }

    pub fn read(&mut self) {
        self.look();
        self.before = std::mem::replace(&mut self.now, self.running.clone());
    }

    /// Takes what the command used, once it is reaped.
    pub fn close(&mut self, usage: Usage) {
        self.exact = self.head_start.map(|head_start| usage.figures.since(head_start));
        let [all_ns, seen_ns] =
            [self.exact.unwrap_or_default(), self.now.of(None)].map(|it| it.0[Figure::CpuNs as usize]);
        // Nobody waited for some child, or one still runs, so rusage lacks what /proc has shown.
        self.exact.take_if(|_| seen_ns > all_ns + TOLERATED_UNSEEN.0.max((all_ns as f64 * TOLERATED_UNSEEN.1) as u64));
        self.now.unseen_ns = self.now.unseen_ns.max(all_ns.saturating_sub(seen_ns));
    }

    fn look(&mut self) {
        let below = self.roots.iter().flat_map(|&root| tree::threads_under(root));
        let below: Vec<(u32, u32)> = below.filter(|(pid, _)| !self.strangers.contains(pid)).collect();
        // A process's clock includes its dead threads. Read first, it cannot run ahead of the live ones.
        for (pid, _) in below.iter().filter(|(pid, tid)| pid == tid) {
            let Ok(time) = clock_getcpuclockid(Pid::from_raw(*pid as i32)).and_then(clock_gettime) else { continue };
            let earlier_ns = self.process_clocks.insert(*pid, nanoseconds(time.into())).unwrap_or(0);
            self.all_cpu_ns += if self.is_on { nanoseconds(time.into()).saturating_sub(earlier_ns) } else { 0 };
        }
        let tids: HashSet<u32> = below.iter().map(|(_, tid)| *tid).chain(self.first_threads.iter().copied()).collect();
        self.threads.retain(|tid, _| tids.contains(tid));
        self.process_clocks.retain(|pid, _| tids.contains(pid));
        for tid in tids {
            let Some((figures, shows_migrations)) = Figures::of_thread(tid) else { continue };
            self.shows_migrations |= shows_migrations;
            let growth = figures.since(self.threads.insert(tid, figures).unwrap_or_default());
            let own_row = self.first_threads.binary_search(&tid).is_ok().then_some(Some(tid));
            for row in own_row.into_iter().chain([None]).filter(|_| self.is_on) {
                let sums = self.running.seen.entry(row).or_default();
                sums.0.iter_mut().zip(growth.0).for_each(|(sum, growth)| *sum += growth);
            }
        }
        let seen_ns = self.running.of(None).0[Figure::CpuNs as usize];
        self.running.unseen_ns = self.running.unseen_ns.max(self.all_cpu_ns.saturating_sub(seen_ns));
    }

    /// Replaces the rows that perf events left without a value.
    pub fn fill_in(&self, table: &mut Table, span: Span, scales: bool) {
        for (event, figure, refusal) in &self.served {
            for row in table.rows.iter_mut().filter(|row| row.event == *event) {
                let tid = if let Place::Thread { tid, .. } = row.place { Some(tid) } else { None };
                row.count = match span {
                    Span::Total if table.elapsed_ns == 0 => Count::missing(Reason::NeverOn),
                    Span::Interval if table.elapsed_ns == 0 => Count::missing(Reason::Off),
                    _ => self.count(*figure, tid, span, scales),
                };
            }
            table.notes.push(Note::on(*event, format!("taken from rusage and /proc ({}).", refusal.brief())));
        }
    }

    fn count(&self, figure: Figure, tid: Option<u32>, span: Span, scales: bool) -> Count {
        let nothing = Sums::default();
        let earlier = if span == Span::Interval { &self.before } else { &nothing };
        let figures = self.now.of(tid).since(earlier.of(tid));
        let (number, seen_ns) = (figures.0[figure as usize] as f64, figures.0[Figure::CpuNs as usize]);
        let unseen_ns = if tid.is_none() { self.now.unseen_ns - earlier.unseen_ns } else { 0 };
        let all_ns = seen_ns + unseen_ns;
        let coverage = seen_ns as f64 / all_ns as f64;
        match (figure, self.exact.filter(|_| span == Span::Total)) {
            (Figure::Migrations, _) if !self.shows_migrations => Count::missing(Reason::NoSchedulerStatistics),
            (_, Some(exact)) if figure != Figure::Migrations => {
                Count::measured(exact.0[figure as usize] as f64, all_ns)
            }
            (Figure::CpuNs, _) => Count::measured(all_ns as f64, all_ns),
            _ if unseen_ns <= TOLERATED_UNSEEN.0 || 1.0 - coverage <= TOLERATED_UNSEEN.1 => {
                Count::measured(number, all_ns)
            }
            _ if scales && seen_ns > 0 => {
                Count { value: Value::Estimated(number / coverage), running_ns: seen_ns, coverage }
            }
            _ => Count { value: Value::Partial(number), running_ns: seen_ns, coverage },
        }
    }
}

impl Sums {
    fn of(&self, tid: Option<u32>) -> Figures {
        self.seen.get(&tid).copied().unwrap_or_default()
    }
}
