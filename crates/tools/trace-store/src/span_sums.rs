//! Adds up the spans of the slowest requests and of the others, in one pass over the table. SQL would sort it once for each kind of figure.

use std::fmt::{Arguments, Write};

use foldhash::{HashMap, HashSet};
use rusqlite::{Connection, Row};
use serde_json::{Map, Value};

use crate::Error;

/// A value is only counted if this many of the slowest have it, since the others' values may all be different.
pub(crate) const FEWEST_SHARING: f64 = 3.0;
const COLUMNS: &str = "trace_id, service, name, is_error, critical_ns, self_cpu_ns, attributes, resource_id";

/// For the others and then the slowest: how many amounts there are, their sum, and the sum of their squares.
pub(crate) struct Sums(pub String, pub [[f64; 3]; 2]);

#[derive(Default)]
pub(crate) struct SpanSums {
    pub critical_ms: Amounts,
    pub own_cpu_ms: Amounts,
    pub calls: Amounts,
    pub numbers: Amounts,
    pub spans: Amounts,
    pub values: Amounts,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Request {
    number: u32,
    is_slow: bool,
}

/// The amounts under each name. They are summed by request only at the end, since a table of all pairs would not fit a cache.
#[derive(Default)]
pub(crate) struct Amounts {
    of_names: HashMap<String, Vec<(Request, f64)>>,
    takes_no_new_names: bool,
    spelled: String,
}

impl Amounts {
    fn add(&mut self, name: Arguments, request: Request, amount: f64) {
        self.spelled.clear();
        let _ = self.spelled.write_fmt(name);
        match self.of_names.get_mut(&self.spelled) {
            Some(amounts) => amounts.push((request, amount)),
            None if self.takes_no_new_names => {}
            None => _ = self.of_names.insert(self.spelled.clone(), vec![(request, amount)]),
        }
    }

    /// `amount` makes a request's figure from its sum and count.
    pub fn sums(self, amount: fn(f64, f64) -> f64) -> Vec<Sums> {
        let requests = self.of_names.values().flatten().map(|(request, _)| request.number as usize + 1).max();
        let mut of_requests = vec![(0.0, 0.0); requests.unwrap_or(0)];
        let sums = self.of_names.into_iter().map(|(name, amounts)| {
            for (request, part) in &amounts {
                let (sum, count) = &mut of_requests[request.number as usize];
                (*sum, *count) = (*sum + part, *count + 1.0);
            }
            let mut sides = [[0.0; 3]; 2];
            for (request, _) in amounts {
                let (sum, count @ 1.0..) = std::mem::take(&mut of_requests[request.number as usize]) else { continue };
                let (amount, side) = (amount(sum, count), &mut sides[usize::from(request.is_slow)]);
                *side = [side[0] + 1.0, side[1] + amount, side[2] + amount * amount];
            }
            Sums(name, sides)
        });
        sums.collect()
    }
}

impl SpanSums {
    /// The table `chosen` says which requests count, and which of them are slow.
    pub fn of(connection: &Connection) -> Result<Self, Error> {
        let mut chosen = connection.prepare("SELECT trace_id, is_slow FROM chosen")?;
        let chosen = (0..).zip(chosen.query_map([], |row| <(String, bool)>::try_from(row))?);
        let chosen = chosen.map(|(number, row)| row.map(|(id, is_slow)| (id, Request { number, is_slow })));
        let chosen = chosen.collect::<Result<HashMap<_, _>, _>>()?;
        let mut resources = connection.prepare("SELECT id, attributes FROM resources")?;
        let resources = resources.query_map([], |row| Ok((row.get(0)?, attributes(row, 1))))?;
        let resources = resources.collect::<Result<HashMap<i64, _>, _>>()?;

        let (mut sums, mut seen) = (Self::default(), HashSet::default());
        for (is_slow, source) in [(true, "chosen CROSS JOIN spans USING (trace_id) WHERE is_slow"), (false, "spans")] {
            let mut statement = connection.prepare(&format!("SELECT {COLUMNS} FROM {source}"))?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                let Some(&request) = chosen.get(text(row, 0)).filter(|it| it.is_slow == is_slow) else { continue };
                sums.add_span(row, request)?;
                let resource: i64 = row.get(7)?;
                if let Some(attributes) = resources.get(&resource).filter(|_| seen.insert((request, resource))) {
                    sums.add_resource(text(row, 1), attributes, request);
                }
            }
            (sums.spans.takes_no_new_names, sums.values.takes_no_new_names) = (true, true);
        }
        Ok(sums)
    }

    fn add_span(&mut self, row: &Row, request: Request) -> Result<(), Error> {
        let (service, name, outcome) = (text(row, 1), text(row, 2), if row.get(3)? { " fails" } else { "" });
        let span = format_args!("{service}: {name}");
        self.critical_ms.add(span, request, row.get::<_, f64>(4)? / 1e6);
        self.own_cpu_ms.add(span, request, row.get::<_, Option<f64>>(5)?.unwrap_or(0.0) / 1e6);
        self.calls.add(span, request, 1.0);
        self.spans.add(format_args!("{span}{outcome}"), request, 1.0);
        for (key, value) in &attributes(row, 6) {
            if ["stallscope.lost_spans", "busy_ns", "idle_ns", "target"].contains(&&**key) || key.starts_with("code.") {
                continue;
            }
            match value {
                Value::Null => {}
                Value::String(text) => self.values.add(format_args!("{service}: {key} = {text}"), request, 1.0),
                other => self.values.add(format_args!("{service}: {key} = {other}"), request, 1.0),
            }
            if let Some(number) = value.as_f64() {
                self.numbers.add(format_args!("{service}: {key}"), request, number);
            }
        }
        Ok(())
    }

    fn add_resource(&mut self, service: &str, attributes: &Map<String, Value>, request: Request) {
        for (key, text) in attributes.iter().filter_map(|(key, value)| Some((key, value.as_str()?))) {
            if key != "service.name" && !key.starts_with("telemetry.") && !key.starts_with("stallscope.") {
                self.values.add(format_args!("{service}: {key} = {text}"), request, 1.0);
            }
        }
    }
}

fn text<'a>(row: &'a Row, column: usize) -> &'a str {
    row.get_ref_unwrap(column).as_str().unwrap_or_default()
}

fn attributes(row: &Row, column: usize) -> Map<String, Value> {
    serde_json::from_str(text(row, column)).unwrap_or_default()
}
