//! Internal to stallscope: request traces and saved runs in SQLite.
#![forbid(unsafe_code)]

mod critical_path;
mod error;
mod features;
mod identity;
mod import;
mod imported;
mod otlp;
mod packed;
mod requests;
mod runs;
mod slowest;
mod span_sums;
mod stream;

use std::path::Path;
use std::time::Duration;

use identity::is_blank;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use serde_json::Value;

pub use error::Error;
pub use import::Import;
pub use imported::Imported;
pub use slowest::Slowest;

/// For another program's import to end.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Store(Connection);

impl Store {
    /// Without a path, it is a temporary one. Nothing is written before an import ends.
    pub fn open(path: Option<&Path>) -> Result<Self, Error> {
        // SQLite gives some names a meaning, and the empty one makes a database that spills to a temporary file.
        let path = path.map(std::path::absolute).transpose()?.unwrap_or_default();
        let connection = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
        connection.busy_timeout(PATIENCE)?;
        connection
            .execute_batch("PRAGMA cache_size = -200000; PRAGMA foreign_keys = OFF; PRAGMA trusted_schema = OFF")?;
        is_blank(&connection)?;
        Ok(Self(connection))
    }

    pub fn import(&mut self) -> Result<Import<'_>, Error> {
        Import::begin(&mut self.0)
    }

    /// A statement that only reads. `take` gets the columns' names and the rows.
    pub fn ask<T>(
        &self,
        sql: &str,
        take: impl FnOnce(&[String], &mut dyn Iterator<Item = Result<Vec<Value>, Error>>) -> T,
    ) -> Result<T, Error> {
        let mut statement = self.0.prepare(sql)?;
        if !statement.readonly() || statement.column_count() == 0 {
            return Err(Error::Invalid(
                "only a statement that reads is run, such as SELECT; the sqlite3 shell can change the file".into(),
            ));
        }
        let columns = Vec::from_iter(statement.column_names().map(String::from));
        let rows =
            statement.query_map([], |row| (0..columns.len()).map(|column| row.get_ref(column).map(value)).collect())?;
        Ok(take(&columns, &mut rows.map(|row| Ok(row?))))
    }

    /// A statement that shows what there is.
    pub fn overview(&self) -> Result<&'static str, Error> {
        Ok(match self.0.query_row("SELECT EXISTS (SELECT 1 FROM requests)", [], |row| row.get(0))? {
            true => {
                "SELECT service, name, count(*) AS requests, round(avg(duration_ns) / 1e6, 3) AS mean_ms, \
                 round(max(duration_ns) / 1e6, 3) AS longest_ms, round(avg(cpu_ns) / 1e6, 3) AS mean_cpu_ms, \
                 sum(errors > 0) AS failed, sum(orphans > 0) AS incomplete \
                 FROM requests GROUP BY service, name ORDER BY total(duration_ns) DESC"
            }
            false => "SELECT id, file, command, seconds, cause, detail, confidence FROM runs",
        })
    }

    pub fn is_blank(&self) -> Result<bool, Error> {
        is_blank(&self.0)
    }
}

fn value(cell: ValueRef) -> Value {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => hex::encode(bytes).into(),
    }
}
