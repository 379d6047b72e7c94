//! A file for each rank of a job: their names, and one verdict from all of them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::builder::{PathBufValueParser, TypedValueParser};
use stallscope_analysis::{Diagnosis, diagnose, diagnose_ranks};
use stallscope_collect::own_rank;
use stallscope_evidence::Filter;
use stallscope_views::ranks_of_report;

use crate::flags::fill;
use crate::input::Input;
use crate::output::tell;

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
    let Some(rank) = own_rank().filter(|rank| rank.number == 1) else { return };
    let is_own = std::path::absolute(path).is_ok_and(|path| path.to_string_lossy().contains(&rank.number.to_string()));
    if !is_own && !path.starts_with("/dev") && path != Path::new("-") {
        tell(&[format!(
            "Every rank writes {}, and only one will be left. Put {{rank}} into its name.",
            path.display()
        )]);
    }
}

pub fn judge_together<'a>(inputs: impl Iterator<Item = Result<(&'a Path, Input)>>) -> Result<Diagnosis> {
    let mut accounts = Vec::new();
    for read in inputs {
        let (path, input) = read?;
        let ranks = match input {
            Input::Recorded(recorded) => diagnose(&*recorded.evidence(&Filter::default())?).ranks,
            Input::Report(text) => ranks_of_report(&text).with_context(|| format!("cannot read {}", path.display()))?,
            Input::Log(_) => None,
        };
        let Some(ranks) = ranks else {
            bail!(
                "{} is not of a rank, and only ranks are judged together or from their reports. `mpirun stallscope diagnose --save 'run-{{rank}}.data' -- ./program` makes such files; `stallscope compare` takes two separate runs",
                path.display()
            )
        };
        accounts.extend(ranks.each);
    }
    diagnose_ranks(accounts).map_err(|why| anyhow!("cannot judge the files together: {why}"))
}
