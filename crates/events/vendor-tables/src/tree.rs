//! A vendor's files, on disk or on a server.

use serde_json::Value;
use stallscope_catalog::CpuId;

/// Intel's largest file has 4 MB.
pub(crate) const LARGEST_FILE: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct Error {
    pub(crate) place: String,
    pub(crate) problem: String,
}

pub(crate) trait Tree {
    /// For messages.
    fn place(&self, path: &str) -> String;

    /// None if it does not exist.
    fn read(&self, path: &str) -> Result<Option<String>, Error>;

    /// The JSON files in a folder, and none if it does not exist.
    fn list(&self, folder: &str) -> Result<Vec<String>, Error>;

    fn error(&self, path: &str, problem: impl ToString) -> Error {
        Error { place: self.place(path), problem: problem.to_string() }
    }

    fn text(&self, path: &str) -> Result<String, Error> {
        self.read(path)?.ok_or_else(|| self.error(path, "it is missing, so this copy of the tables is incomplete"))
    }

    fn json(&self, path: &str) -> Result<Value, Error> {
        let text = self.text(path)?;
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            self.error(path, if error.is_eof() { format!("it is cut short ({error})") } else { error.to_string() })
        })
    }

    /// The rows of a mapfile below its header.
    fn rows(&self, path: &str) -> Result<Vec<Vec<String>>, Error> {
        let text = self.text(path)?;
        let mut reader = csv::ReaderBuilder::new();
        let reader = reader.has_headers(false).flexible(true).trim(csv::Trim::All).comment(Some(b'#'));
        let mut rows = Vec::new();
        for row in reader.from_reader(text.as_bytes()).records() {
            let row = row.map_err(|error| self.error(path, error))?;
            match row.len() {
                _ if row[0].eq_ignore_ascii_case("Family-model") || row.iter().all(str::is_empty) => {}
                4.. => rows.push(row.iter().map(String::from).collect()),
                _ => {
                    let line = row.position().map_or(0, csv::Position::line);
                    return Err(
                        self.error(path, format!("line {line} should have a CPU, a version, a file and a kind"))
                    );
                }
            }
        }
        Ok(rows)
    }
}

/// Without a CPU, the tables of all are wanted.
pub(crate) fn is_wanted(only: Option<&CpuId>, heading: &stallscope_catalog::Heading) -> bool {
    only.is_none_or(|cpu| heading.covers(cpu))
}
