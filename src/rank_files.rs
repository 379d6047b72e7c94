//! The names of files that each rank of a job writes.

use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use stallscope_collect::own_rank;

use crate::flags::fill;
use crate::streams::tell;

const PLACEHOLDER: &str = "{rank}";

/// For the name of a file that a run writes. It fills in `{rank}`.
pub fn parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(filled)
}

fn filled(path: PathBuf) -> Result<PathBuf, &'static str> {
    let rank = own_rank().map(|rank| rank.number);
    match (fill(path.as_os_str(), PLACEHOLDER, rank.unwrap_or(0)), rank) {
        (Some(_), None) => Err("{rank} is known only under a launcher, as in `mpirun stallscope ...`"),
        (name, _) => Ok(name.map_or(path, Into::into)),
    }
}

/// A name without the rank's number is most likely the same for all of them.
pub fn warn_if_shared(path: &Path) {
    let is_second = own_rank().is_some_and(|rank| rank.number == 1);
    let is_own = path.iter().rev().take(2).any(|part| part.as_encoded_bytes().contains(&b'1'));
    if is_second && !is_own && !path.starts_with("/dev") && path != Path::new("-") {
        tell(&[format!(
            "Every rank writes {}, and only one will be left. Put {{rank}} into its name.",
            path.display()
        )]);
    }
}
