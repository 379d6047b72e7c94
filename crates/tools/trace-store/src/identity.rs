//! Tells our databases from empty ones and from those of other programs.

use rusqlite::Connection;

use crate::Error;
use crate::error::VERSION;

/// "stal"
pub(super) const APPLICATION: i32 = 0x7374_616c;

/// An error unless it is that, or one of ours that we understand.
pub(super) fn is_blank(connection: &Connection) -> Result<bool, Error> {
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
