//! Turns the running totals in samples into what was counted between them.

use std::collections::HashMap;

use stallscope_readings::{Count, Mark, Place, Reason, Row, Stretch, Table};

use super::records::{Body, Record};

#[derive(Clone, Default)]
struct Stream {
    time_ns: u64,
    running_ns: u64,
    counts: Vec<u64>,
    /// Whether the leader stood still in the stretch that is under way.
    was_throttled: bool,
    is_throttled: bool,
}

#[derive(Default)]
struct Thread {
    name: String,
    start_ns: u64,
    is_late: bool,
    streams: HashMap<u64, Stream>,
}

/// A running time, and a count for each event.
#[derive(Clone, Default)]
pub(super) struct Totals {
    pub running_ns: u64,
    pub counts: HashMap<usize, u64>,
}

pub(super) struct Stretches {
    period: u64,
    /// For each event, why it has no values. One that never counts loses its reason if it does.
    reasons: Vec<Option<Reason>>,
    threads: HashMap<u32, Thread>,
    joins_late: bool,
    reported: Totals,
    ends_throttled: bool,
    pub lost: u64,
    pub throttled: u64,
    /// The leader's count and time in the stretches that were not throttled.
    pub pace: (u64, u64),
}

impl Totals {
    pub fn add(&mut self, running_ns: u64, members: &[usize], counts: &[u64]) {
        self.running_ns += running_ns;
        members.iter().zip(counts).for_each(|(&event, count)| *self.counts.entry(event).or_default() += count);
    }
}

impl Stretches {
    pub fn new(period: u64, reasons: Vec<Option<Reason>>, threads: &[(u32, String)], joins_late: bool) -> Self {
        let threads =
            threads.iter().map(|(tid, name)| (*tid, Thread { name: name.clone(), ..Thread::default() })).collect();
        let (reported, ends_throttled, lost, throttled, pace) = Default::default();
        Self { period, reasons, threads, joins_late, reported, ends_throttled, lost, throttled, pace }
    }

    /// Takes records in order of time. `members` are the events of a sample's group.
    pub fn take(&mut self, Record { tid, time_ns, body }: Record, members: &[usize]) -> Option<Stretch> {
        match body {
            Body::Sample { stream, running_ns, counts } => {
                let now = Stream { time_ns, running_ns, counts, ..Stream::default() };
                return Some(self.end_stretch(tid, stream, now, members));
            }
            // The sample that caused a throttling comes after its record, and is sound.
            Body::Throttled { stream, is_over } => {
                let stream = self.threads.entry(tid).or_default().streams.entry(stream).or_default();
                (stream.is_throttled, stream.was_throttled) = (!is_over, stream.was_throttled || is_over);
                self.throttled += u64::from(!is_over);
            }
            Body::Lost(count) => self.lost += count,
            Body::Name(name) => self.threads.entry(tid).or_default().name = name,
            Body::Fork { parent_tid } => {
                let name = self.threads.get(&parent_tid).map(|parent| parent.name.clone()).unwrap_or_default();
                self.threads
                    .insert(tid, Thread { name, start_ns: time_ns, is_late: self.joins_late, ..Thread::default() });
            }
            Body::Exit => self.ends_throttled |= self.threads.remove(&tid).is_some_and(|thread| thread.is_disturbed()),
        }
        None
    }

    fn end_stretch(&mut self, tid: u32, stream: u64, now: Stream, members: &[usize]) -> Stretch {
        let thread = self.threads.entry(tid).or_default();
        let stream = thread.streams.entry(stream).or_default();
        let earlier = std::mem::replace(stream, Stream { is_throttled: stream.is_throttled, ..now.clone() });
        let before = earlier.counts.iter().chain(std::iter::repeat(&0));
        let counts: Vec<u64> = now.counts.iter().zip(before).map(|(now, before)| now.saturating_sub(*before)).collect();
        let (running_ns, led) = (
            now.running_ns.saturating_sub(earlier.running_ns),
            counts.get(sampler_among(members)).copied().unwrap_or(0),
        );
        let is_late = std::mem::take(&mut thread.is_late);
        let mark = match () {
            () if earlier.was_throttled => Some(Mark::Throttled),
            () if self.lost > 0 && led > self.period + self.period / 2 => Some(Mark::Lost),
            () => is_late.then_some(Mark::Late),
        };
        if mark != Some(Mark::Throttled) {
            self.pace = (self.pace.0 + led, self.pace.1 + running_ns);
        }
        let (place, start_ns) =
            (Place::Thread { tid, name: thread.name.clone() }, earlier.time_ns.max(thread.start_ns));
        let mut totals = Totals::default();
        totals.add(running_ns, members, &counts);
        self.reported.add(running_ns, members, &counts);
        let table = self.table(&place, &totals, now.time_ns.saturating_sub(start_ns), mark == Some(Mark::Throttled));
        Stretch { end_ns: now.time_ns, table, mark }
    }

