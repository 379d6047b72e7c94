//! Counts events for every N of another, by reading a group whenever its leader overflows.

mod channels;
mod follower;
mod records;
mod stretches;
mod throttling;

use std::io;
use std::os::fd::AsFd;

use channels::{Lane, Opener};
use follower::Follower;
use records::Record;
use stallscope_event_syntax::{Encoding, Event, Pool, Role, Source};
use stallscope_perf_sys::Site;
use stallscope_pmu::{Host, Plan, Subject};
use stallscope_process::clock::MILLISECOND;
use stallscope_process::{Child, Error};
use stallscope_readings::{Note, Reason, Stretch};
use stretches::Stretches;

use super::pass::NARROWED;
use super::run::Run;
use super::{Listener, Update};
use crate::target::MISSED_THREADS;

/// At the kernel's usual limit on samples, the smallest ring that we ask for fills in 15 ms.
const DRAIN_NS: u64 = 5 * MILLISECOND;

pub(super) fn count(host: &Host, period: u64, run: &mut Run, listener: &mut Listener) -> Result<(), Error> {
    let (options, events) = (run.options, &run.options.events[..]);
    let first_thread = options.target.ids().first().copied().or(run.pid());
    let site = first_thread.map_or(Site::THIS_THREAD, Site::Thread);
    let reasons = check(host, events, site)?;
    let is_usable = |index: usize, encoding: &Encoding| host.refusal_at(&events[index], encoding, site).is_none();
    let lanes = Lane::all(events, is_usable);
    let (attached, is_whole) = options.target.attach(run.pid(), |subject| {
        let threads = if let Subject::Threads(threads) = subject { threads } else { Vec::new() };
        let opener = Opener { events, period, starts_at_exec: run.starts_at_exec() };
        let tids: Vec<u32> = threads.iter().map(|(tid, _)| *tid).collect();
        Follower::open(opener, &lanes, &tids, options.inherit).map(|follower| (follower, threads))
    });
    let (mut follower, threads) = attached.map_err(|error| cannot_sample(&events[0], &error))?;
    let foreseen = throttling::foresee(host, &events[0], period);
    for warning in foreseen.as_deref().into_iter().chain((!is_whole).then_some(MISSED_THREADS)) {
        let _ = listener(Update::Warning(warning));
    }

    let mut stretches = Stretches::new(period, reasons, &threads, follower.joins_late);
    let (starts_itself, reach) = (run.starts_at_exec(), run.watch_reach());
    run.start(|| if starts_itself { Ok(()) } else { follower.set_enabled(true) })?;
    let rest = follow(&mut follower, &mut stretches, run, listener)?;
    run.child.iter_mut().for_each(Child::reap);
    if run.is_out_of(reach.as_ref()) {
        return Err(Error::Impossible(
            format!("the counts are not whole: {}", Reason::Detached).trim_end_matches('.').into(),
        ));
    }
    let _ = listener(Update::Stretches(&[rest]));

    let per_ns = stretches.pace.0 as f64 / stretches.pace.1.max(1) as f64;
    let Follower { joined, missed, .. } = follower;
    let warnings = [
        (stretches.throttled > 0 && foreseen.is_none())
            .then(|| throttling::advice(host, "was", &events[0], period, per_ns)),
        (stretches.lost > 0).then(|| {
            format!("{} samples were lost, so some stretches span several; choose a larger N", stretches.lost)
        }),
        (missed > 0).then(|| {
            format!("{missed} threads are left out: they ended before they could be joined, or buffers ran out")
        }),
    ];
    for warning in warnings.iter().flatten() {
        let _ = listener(Update::Warning(warning));
    }
    let late =
        "Before Linux 6.12 new threads are joined just after they start, and their first stretch is marked late.";
    let notes = [(joined > 0, late), (events[0].is_narrowed, NARROWED)].into_iter().filter(|(applies, _)| *applies);
    for (_, text) in notes {
        let _ = listener(Update::Note(&Note::general(text)));
    }
    Ok(())
}

/// Returns the rest.
fn follow(
    follower: &mut Follower,
    stretches: &mut Stretches,
    run: &mut Run,
    listener: &mut Listener,
) -> io::Result<Stretch> {
    let mut pending: Vec<(Record, Vec<usize>)> = Vec::new();
    loop {
        let news = follower.channels.iter().filter(|channel| follower.joins_late && channel.owner.is_none());
        let news: Vec<_> = news.map(|channel| channel.ring.owner().as_fd()).collect();
        let goes_on = run.wait(run.clock.now() + DRAIN_NS, &news, &mut |on| follower.set_enabled(on), listener)?;
        follower.is_on = run.is_on();
        if !goes_on {
            follower.set_enabled(false)?;
        }
        // Other CPUs may yet write records that are older than the newest we have.
        let now_ns = run.clock.now();
        follower.drain(|record, members| pending.push((record, members.to_vec())))?;
        pending.sort_by_key(|(record, _)| record.time_ns);
        let ready = pending.partition_point(|(record, _)| !goes_on || run.clock.since_start(record.time_ns) <= now_ns);
        let since_origin = |time_ns| run.clock.since_start(time_ns).saturating_sub(run.origin_ns());
        let ended = pending.drain(..ready).filter_map(|(record, members)| {
            stretches.take(Record { time_ns: since_origin(record.time_ns), ..record }, &members)
        });
        let ended: Vec<Stretch> = ended.collect();
        let is_heard = ended.is_empty() || listener(Update::Stretches(&ended)).is_continue();
        if !goes_on || !is_heard {
            return Ok(stretches.rest(follower.totals()?, now_ns.saturating_sub(run.origin_ns())));
        }
    }
}

/// Why each event will have no values, if so. Without the leader there is nothing to do.
fn check(host: &Host, events: &[Event], site: Site) -> Result<Vec<Option<Reason>>, Error> {
    let is_not_per_thread = |event: &&Event| event.pool() == Pool::Uncore || matches!(event.source, Source::Tool(_));
    if let Some(event) = events.iter().find(is_not_per_thread) {
        return Err(Error::Impossible(format!("--every counts by thread, which {} cannot; use -I for it", event.name)));
    }
    if events[0].has_role(Role::ShareOfSlots) {
        return Err(Error::Impossible(format!("{} can be read, but cannot lead; lead with cycles", events[0].name)));
    }
    let reasons: Vec<_> = events.iter().map(|event| host.obstacle(event, site)).collect();
    if let Some(reason) = reasons[0].as_ref().filter(|reason| **reason != Reason::Silent) {
        let advice = match reason {
            Reason::NoPmu { .. } | Reason::DeadPmu => "Lead with CPU time instead: --every 1ms:task-clock".into(),
            _ => reason
                .fix()
                .map_or("Lead with another event, such as 1ms:task-clock".into(), |fix| format!("Fix: {fix}")),
        };
        return Err(Error::Impossible(format!("{} cannot lead: {}. {advice}", events[0].name, reason.cause())));
    }
    if !Plan::fits_at_once(host, events) {
        return Err(Error::Impossible(
            "--every needs a counter for each event at once, and there are too few; name fewer".into(),
        ));
    }
    Ok(reasons)
}

fn cannot_sample(leader: &Event, error: &io::Error) -> Error {
    let advice = match error.raw_os_error() {
        Some(libc::EMFILE) => "raise `ulimit -n`, or name fewer events",
        _ => "lead with another event, such as 1ms:task-clock",
    };
    Error::Impossible(format!("cannot sample {}: {error}; {advice}", leader.name))
}
