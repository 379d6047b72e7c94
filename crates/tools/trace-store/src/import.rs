//! One import, which is one transaction: all of it is kept, or nothing.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::mpsc;

use foldhash::HashSet;
use rusqlite::{Connection, Statement, Transaction, TransactionBehavior, params};

use crate::error::VERSION;
use crate::identity::APPLICATION;
use crate::otlp::{Batch, SpanRow};
use crate::stream::{self, Piece};
use crate::{Error, Imported, features, requests, runs};

const ADD_SPAN: &str = "INSERT OR IGNORE INTO spans (trace_id, span_id, parent_id, service, name, kind, start_ns, duration_ns, \
    is_error, cpu_ns, self_cpu_ns, off_cpu_ns, suspended_ns, counters, self_counters, attributes, resource_id) \
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
const FIND_RESOURCE: &str =
    "INSERT INTO resources (attributes) VALUES (?) ON CONFLICT DO UPDATE SET id = id RETURNING id";
/// Pieces that the reading thread may be ahead by.
const LEAD: usize = 16;

pub struct Import<'a> {
    transaction: Transaction<'a>,
    /// In order of arrival, which keeps their rows near each other.
    traces: Vec<[u8; 16]>,
    seen: HashSet<[u8; 16]>,
    imported: Imported,
}

impl<'a> Import<'a> {
    pub(crate) fn begin(connection: &'a mut Connection) -> Result<Self, Error> {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if crate::is_blank(&transaction)? {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION)?;
            transaction.pragma_update(None, "user_version", VERSION)?;
            features::compute(&transaction)?;
        }
        Ok(Self { transaction, traces: Vec::new(), seen: HashSet::default(), imported: Imported::default() })
    }

    /// OTLP JSON, or reports that `diagnose` wrote as JSON.
    pub fn add_json(&mut self, name: &str, file: impl Read + Send + 'static) -> Result<(), Error> {
        let (sender, pieces) = mpsc::sync_channel(LEAD);
        let reader =
            std::thread::Builder::new().spawn(move || stream::read(file, |piece| sender.send(piece).is_ok()))?;
        let Self { transaction, traces, seen, imported } = self;
        let (mut add_span, mut find_resource) = (transaction.prepare(ADD_SPAN)?, transaction.prepare(FIND_RESOURCE)?);
        let (mut unusable, mut usable) = (BTreeMap::<_, usize>::new(), 0);
        for piece in pieces {
            match piece {
                Piece::Spans(Batch { service, resource, spans }) => {
                    let resource = find_resource.query_row([resource], |row| row.get(0))?;
                    for span in spans {
                        let Ok(span) = span.inspect_err(|why| *unusable.entry(*why).or_default() += 1) else {
                            continue;
                        };
                        usable += 1;
                        if !insert(&mut add_span, &span, &service, resource)? {
                            imported.duplicates += 1;
                            continue;
                        }
                        (imported.spans, imported.lost) =
                            (imported.spans + 1, imported.lost.saturating_add(span.lost as u64));
                        traces.extend(seen.insert(span.trace_id).then_some(span.trace_id));
                    }
                }
                Piece::Report(report) => {
                    imported.runs += usize::from(runs::add(transaction, name, &report)?);
                    usable += 1;
                }
                Piece::Damaged(count, first) => imported
                    .warnings
                    .push(format!("Batches of {name} that are left out: {count}. The first is because {first}.")),
                Piece::CutShort(line) => imported
                    .warnings
                    .push(format!("{name} is cut short in the batch at line {line}, which is left out.")),
            }
        }
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        if let Some(why) = unusable.keys().next().filter(|_| usable == 0) {
            return Err(Error::Invalid(format!("none of its spans can be used: they have {why}")));
        }
        imported.warnings.extend(
            unusable
                .iter()
                .map(|(why, count)| format!("Spans of {name} that are left out, since they have {why}: {count}.")),
        );
        imported.warnings.extend((usable == 0).then(|| format!("{name} holds no spans.")));
        Ok(())
    }

    /// They replace all earlier definitions.
    pub fn define_features(&mut self, sql: &str) -> Result<(), Error> {
        features::define(&self.transaction, sql)
    }

    pub fn finish(mut self) -> Result<Imported, Error> {
        requests::rebuild(&self.transaction, &self.traces, &mut self.imported)?;
        features::compute(&self.transaction)?;
        self.transaction.commit()?;
        Ok(self.imported)
    }
}

/// False if it was there already.
fn insert(statement: &mut Statement, span: &SpanRow, service: &str, resource: i64) -> Result<bool, Error> {
    let SpanRow { name, kind, start_ns, duration_ns, is_error, counters, self_counters, attributes, .. } = span;
    let (trace_id, span_id, parent_id) =
        (hex::encode(span.trace_id), hex::encode(span.span_id), span.parent_id.map(hex::encode));
    let [cpu, self_cpu, off_cpu, suspended] = span.times_ns;
    #[rustfmt::skip]
    let row = params![
        trace_id, span_id, parent_id, service, name, kind, start_ns, duration_ns, is_error,
        cpu, self_cpu, off_cpu, suspended, counters, self_counters, attributes, resource,
    ];
    Ok(statement.execute(row)? == 1)
}