    /// What no stretch has of the final totals.
    pub fn rest(&mut self, mut all: Totals, end_ns: u64) -> Stretch {
        all.running_ns = all.running_ns.saturating_sub(self.reported.running_ns);
        for (event, count) in &mut all.counts {
            *count = count.saturating_sub(self.reported.counts.get(event).copied().unwrap_or(0));
        }
        let is_throttled = self.ends_throttled || self.threads.values().any(Thread::is_disturbed);
        Stretch { end_ns, table: self.table(&Place::Whole, &all, 0, is_throttled), mark: Some(Mark::Rest) }
    }

    /// While a leader is throttled, its members count on under some kernels and not under others.
    fn table(&mut self, place: &Place, totals: &Totals, elapsed_ns: u64, is_throttled: bool) -> Table {
        let rows = self.reasons.iter_mut().enumerate().map(|(event, reason)| {
            let number = totals.counts.get(&event).copied();
            reason.take_if(|_| number.is_some_and(|number| number > 0));
            let count = match (reason.clone(), number) {
                (Some(reason), _) => Count::missing(reason),
                _ if is_throttled => Count::missing(Reason::Throttled),
                (_, Some(number)) => Count::measured(number as f64, totals.running_ns),
                (_, None) => Count::missing(Reason::OtherCores),
            };
            Row::new(event, place.clone(), count)
        });
        Table { rows: rows.collect(), elapsed_ns, notes: Vec::new() }
    }
}

impl Thread {
    fn is_disturbed(&self) -> bool {
        self.streams.values().any(|stream| stream.is_throttled || stream.was_throttled)
    }
}

/// The place of the event that takes the samples.
pub(super) fn sampler_among(members: &[usize]) -> usize {
    members.iter().position(|&event| event == 0).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(stream: u64, counts: [u64; 2]) -> Body {
        Body::Sample { stream, running_ns: counts[0], counts: counts.into() }
    }

    fn replay(stretches: &mut Stretches, records: Vec<(u32, Body)>) -> Vec<(String, Option<f64>, Option<Mark>)> {
        let taken =
            records.into_iter().filter_map(|(tid, body)| stretches.take(Record { tid, time_ns: 1, body }, &[0, 1]));
        taken
            .map(|Stretch { table, mark, .. }| (table.rows[1].place.to_string(), table.rows[1].count.number(), mark))
            .collect()
    }

    #[test]
    fn each_stream_has_its_own_deltas_and_the_rest_completes_the_total() {
        let mut stretches = Stretches::new(100, vec![None, None], &[(1, "main".into())], true);
        let records = vec![
            (1, sample(7, [100, 30])),
            (2, Body::Fork { parent_tid: 1 }),
            (2, sample(8, [100, 500])),
            (1, sample(7, [200, 70])),
            (2, Body::Name("late".into())),
            (2, sample(8, [200, 900])),
        ];
        let expected = [
            ("main-1", 30.0, None),
            ("main-2", 500.0, Some(Mark::Late)),
            ("main-1", 40.0, None),
            ("late-2", 400.0, None),
        ];
        assert_eq!(
            replay(&mut stretches, records),
            expected.map(|(name, count, mark)| (name.into(), Some(count), mark))
        );
        let mut all = Totals::default();
        all.add(450, &[0, 1], &[450, 1000]);
        let rest = stretches.rest(all, 2).table.rows.into_iter().map(|row| row.count.number().unwrap());
        assert_eq!(Vec::from_iter(rest), [50.0, 30.0]);
    }

    #[test]
    fn a_throttled_stretch_has_no_values_and_a_lost_one_has_true_ones() {
        let mut stretches = Stretches::new(100, vec![None, None], &[], false);
        let throttled = |is_over| (1, Body::Throttled { stream: 7, is_over });
        let records = vec![
            throttled(false),
            (1, sample(7, [100, 50])),
            throttled(true),
            (1, sample(7, [200, 90_000])),
            (1, Body::Lost(2)),
            (1, sample(7, [500, 90_150])),
            (1, sample(7, [600, 90_200])),
        ];
        let found: Vec<_> = replay(&mut stretches, records).into_iter().map(|(_, count, mark)| (count, mark)).collect();
        assert_eq!(
            found,
            [(Some(50.0), None), (None, Some(Mark::Throttled)), (Some(150.0), Some(Mark::Lost)), (Some(50.0), None)]
        );
    }
}
