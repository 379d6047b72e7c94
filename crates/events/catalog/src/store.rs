//! The file that holds installed tables: a line of JSON with their headings, and then their entries.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use xdg::BaseDirectories;

use crate::{Heading, Table};

const FORMAT: u32 = 1;
const FILE: &str = "stallscope/catalog";
const LONGEST_INDEX: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Store {
    pub path: PathBuf,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action} the catalog {}: {problem}", path.display())]
pub struct StoreError {
    action: &'static str,
    path: PathBuf,
    problem: String,
}

#[derive(Serialize, Deserialize)]
struct Index {
    format: u32,
    /// Each with its length in bytes.
    #[serde(default)]
    tables: Vec<(Heading, u64)>,
}

/// A table that has yet to be read.
pub(crate) struct Shelved {
    pub heading: Heading,
    pub store: Store,
    file: std::rc::Rc<File>,
    offset: u64,
    length: u64,
}

impl Store {
    pub fn of_user() -> Option<Self> {
        BaseDirectories::new().get_data_file(FILE).map(|path| Self { path })
    }

    /// That of the user who ran sudo, if it exists and is not ours.
    pub fn out_of_sight() -> Option<Self> {
        let store = Self {
            path: PathBuf::from(std::env::var_os("SUDO_HOME").or_else(sudo_users_home)?)
                .join(".local/share")
                .join(FILE),
        };
        Some(store).filter(|store| store.path.exists() && !Self::all().contains(store))
    }

    /// The first is where system-wide installs go.
    pub fn system_wide() -> Vec<Self> {
        BaseDirectories::new().get_data_dirs().into_iter().map(|folder| Self { path: folder.join(FILE) }).collect()
    }

    pub fn all() -> Vec<Self> {
        Self::of_user().into_iter().chain(Self::system_wide()).collect()
    }

    pub fn headings(&self) -> Result<Vec<Heading>, StoreError> {
        Ok(self.shelves()?.into_iter().map(|shelved| shelved.heading).collect())
    }

    /// Replaces the file whole or not at all. Its tables for other CPUs and of other vendors are kept.
    pub fn install(&self, new: &[Table]) -> Result<(), StoreError> {
        let fail = |error: io::Error| self.error("write", error);
        let folder = self.path.parent().unwrap_or(&self.path);
        let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder)).map_err(fail)?;
        lock.lock().map_err(fail)?;
        let is_replaced =
            |old: &Heading| new.iter().any(|new| (new.heading.layer, &new.heading.name) == (old.layer, &old.name));
        let kept = self.shelves()?.into_iter().filter(|old| !is_replaced(&old.heading));
        let kept: Vec<Table> = kept.map(|old| old.read()).collect::<Result<_, _>>()?;
        let tables = || new.iter().chain(&kept);
        let index = Index {
            format: FORMAT,
            tables: tables().map(|table| (table.heading.clone(), table.lines.len() as u64)).collect(),
        };
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all((serde_json::to_string(&index)? + "\n").as_bytes())?;
            tables().try_for_each(|table| draft.write_all(table.lines.as_bytes()))?;
            draft.as_file().set_permissions(fs::Permissions::from_mode(0o644))?;
            draft.as_file().sync_all()?;
            Ok(draft.persist(&self.path).map(drop)?)
        };
        write().map_err(fail)
    }

    pub(crate) fn shelves(&self) -> Result<Vec<Shelved>, StoreError> {
        let file = match File::open(&self.path) {
            Ok(file) => std::rc::Rc::new(file),
            Err(_) if !self.path.exists() => return Ok(Vec::new()),
            Err(error) => return Err(self.error("read", error)),
        };
        let mut line = String::new();
        BufReader::new((&*file).take(LONGEST_INDEX)).read_line(&mut line).map_err(|error| self.damage(error))?;
        let index: Index = serde_json::from_str(&line).map_err(|error| self.damage(error))?;
        if index.format != FORMAT {
            return Err(self.error("read", format!("it has format {}; upgrade stallscope", index.format)));
        }
        let mut end = line.len() as u64;
        let shelves = Vec::from_iter(index.tables.into_iter().map(|(heading, length)| {
            let offset = end;
            end = end.saturating_add(length);
            Shelved { heading, store: self.clone(), file: file.clone(), offset, length }
        }));
        match file.metadata().map_err(|error| self.error("read", error))?.size() {
            size if size == end => Ok(shelves),
            size => Err(self.damage(format!("it has {size} bytes where {end} are due"))),
        }
    }

    pub(crate) fn damage(&self, problem: impl ToString) -> StoreError {
        self.error("read", format!("{}; delete it, and fetch or import the tables again", problem.to_string()))
    }

    fn error(&self, action: &'static str, problem: impl ToString) -> StoreError {
        StoreError { action, path: self.path.clone(), problem: problem.to_string() }
    }
}

