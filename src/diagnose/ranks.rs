//! One verdict from the files of a job's ranks.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use stallscope_evidence::Filter;
use stallscope_verdict::{Diagnosis, diagnose, diagnose_ranks};
use stallscope_views::ranks_of_report;
use stallscope_views::wording::describe_ranks_error;

use crate::input::Input;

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
    diagnose_ranks(accounts).map_err(|why| anyhow!("cannot judge the files together: {}", describe_ranks_error(&why)))
}
