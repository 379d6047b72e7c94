//! The `diagnose` command: gathers or loads evidence, judges it and reports.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use stallscope_analysis::Diagnosis;
use stallscope_collect::{self as collect, Child, Options, SourceChoice, Target, Watched};
use stallscope_evidence::Recording;
use stallscope_profile::perf_data;
use stallscope_views as views;

use crate::arguments::{Diagnose, Format, Source};
use crate::exit;
use crate::input::diagnose_file;
use crate::output::{Destination, format_of, print};
use crate::progress::ProgressLine;

pub fn run(arguments: &Diagnose) -> ExitCode {
    let mut child = None;
    let outcome = diagnose(arguments, &mut child).inspect_err(exit::complain);
    exit::status(&outcome, child.map(Child::wait), !arguments.command.is_empty())
}

fn diagnose(arguments: &Diagnose, child: &mut Option<Child>) -> Result<()> {
    let format = format_of(arguments.format, arguments.output.as_deref())?;
    let report = arguments.output.as_deref().map(|path| Destination::check(path, 0o666)).transpose()?;
    // Registers can hold secrets, so a recording is private, as perf's are.
    let saved = arguments.save.as_deref().map(|path| Destination::check(path, 0o600)).transpose()?;
    let evidence_path = arguments.save.as_ref().or(arguments.input.as_ref());
    if let Some(report) =
        report.as_ref().filter(|report| evidence_path.is_some_and(|path| report.is_same_file_as(path)))
    {
        bail!("the report would overwrite the evidence in {}; give -o another name", report.path.display());
    }

    let (diagnosis, recording) = match &arguments.input {
        Some(path) => {
            let diagnosis = diagnose_file(path, arguments.cpu_model.as_ref());
            (diagnosis.with_context(|| format!("cannot read {}", path.display()))?, None)
        }
        None => {
            watch(arguments, child).map(|recording| (stallscope_analysis::diagnose(&recording), Some(recording)))?
        }
    };

    // Each output is tried whatever became of the others, since the run cannot be had again.
    let to_stderr = !arguments.command.is_empty();
    let written = report.as_ref().map(|report| {
        report.write(|out| {
            out.write_all(anstream::adapter::strip_str(&render(&diagnosis, format)).to_string().as_bytes())
        })
    });
    let printed = match written {
        Some(Ok(())) => print(&views::verdict(&diagnosis), to_stderr),
        Some(Err(_)) => print(&views::text(&diagnosis), to_stderr),
        None => print(&render(&diagnosis, format), to_stderr),
    };
    let kept = saved.zip(recording).map(|(saved, recording)| saved.write(|out| perf_data::write(&recording, out)));
    written.into_iter().chain(kept).chain([printed]).collect()
}

fn watch(arguments: &Diagnose, child: &mut Option<Child>) -> Result<Recording> {
    let options = Options {
        target: arguments.pid.map_or_else(|| Target::Command(arguments.command.clone()), Target::Process),
        source: arguments.source.map(|source| match source {
            Source::Perf => SourceChoice::Perf,
            Source::Ptrace => SourceChoice::Ptrace,
            Source::Os => SourceChoice::Os,
        }),
        delay: arguments.delay.unwrap_or_default(),
        duration: arguments.duration,
    };
    let mut line = ProgressLine::new(arguments.pid.is_none());
    let Watched { recording, child: started } = collect::watch(&options, &mut |progress| line.show(progress))?;
    *child = started;
    Ok(recording)
}

fn render(diagnosis: &Diagnosis, format: Format) -> String {
    match format {
        Format::Text => views::text(diagnosis),
        Format::Json => views::json(diagnosis),
        Format::Csv => views::csv(diagnosis),
    }
}
