//! Counts one run, in total and by interval.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use stallscope_event_syntax::{Pool, Source, Tool};
use stallscope_pmu::{Group, Host, Meter, Scope, Span, Split};
use stallscope_process::Error;
use stallscope_process::clock::{MILLISECOND, nanoseconds};
use stallscope_readings::{Count, Note, Place, Reason, Row, Table};

use super::figures::{Figure, Figures, Usage};
use super::ledger::Ledger;
use super::run::Run;
use super::{Listener, Options, Target, Update};
use crate::counted::Counted;
use crate::reach::Reach;
use crate::target::MISSED_THREADS;

/// Deadlines missed by less are made up at once. Those missed by more, as after Ctrl-Z, are dropped.
const LONGEST_ARREARS_NS: u64 = 100 * MILLISECOND;
/// Kept from the counters, for the files that explain and replace them.
const SPARE_DESCRIPTORS: usize = 4;

pub(super) fn count(
    host: &Host,
    groups: &[Group],
    cgroups: &BTreeMap<String, File>,
    run: &mut Run,
    listener: &mut Listener,
) -> Result<Counted, Error> {
    let options = run.options;
    let spare: Vec<_> = (0..SPARE_DESCRIPTORS).map(|_| File::open("/")).collect();
    let (meter, is_whole) = options.target.attach(run.pid(), |subject| {
        let (split, inherit, scales, descriptor_limit) =
            (options.split, options.inherit, options.scales, run.descriptors.limit);
        let scope =
            Scope { subject, split, inherit, starts_at_exec: run.starts_at_exec(), scales, cgroups, descriptor_limit };
        Meter::open(host, &options.events, groups, scope)
    });
    drop(spare);
    if !is_whole {
        let _ = listener(Update::Warning(MISSED_THREADS));
    }
    let ledger = Ledger::for_refused(&meter, run);
    let is_always_on = run.starts_at_exec() && options.control.is_none();
    let mut pass = Pass { options, groups, meter, ledger, reach: run.watch_reach(), reported_on_ns: 0 };
    let usage_before = Usage::of_children();
    run.start(|| pass.meter.start())?;

    let ends_interval = pass.follow(run, listener)?;
    if ends_interval {
        pass.meter.read()?;
    }
    let end_ns = run.clock.now();
    pass.ledger.iter_mut().filter(|_| ends_interval).for_each(Ledger::read);
    let child = run.child.as_mut().filter(|child| ends_interval && child.has_ended());
    let usage = child.map(|child| child.reap()).map(|()| Usage::of_children().since(usage_before));
    if let (Some(ledger), Some(usage)) = (&mut pass.ledger, usage) {
        ledger.close(usage);
    }
    let user_and_system_ns = usage.map(|usage| usage.user_and_system_ns);
    if options.interval.is_some() && ends_interval {
        pass.report_interval(run, end_ns, listener);
    }
    let elapsed_ns = if ends_interval { run.on_ns(end_ns) } else { pass.reported_on_ns };
    let mut table = pass.table(Span::Total, elapsed_ns, user_and_system_ns);
    pass.withhold_stumps(&mut table, run, usage.filter(|_| is_always_on && options.inherit).map(|it| it.figures));
    let user_and_system_ns = user_and_system_ns.filter(|_| options.target == Target::Command);
    Ok(Counted { table, user_and_system_ns, regions: Vec::new() })
}

struct Pass<'a> {
    options: &'a Options,
    groups: &'a [Group],
    meter: Meter<'a>,
    ledger: Option<Ledger>,
    reach: Option<Reach>,
    /// For how long counting had been on at the last interval's end.
    reported_on_ns: u64,
}

