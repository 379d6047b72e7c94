//! Internal to stallscope: request traces and saved runs in SQLite.
#![forbid(unsafe_code)]

mod critical_path;
mod features;
mod import;
mod otlp;
mod packed;
mod requests;
mod runs;
mod slowest;
mod stream;

use std::path::Path;
use std::time::Duration;

pub use import::{Import, Imported};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use serde_json::Value;
pub use slowest::Slowest;

const VERSION: i32 = 1;
/// "stal"
const APPLICATION: i32 = 0x7374_616c;
/// For another program's import to end.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Invalid(match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg,
            rusqlite::Error::MultipleStatement => "give one statement at a time".into(),
            other => other.to_string(),
        })
    }
}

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

/// An error unless it is that, or one of ours that we understand.
fn is_blank(connection: &Connection) -> Result<bool, Error> {
    let marks = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    match connection.query_row(marks, [], |row| <(i32, i32, i64)>::try_from(row))? {
        (APPLICATION, VERSION, _) => Ok(false),
        (0, 0, 0) => Ok(true),
        (APPLICATION, other, _) => Err(Error::Invalid(format!(
            "its schema has version {other}, and this stallscope reads up to {VERSION}; upgrade stallscope"
        ))),
        _ => Err(Error::Invalid("it is another program's database; name a new file".into())),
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