impl Shelved {
    pub fn read(&self) -> Result<Table, StoreError> {
        self.read_between(0, self.length)
    }

    /// Only the lines that start so.
    pub fn read_starting(&self, start: &str) -> Result<Table, StoreError> {
        let start = start.as_bytes();
        let fail = |error| self.store.error("read", error);
        let first = self.first_line(0, |line| line >= start).map_err(fail)?;
        let end = self.first_line(first, |line| line > start && !line.starts_with(start)).map_err(fail)?;
        self.read_between(first, end)
    }

    /// Bisects the sorted lines for the newline before the first that `is_reached`.
    fn first_line(&self, mut low: u64, is_reached: impl Fn(&[u8]) -> bool) -> io::Result<u64> {
        let (mut high, mut found) = (self.length, self.length);
        while low < high {
            let middle = low.midpoint(high);
            (&*self.file).seek(SeekFrom::Start(self.offset + middle))?;
            let mut lines = BufReader::with_capacity(2048, (&*self.file).take(self.length - middle)).split(b'\n');
            let newline = middle + lines.next().transpose()?.map_or(0, |rest| rest.len() as u64);
            if lines.next().transpose()?.is_none_or(|line| is_reached(&line)) {
                (high, found) = (middle, newline);
            } else {
                low = newline + 1;
            }
        }
        Ok(found)
    }

    fn read_between(&self, start: u64, end: u64) -> Result<Table, StoreError> {
        let mut bytes = vec![0; (end - start) as usize];
        self.file.read_exact_at(&mut bytes, self.offset + start).map_err(|error| self.store.error("read", error))?;
        let lines = String::from_utf8(bytes).map_err(|error| self.store.damage(error))?;
        Ok(Table { heading: self.heading.clone(), lines })
    }
}

/// Before version 1.9.16, sudo does not pass it on.
fn sudo_users_home() -> Option<std::ffi::OsString> {
    Some(nix::unistd::User::from_name(&std::env::var("SUDO_USER").ok()?).ok()??.dir.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Contents, EventInfo};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_search_in_the_file_finds_just_the_names_that_start_so(
            events in prop::collection::vec(("[1-3]{1,3}", 0..3000usize), 0..40),
            start in "[0-4]{0,2}",
        ) {
            let event = |(name, length): &(String, usize)| {
                EventInfo { name: name.clone(), about: "é".repeat(*length), ..Default::default() }
            };
            let contents = Contents { events: events.iter().map(event).collect(), ..Default::default() };
            let folder = tempfile::tempdir().unwrap();
            let store = Store { path: folder.path().join("catalog") };
            store.install(&vec![Table::new(Heading::default(), &contents); 2]).unwrap();
            let mut expected = Vec::from_iter(events.iter().map(|(name, _)| name).filter(|name| name.starts_with(&start)));
            expected.sort();
            for shelved in store.shelves().unwrap() {
                let part = shelved.read_starting(&format!("e {start}")).unwrap();
                let found = part.entries::<EventInfo>("").unwrap();
                prop_assert_eq!(&Vec::from_iter(found.iter().map(|event| &event.name)), &expected);
            }
        }
    }
}