impl Pass<'_> {
    /// True if the run ended inside an interval, and so has counts that were not read yet.
    fn follow(&mut self, run: &mut Run, listener: &mut Listener) -> io::Result<bool> {
        let length_ns = self.options.interval.map_or(u64::MAX, nanoseconds);
        let (mut deadline_ns, mut intervals) = (run.origin_ns().saturating_add(length_ns), 0);
        loop {
            let look_ns = self.ledger.as_ref().map_or(u64::MAX, Ledger::next_look_ns);
            let mut switch = |on| {
                self.ledger.iter_mut().for_each(|ledger| ledger.switch(on));
                self.meter.set_enabled(on)
            };
            if !run.wait(deadline_ns.min(look_ns), &[], &mut switch, listener)? {
                return Ok(true);
            }
            let now_ns = run.clock.now();
            if now_ns >= deadline_ns {
                self.meter.read()?;
                self.ledger.iter_mut().for_each(Ledger::read);
                let is_heard = self.report_interval(run, now_ns, listener);
                intervals += 1;
                if !is_heard || self.options.interval_count == Some(intervals) {
                    return Ok(false);
                }
                let arrears_ns = now_ns - deadline_ns;
                deadline_ns +=
                    length_ns * (1 + if arrears_ns > LONGEST_ARREARS_NS { arrears_ns / length_ns } else { 0 });
            } else if let Some(ledger) = self.ledger.as_mut().filter(|_| now_ns >= look_ns) {
                ledger.look_and_plan(now_ns);
            }
        }
    }

    fn report_interval(&mut self, run: &mut Run, now_ns: u64, listener: &mut Listener) -> bool {
        let on_ns = run.on_ns(now_ns);
        let mut table = self.table(Span::Interval, on_ns - self.reported_on_ns, None);
        self.withhold_stumps(&mut table, run, None);
        self.reported_on_ns = on_ns;
        let update = Update::Interval { end_ns: now_ns.saturating_sub(run.origin_ns()), table: &table };
        let is_heard = listener(update).is_continue();
        run.is_last |= !is_heard;
        is_heard
    }

    fn table(&self, span: Span, elapsed_ns: u64, user_and_system_ns: Option<[u64; 2]>) -> Table {
        let mut table = self.meter.table(span, elapsed_ns);
        self.ledger.iter().for_each(|ledger| ledger.fill_in(&mut table, span, self.options.scales));
        for &event in self.groups.iter().flatten() {
            let Source::Tool(tool) = self.options.events[event].source else { continue };
            let time = match tool {
                Tool::Duration => Some(elapsed_ns),
                Tool::User => user_and_system_ns.map(|[user, _]| user),
                Tool::System => user_and_system_ns.map(|[_, system]| system),
            };
            let count = time.map_or(Count::missing(Reason::NoCommand), |time| Count::measured(time as f64, time));
            table.rows.extend(self.rows_of_a_time(event, count));
        }
        // Most threads of a machine sleep through a run.
        if self.options.target == Target::AllThreads {
            table.rows.retain(|row| row.count.number() != Some(0.0) && row.count.reason() != Some(&Reason::Idle));
        }
        let is_counted_narrowly = |&index: &usize| {
            let event = &self.options.events[index];
            event.is_narrowed && !event.encodings().is_empty() && self.meter.refusal(index).is_none()
        };
        if self.groups.iter().flatten().any(is_counted_narrowly) {
            table.notes.push(Note::general(NARROWED));
        }
        table.sort();
        table
    }

    /// Replaces the counts of a command that the events lost, by `used` where that has the same figure.
    fn withhold_stumps(&self, table: &mut Table, run: &Run, used: Option<Figures>) {
        if !run.is_out_of(self.reach.as_ref()) {
            return;
        }
        let follows_command = |row: &&mut Row| {
            let event = &self.options.events[row.event];
            !matches!(event.source, Source::Tool(_))
                && event.pool() != Pool::Uncore
                && self.meter.refusal(row.event).is_none()
        };
        for row in table.rows.iter_mut().filter(follows_command) {
            let figure = Figure::of(&self.options.events[row.event]).filter(|figure| *figure != Figure::Migrations);
            row.count = match figure.zip(used).filter(|_| row.place == Place::Whole) {
                Some((figure, Figures(used))) => {
                    table.notes.push(Note::on(row.event, format!("taken from rusage ({}).", Reason::Detached.brief())));
                    Count::measured(used[figure as usize] as f64, used[Figure::CpuNs as usize])
                }
                None => Count::missing(Reason::Detached),
            };
        }
    }

    /// As in perf, it stands once, so that sums over rows are right.
    fn rows_of_a_time(&self, event: usize, count: Count) -> impl Iterator<Item = Row> {
        let places = self.meter.places().iter().enumerate();
        let places =
            places.filter(|(index, place)| *index == 0 || place.spans_cpus() || self.options.split == Split::Thread);
        places.map(move |(index, place)| match index {
            0 => Row::new(event, place.clone(), count.clone()),
            _ => Row { cpus: 0, ..Row::new(event, place.clone(), Count::missing(Reason::ShownOnce)) },
        })
    }
}

pub(super) const NARROWED: &str = "Events marked :u leave out the kernel, which this user may not count. \
                                   Fix: sudo sysctl kernel.perf_event_paranoid=1";
