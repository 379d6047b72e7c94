//! Cache lines that move between cores: two threads on one line, one writing, at the same time.

use std::collections::{BTreeMap, BTreeSet};

use stallscope_disasm::Atomic;
use stallscope_evidence::{Frame, Recording, ThreadId, Wait};

use super::claims::Claims;
use crate::order::{Groups, grouped};
use crate::points::{Point, Points};
use crate::roles::Roles;
use crate::significance::Precision;
use crate::sorting::median;
use crate::{Cause, Clue, Detail, Policy};

/// Each touch is compared with at most this many on either side, which bounds the work.
const MOST_NEIGHBOURS: usize = 24;
/// Only this many stores of a loop count as touches, for the same reason.
const MOST_STORES: usize = 4;

#[derive(Clone, Copy)]
struct Touch {
    point: usize,
    instruction: Option<Frame>,
    thread: ThreadId,
    time_ns: u64,
    address: u64,
    size: u64,
    writes: bool,
    /// Whether the sample stalled on it, rather than only having it in its loop.
    stalled: bool,
}

/// How often the samples of one access met others on their line, and on their very bytes.
#[derive(Default)]
struct Meetings {
    own: usize,
    own_same_bytes: usize,
    foreign: usize,
    foreign_same_bytes: usize,
    met: Vec<Touch>,
    threads: BTreeSet<ThreadId>,
    /// These are the touches of the others, by their instruction.
    rivals: BTreeMap<Frame, (usize, Touch)>,
}

pub(super) fn charge(claims: &mut Claims) {
    let Claims { points, policy, roles, .. } = *claims;
    let site_of = |point: &Point| point.position.zip(point.stall).map(|((routine, _), stall)| (routine, stall.site));
    let mut by_site: BTreeMap<_, Meetings> = BTreeMap::new();
    for line in touches_by_line(claims).into_values() {
        for (position, touch) in line.iter().enumerate().filter(|(_, touch)| touch.stalled) {
            let around =
                &line[position.saturating_sub(MOST_NEIGHBOURS)..line.len().min(position + MOST_NEIGHBOURS + 1)];
            by_site.entry(site_of(&points.all[touch.point])).or_default().add(touch, around, policy);
        }
    }

    let members = grouped(
        points
            .all
            .iter()
            .enumerate()
            .filter(|&(index, _)| claims.is_open(index))
            .map(|(index, point)| (site_of(point), index)),
    );
    let sleeps_on_locks = sleeps_on_locks(points.recording, roles);
    for (site, meetings) in by_site.into_iter().filter(|(_, meetings)| meetings.are_contention(policy)) {
        let Some(members) = members.get(&site) else { continue };
        // Rare meetings in a large table are misses that would happen anyway.
        let lines = members.len() as f64 * 2.0 * policy.same_time_ms / (meetings.own + meetings.foreign) as f64;
        if claims.outgrows_cache(lines as u64 * points.core.line_bytes, 2.0) {
            continue;
        }
        let first = &points.all[members[0]];
        let swaps =
            first.stall.and_then(|stall| stall.access?.atomic).is_some_and(|atomic| atomic != Atomic::Arithmetic);
        let is_true = (meetings.foreign_same_bytes * meetings.own.max(1)) as f64
            > policy.foreign_meetings * (meetings.own_same_bytes.max(1) * meetings.foreign) as f64;
        let middle = median(meetings.met.iter().map(|touch| touch.address).collect()).unwrap_or(0);
        let data = points.data_of(members, first.sample.image, middle);
        let threads = meetings.threads.len();
        let sure = Precision::Fair.is_met_by(meetings.met.len());
        if is_true && (roles.at(first.sample.stack).lock || swaps && sleeps_on_locks) {
            let clue = claims.clue(Clue::FightsOverLock { threads, data });
            claims.charge_part(members, 1.0, Cause::Locks, clue, sure);
        } else {
            let rivals =
                meetings.rivals.iter().filter(|(_, (times, _))| Precision::Least.is_met_by(*times)).filter_map(
                    |(&instruction, (_, touch))| {
                        points.data.named(instruction, points.all[touch.point].sample.image, touch.address)
                    },
                );
            let clue = claims.clue(Clue::SharesLine { threads, same_bytes: is_true, data, rivals: rivals.collect() });
            claims.charge_part(members, 1.0, if is_true { Detail::True } else { Detail::False }, clue, sure);
        }
    }
}

