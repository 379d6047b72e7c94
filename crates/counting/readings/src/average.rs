//! Means over repeated runs.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::{Count, Mean, Note, Place, RegionCounts, Row, Summary, Table, Value};

#[derive(Default)]
pub struct Average {
    rows: BTreeMap<(usize, Place), RowMean>,
    elapsed_ns: Mean,
    user_and_system_ns: [Mean; 2],
    notes: Vec<Note>,
    regions: IndexMap<String, RegionMean>,
}

#[derive(Default)]
struct RegionMean {
    calls: Mean,
    threads: usize,
    thread_ns: Mean,
    counts: Average,
}

struct RowMean {
    /// The row with the least exact kind of value, unless that was missing.
    model: Row,
    number: Mean,
    running_ns: Mean,
    coverage: Mean,
}

impl Average {
    pub fn add(&mut self, table: Table, user_and_system_ns: Option<[u64; 2]>) {
        self.elapsed_ns.add(table.elapsed_ns as f64);
        for (mean, time) in self.user_and_system_ns.iter_mut().zip(user_and_system_ns.into_iter().flatten()) {
            mean.add(time as f64);
        }
        if self.notes.is_empty() {
            self.notes = table.notes;
        }
        for row in table.rows {
            let mean = self.rows.entry((row.event, row.place.clone())).or_insert_with(|| {
                let [number, running_ns, coverage] = Default::default();
                RowMean { model: row.clone(), number, running_ns, coverage }
            });
            row.count.number().into_iter().for_each(|number| mean.number.add(number));
            mean.running_ns.add(row.count.running_ns as f64);
            mean.coverage.add(row.count.coverage);
            if let (Value::Missing(_), _) | (_, Value::Estimated(_) | Value::Partial(_)) =
                (&mean.model.count.value, &row.count.value)
            {
                mean.model = row;
            }
        }
    }

    pub fn add_region(&mut self, RegionCounts { path, calls, threads, thread_ns, table }: RegionCounts) {
        let mean = self.regions.entry(path).or_default();
        mean.calls.add(calls);
        mean.thread_ns.add(thread_ns);
        mean.threads = mean.threads.max(threads);
        mean.counts.add(table, None);
    }

    pub fn runs(&self) -> u32 {
        self.elapsed_ns.runs
    }

    pub fn summary(self) -> Summary {
        let runs = self.runs();
        let row = |RowMean { model, number, running_ns, coverage }| {
            let value = match model.count.value {
                Value::Measured(_) if number.runs == runs => Value::Measured(number.value),
                Value::Measured(_) | Value::Estimated(_) => Value::Estimated(number.value),
                Value::Partial(_) => Value::Partial(number.value),
                missing => missing,
            };
            let count = Count { value, running_ns: running_ns.value as u64, coverage: coverage.value };
            Row { count, spread: (runs > 1).then(|| number.spread()), ..model }
        };
        let rows = self.rows.into_values().map(row).collect();
        let mut table = Table { rows, elapsed_ns: self.elapsed_ns.value as u64, notes: self.notes };
        table.sort();
        let times = Some(self.user_and_system_ns).filter(|times| times[0].runs > 0);
        let region = |(path, RegionMean { calls, threads, thread_ns, counts })| RegionCounts {
            path,
            calls: calls.value,
            threads,
            thread_ns: thread_ns.value,
            table: counts.summary().table,
        };
        Summary {
            regions: self.regions.into_iter().map(region).collect(),
            table,
            elapsed_ns: self.elapsed_ns,
            user_and_system_ns: times.map(|times| times.map(|time| time.value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reason;

    fn mean_of(counts: impl IntoIterator<Item = Count>) -> Row {
        let mut average = Average::default();
        for count in counts {
            average.add(Table { rows: vec![Row::new(0, Place::Whole, count)], ..Table::default() }, None);
        }
        average.summary().table.rows.remove(0)
    }

    #[test]
    fn the_spread_is_the_standard_error_of_the_mean() {
        let row = mean_of([90.0, 100.0, 110.0].map(|value| Count::measured(value, 5)));
        assert_eq!(row.count, Count::measured(100.0, 5));
        assert!((row.spread.unwrap() - 0.1 / 3f64.sqrt()).abs() < 1e-12);
    }

    #[test]
    fn a_run_without_a_value_lowers_the_coverage_and_not_the_mean() {
        let row = mean_of([Count::missing(Reason::NeverScheduled), Count::measured(100.0, 8)]);
        assert_eq!(row.count, Count { value: Value::Estimated(100.0), running_ns: 4, coverage: 0.5 });
    }
}
