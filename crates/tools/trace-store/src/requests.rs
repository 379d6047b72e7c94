//! Works each request out anew from all the spans that it has by now.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Connection, Row};

use crate::critical_path::{self, Node};
use crate::{Error, Imported};

const SPANS: &str = "SELECT rowid, span_id, parent_id, resource_id, kind, start_ns, duration_ns, critical_ns, skew_ns, \
    service, is_error, self_cpu_ns, self_counters FROM spans WHERE trace_id = ?";
const PLACE: &str = "UPDATE spans SET critical_ns = ?, skew_ns = ? WHERE rowid = ?";
const SUM_UP: &str = "REPLACE INTO requests SELECT trace_id, span_id, service, name, start_ns, duration_ns, ?, ?, ?, ?, ?, ? \
    FROM spans WHERE rowid = ?";

#[derive(Default)]
struct Totals {
    services: BTreeSet<String>,
    errors: i64,
    cpu_ns: Option<i64>,
    measured_spans: usize,
    /// Each sum, and how many spans have it.
    counters: BTreeMap<String, (i64, usize)>,
}

pub(crate) fn rebuild(connection: &Connection, traces: &[[u8; 16]], imported: &mut Imported) -> Result<(), Error> {
    let (mut spans, mut place, mut sum_up) =
        (connection.prepare(SPANS)?, connection.prepare(PLACE)?, connection.prepare(SUM_UP)?);
    for trace in traces {
        let mut totals = Totals::default();
        let read = spans.query_map([hex::encode(trace)], |row| {
            totals.add(row)?;
            Ok((node(row)?, (row.get::<_, i64>(0)?, [row.get::<_, i64>(7)?, row.get(8)?])))
        })?;
        let (nodes, rows): (Vec<_>, Vec<_>) = read.collect::<Result<_, _>>()?;
        let shape = critical_path::find(&nodes);
        for (&(row, before), (&critical_ns, &skew_ns)) in rows.iter().zip(shape.critical_ns.iter().zip(&shape.skew_ns))
        {
            if before != [critical_ns, skew_ns] {
                place.execute([critical_ns, skew_ns, row])?;
            }
        }
        // A sum over some of the services would pass for the whole.
        let whole = totals.counters.iter().filter(|(_, (_, spans))| *spans >= totals.measured_spans);
        let counters = serde_json::Value::from_iter(whole.map(|(name, (sum, _))| (name, *sum))).to_string();
        let [count, services, orphans] = [nodes.len(), totals.services.len(), shape.orphans].map(|count| count as i64);
        sum_up.execute((count, services, totals.errors, orphans, totals.cpu_ns, counters, rows[shape.root].0))?;
        imported.requests += 1;
        imported.incomplete += usize::from(shape.orphans > 0);
        imported.skewed += usize::from(shape.skew_ns.iter().any(|skew| skew.unsigned_abs() > 1_000_000));
    }
    Ok(())
}

fn node(row: &Row) -> rusqlite::Result<Node> {
    let id = |column| {
        Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_str().ok().and_then(|id| u64::from_str_radix(id, 16).ok()))
    };
    Ok(Node {
        id: id(1)?.unwrap_or(0),
        parent: id(2)?,
        process: row.get(3)?,
        is_messaging: matches!(row.get_ref(4)?.as_str(), Ok("producer" | "consumer")),
        start_ns: row.get(5)?,
        duration_ns: row.get(6)?,
    })
}

impl Totals {
    /// Of what each span spent outside its children, so that nothing counts twice.
    fn add(&mut self, row: &Row) -> rusqlite::Result<()> {
        self.services.insert(row.get(9)?);
        self.errors += i64::from(row.get::<_, bool>(10)?);
        if let Some(cpu_ns) = row.get(11)? {
            (self.cpu_ns, self.measured_spans) =
                (Some(self.cpu_ns.unwrap_or(0).saturating_add(cpu_ns)), self.measured_spans + 1);
        }
        let own: BTreeMap<String, i64> =
            serde_json::from_slice(row.get_ref(12)?.as_bytes().unwrap_or_default()).unwrap_or_default();
        for (name, count) in own {
            let (sum, spans) = self.counters.entry(name).or_default();
            (*sum, *spans) = (sum.saturating_add(count), *spans + 1);
        }
        Ok(())
    }
}
