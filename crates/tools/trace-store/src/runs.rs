//! Spreads a report of `diagnose` over the tables of runs.

use rusqlite::Connection;

use crate::Error;

const ADD_RUN: &str = "INSERT INTO runs (file, command, seconds, cause, detail, confidence, summary, report) \
    SELECT ?1, (SELECT group_concat(value, ' ') FROM json_each(?2, '$.run.command')), ?2 ->> '$.run.seconds', \
        ?2 ->> '$.verdict.cause', ?2 ->> '$.verdict.detail', ?2 ->> '$.verdict.confidence', ?2 ->> '$.verdict.summary', json(?2) \
    WHERE NOT EXISTS (SELECT 1 FROM runs WHERE report = json(?2))";

/// Each table, the list in the report that fills it, and its columns' places in an item.
const PARTS: [(&str, &str, &str); 3] = [
    ("findings", "findings", "cause detail share location.function location.file location.line location.module"),
    ("regions", "regions", "name calls threads seconds share cause"),
    ("ranks", "ranks.each", "rank host seconds mpi_seconds"),
];

/// False if it was there already.
pub(crate) fn add(connection: &Connection, file: &str, report: &str) -> Result<bool, Error> {
    if connection.execute(ADD_RUN, [file, report])? == 0 {
        return Ok(false);
    }
    let run = connection.last_insert_rowid();
    for (table, list, places) in PARTS {
        let columns = String::from_iter(places.split(' ').map(|place| format!(", value ->> '$.{place}'")));
        let sql =
            format!("INSERT INTO {table} SELECT ?1{columns} FROM json_each(?2, '$.{list}') WHERE type = 'object'");
        connection.execute(&sql, (run, report))?;
    }
    Ok(true)
}
