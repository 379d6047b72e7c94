//! Features that users define: each statement selects `trace_id`, and each other column is a feature of that request.

use std::collections::BTreeSet;

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::Value;
use rusqlite::{Batch, Connection, ErrorCode};

use crate::Error;

const KEY: &str = "trace_id";

pub(crate) fn define(connection: &Connection, sql: &str) -> Result<(), Error> {
    connection.execute("DELETE FROM feature_definitions", [])?;
    let (mut statements, mut names, mut number) = (Batch::new(connection, sql), BTreeSet::new(), 1);
    let invalid = |number, why: &dyn std::fmt::Display| Error::Invalid(format!("statement {number}: {why}"));
    while let Some(statement) = statements.next().map_err(|error| invalid(number, &Error::from(error)))? {
        let (keys, own): (Vec<_>, Vec<_>) = statement.column_names().partition(|name| name.eq_ignore_ascii_case(KEY));
        if !statement.readonly() || keys.len() != 1 || own.is_empty() || statement.parameter_count() > 0 {
            return Err(invalid(
                number,
                &"it must select trace_id and its features, as in `SELECT trace_id, count(*) AS calls FROM spans GROUP BY trace_id;`",
            ));
        } else if let Some(name) = own.iter().find(|name| !names.insert(name.to_lowercase())) {
            return Err(invalid(number, &format!("there is already a feature `{name}`; give it another name with AS")));
        }
        connection.execute("INSERT INTO feature_definitions VALUES (?, ?)", (number, statement.expanded_sql()))?;
        number += 1;
    }
    Ok(())
}

/// For all requests, since a feature may hold one against the others.
pub(crate) fn compute(connection: &Connection) -> Result<(), Error> {
    connection.execute_batch("DELETE FROM features; DROP VIEW IF EXISTS request_features")?;
    let mut definitions = connection.prepare("SELECT id, sql FROM feature_definitions ORDER BY id")?;
    let definitions =
        definitions.query_map([], |row| <(i64, String)>::try_from(row))?.collect::<Result<Vec<_>, _>>()?;
    let mut columns = String::new();
    for (number, sql) in definitions {
        let added = add(connection, &sql).map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::ConstraintViolation) => "it gives a request twice; add GROUP BY trace_id".into(),
            _ => Error::from(error).to_string(),
        });
        for name in added.map_err(|why| Error::Invalid(format!("statement {number} of the features: {why}")))? {
            let (text, identifier) = (name.replace('\'', "''"), name.replace('"', "\"\""));
            columns += &format!(
                ", (SELECT value FROM features f WHERE f.name = '{text}' AND f.trace_id = r.trace_id) AS \"{identifier}\""
            );
        }
    }
    connection.execute(&format!("CREATE VIEW request_features AS SELECT trace_id{columns} FROM requests r"), [])?;
    Ok(())
}

/// Returns the names.
fn add(connection: &Connection, sql: &str) -> rusqlite::Result<Vec<String>> {
    let mut statement = connection.prepare(sql)?;
    if !statement.readonly() {
        return Err(rusqlite::Error::InvalidQuery);
    }
    let (key, mut names) = (statement.column_index(KEY)?, Vec::from_iter(statement.column_names().map(String::from)));
    // All are read first, since it may select from the earlier features.
    let rows = statement
        .query_map([], |row| (0..names.len()).map(|column| row.get(column)).collect::<Result<Vec<Value>, _>>())?;
    let (rows, mut insert) =
        (rows.collect::<Result<Vec<_>, _>>()?, connection.prepare("INSERT INTO features VALUES (?, ?, ?)")?);
    for row in rows.iter().filter(|row| row[key] != Value::Null) {
        for column in (0..names.len()).filter(|&column| column != key && row[column] != Value::Null) {
            insert.execute((&row[key], &names[column], &row[column]))?;
        }
    }
    names.remove(key);
    Ok(names)
}
