//! Cuts the timeline into moments, and says how each thread spent each.

use std::collections::BTreeMap;

use stallscope_evidence::{Recording, Slice, StackId, State, ThreadId, Tick, Wait, WaitId};

use super::moment::{Moment, Part, Waited};
use super::tasks::lend_threads;
use super::work::{Counted, WorkSplitter};
use crate::roles::Roles;

const MOST_MOMENTS: u64 = 400;

type Look = (Wait, Option<StackId>, Option<WaitId>);

#[derive(Default)]
struct Totals {
    counted: Counted,
    queued_ns: f64,
    blocked_ns: f64,
    is_new: bool,
    looks: Vec<Look>,
}

pub(crate) fn cut(splitter: &WorkSplitter, roles: &Roles, shortest_ms: f64) -> Vec<Moment> {
    let recording = splitter.recording;
    let shortest_ns = ((1e6 * shortest_ms) as u64).max(recording.elapsed_ns() / MOST_MOMENTS);

    // How long a thread was blocked is known exactly, and why only from looks. Between looks, the
    // last one stands, and before any, the first.
    let mut last_looks = vec![(Wait::Unknown, None, None); recording.threads.len()];
    for slice in recording.ticks.iter().rev().flat_map(|tick| &tick.slices) {
        last_looks[slice.thread.index()] = look_of(slice, roles).unwrap_or(last_looks[slice.thread.index()]);
    }
    let mut is_born = vec![false; recording.threads.len()];

    let (mut moments, mut rest, mut start_ns) = (Vec::new(), &recording.ticks[..], 0);
    while start_ns < recording.elapsed_ns() {
        let reach_ns = if recording.elapsed_ns() - start_ns < shortest_ns + shortest_ns / 2 {
            u64::MAX
        } else {
            start_ns + shortest_ns
        };
        let (ticks, later) = rest.split_at(rest.len().min(rest.partition_point(|tick| tick.end_ns < reach_ns) + 1));
        let end_ns = ticks[ticks.len() - 1].end_ns;
        let length_ns = (end_ns - start_ns) as f64;
        let parts = add_up(recording, ticks, start_ns, roles, &mut is_born).into_iter().map(|(thread, mut totals)| {
            let last = &mut last_looks[thread.index()];
            *last = totals.looks.last().copied().unwrap_or(*last);
            totals.looks.extend(totals.looks.is_empty().then_some(*last));
            totals.looks.sort_unstable();
            let each = totals.blocked_ns / length_ns / totals.looks.len() as f64;
            let waits = totals.looks.chunk_by(|a, b| a == b).map(|same| Waited {
                wait: same[0].0,
                stack: same[0].1,
                call: same[0].2,
                process: splitter.process_of(thread),
                amount: each * same.len() as f64,
            });
            let work = splitter.work(thread, start_ns..end_ns, totals.counted).into_iter();
            let (collecting, work): (Vec<_>, _) = work.partition(|work| splitter.is_in_background(work));
            Part {
                thread,
                running: (totals.counted.running_ns / length_ns - collecting.iter().map(|it| it.amount).sum::<f64>())
                    .max(0.0),
                queued: totals.queued_ns / length_ns,
                work,
                collecting,
                waits: waits.filter(|waited| waited.amount > 0.0).collect(),
            }
        });
        let has_exits = ticks.iter().flat_map(|tick| &tick.slices).any(|slice| slice.state == State::Exited);
        moments.push(Moment { start_ns, length_ns, parts: parts.collect(), has_exits });
        (rest, start_ns) = (later, end_ns);
    }
    add_unseen(recording, splitter, &mut moments);
    moments.iter_mut().for_each(|moment| lend_threads(recording, roles, moment));
    moments
}

/// Without perf records, threads and processes that live between two looks are never seen. Their
/// time is in the run's totals, and is put where threads ended or nothing else was running.
fn add_unseen(recording: &Recording, splitter: &WorkSplitter, moments: &mut [Moment]) {
    /// Every moment gets a little of it, so that there is always room, and one that awaits others gets some even if it is busy.
    const ROOM_ANYWHERE: f64 = 0.01;
    const ROOM_BESIDE_WORK: f64 = 0.1;
    let running_ns = splitter.unseen.running_ns;
    let room_ns = |moment: &Moment| {
        let quiet = (1.0 - moment.parts.iter().map(|part| part.running).sum::<f64>()).max(0.0);
        let awaits_others = moment
            .parts
            .iter()
            .any(|part| part.waited(|wait| matches!(wait, Wait::Child | Wait::Join | Wait::Pipe)) > 0.0);
        moment.length_ns
            * (ROOM_ANYWHERE + if moment.has_exits || awaits_others { quiet + ROOM_BESIDE_WORK } else { 0.0 })
    };
    let (all_room_ns, mut start_ns) = (moments.iter().map(room_ns).sum::<f64>(), 0);
    let Some(brief) = recording.threads.iter().position(|thread| thread.pid == 0).map(ThreadId::new) else { return };
    for moment in
        moments.iter_mut().filter(|_| running_ns > splitter.policy.unseen_share * recording.elapsed_ns() as f64)
    {
        let (part, end_ns) = (room_ns(moment) / all_room_ns, start_ns + moment.length_ns as u64);
        let counted = Counted { running_ns: running_ns * part, is_brief: true, ..Counted::default() };
        let work = splitter.work(brief, start_ns..end_ns, counted);
        moment.parts.push(Part {
            thread: brief,
            running: counted.running_ns / moment.length_ns,
            queued: 0.0,
            work,
            collecting: Vec::new(),
            waits: Vec::new(),
        });
        start_ns = end_ns;
    }
}

fn add_up(
    recording: &Recording,
    ticks: &[Tick],
    mut start_ns: u64,
    roles: &Roles,
    is_born: &mut [bool],
) -> BTreeMap<ThreadId, Totals> {
    let mut all = BTreeMap::<ThreadId, Totals>::new();
    for tick in ticks {
        for slice in &tick.slices {
            let totals = all.entry(slice.thread).or_default();
            let [running_ns, queued_ns, system_ns] =
                [slice.running_us, slice.queued_us, slice.system_us].map(|time| time as f64 * 1e3);
            // Without its lifetime, a thread is taken to live for half of its first tick and of its last.
            let is_new = !std::mem::replace(&mut is_born[slice.thread.index()], true) && start_ns > 0;
            let lived = 1.0 - 0.5 * f64::from(u8::from(is_new) + u8::from(slice.state == State::Exited));
            let off_ns =
                |from_ns: u64, to_ns: u64| (to_ns.saturating_sub(from_ns) as f64 - running_ns - queued_ns).max(0.0);
            totals.blocked_ns += match recording.ties.lifetimes.get(slice.thread.index()) {
                Some(it) if recording.threads[slice.thread.index()].pid != 0 => {
                    off_ns(start_ns.max(it.start_ns), tick.end_ns.min(it.end_ns.unwrap_or(u64::MAX)))
                }
                _ => off_ns(start_ns, tick.end_ns) * lived,
            };
            totals.is_new |= is_new;
            totals.counted.is_brief = totals.is_new && slice.state == State::Exited;
            totals.queued_ns += queued_ns;
            totals.counted.running_ns += running_ns;
            totals.counted.system_ns += system_ns;
            totals.counted.faults += slice.faults as f64;
            totals.looks.extend(look_of(slice, roles));
        }
        start_ns = tick.end_ns;
    }
    all
}

fn look_of(slice: &Slice, roles: &Roles) -> Option<Look> {
    Some((roles.wait_of(slice)?, slice.state.stack(), slice.state.call()))
}