/// Each line's touches in order of time, from the times when several CPUs were busy.
fn touches_by_line(claims: &Claims) -> Groups<(u32, u64), Touch> {
    let Points { recording, all, loops, core, .. } = claims.points;
    let is_parallel = parallel_ticks(recording, claims.policy);
    let mut touches = Vec::new();
    for (index, point) in all.iter().enumerate() {
        let sample = point.sample;
        let tick = recording.ticks.partition_point(|tick| tick.end_ns < sample.time_ns);
        if is_parallel.get(tick) != Some(&true) || !claims.is_open(index) {
            continue;
        }
        let mut add = |instruction, address: u64, size: u16, writes, stalled| {
            let touch = Touch {
                point: index,
                instruction,
                thread: sample.thread,
                time_ns: sample.time_ns,
                address,
                size: size.into(),
                writes,
                stalled,
            };
            touches.push(((recording.images[sample.image.index()].pid, address / core.line_bytes), touch));
        };
        if let Some((stall, (address, access))) =
            point.stall.and_then(|stall| Some((stall, stall.address.zip(stall.access)?)))
        {
            add(claims.points.stalled_at(point), address, access.size, stall.updates, true);
        }
        // A plain store seldom stalls its own thread, so a writer shows only by its loop.
        let walkers = point.looped.iter().flat_map(|&looped| &loops[looped].walkers).zip(&point.ahead);
        let is_other_store =
            |(walker, _): &(&crate::points::Walker, _)| walker.stores && point.stall.is_none_or(|stall| !stall.updates);
        for (walker, address) in walkers.filter(is_other_store).take(MOST_STORES) {
            address.iter().for_each(|&address| add(Some(walker.instruction), address, walker.size, true, false));
        }
    }
    grouped(touches)
}

fn parallel_ticks(recording: &Recording, policy: &Policy) -> Vec<bool> {
    let starts = std::iter::once(0).chain(recording.ticks.iter().map(|tick| tick.end_ns));
    let busy_cpus = recording.ticks.iter().zip(starts).map(|(tick, start_ns)| {
        tick.slices.iter().map(|slice| slice.running_us as f64).sum::<f64>() * 1e3
            / (tick.end_ns - start_ns).max(1) as f64
    });
    busy_cpus.map(|cpus| cpus > policy.one_thread && recording.run.limits.cpus > 1).collect()
}

fn sleeps_on_locks(recording: &Recording, roles: &Roles) -> bool {
    let slices = recording.ticks.iter().flat_map(|tick| &tick.slices);
    slices.filter(|slice| roles.wait_of(slice) == Some(Wait::Lock)).count() > 1
}

impl Meetings {
    fn add(&mut self, touch: &Touch, around: &[Touch], policy: &Policy) {
        let mut has_met = false;
        for other in around.iter().filter(|other| {
            other.point != touch.point && other.time_ns.abs_diff(touch.time_ns) < (1e6 * policy.same_time_ms) as u64
        }) {
            let same_bytes =
                usize::from(other.address < touch.address + touch.size && touch.address < other.address + other.size);
            if other.thread == touch.thread {
                (self.own, self.own_same_bytes) = (self.own + 1, self.own_same_bytes + same_bytes);
            } else if other.writes || touch.writes {
                (self.foreign, self.foreign_same_bytes) = (self.foreign + 1, self.foreign_same_bytes + same_bytes);
                self.threads.extend([touch.thread, other.thread]);
                other.instruction.into_iter().for_each(|it| self.rivals.entry(it).or_insert((0, *other)).0 += 1);
                has_met = true;
            }
        }
        self.met.extend(has_met.then_some(touch));
    }

    fn are_contention(&self, policy: &Policy) -> bool {
        Precision::Rough.is_met_by(self.met.len()) && self.foreign as f64 >= policy.foreign_meetings * self.own as f64
    }
}
