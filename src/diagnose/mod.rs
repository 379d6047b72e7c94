//! The `diagnose` command: gathers or loads evidence, judges it and reports.

mod arguments;
mod ranks;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use stallscope_collect::{self as collect, Options, Target, Watched};
use stallscope_evidence::{Filter, Recording};
use stallscope_machine_limits::Allowance;
use stallscope_process::Child;
use stallscope_profile::perf_data;
use stallscope_verdict::{diagnose_log, diagnose_survey};
use stallscope_views as views;
use stallscope_views::Report;
use stallscope_views::page::Page;

use crate::destination::{Destination, PRIVATE};
use crate::input::{self, Input};
use crate::output::Format;
use crate::progress::ProgressLine;
use crate::recorded::Recorded;
use crate::{exit, rank_files};

pub use arguments::Diagnose;

enum Subject {
    Recorded(Recorded),
    /// A log, several ranks or a survey, which have no code to show.
    Judged(Box<Report>),
}

pub fn run(arguments: &Diagnose) -> ExitCode {
    let mut child = None;
    let outcome = diagnose(arguments, &mut child).inspect_err(exit::complain);
    exit::status(&outcome, child.map(Child::wait), !arguments.command.is_empty())
}

fn diagnose(arguments: &Diagnose, child: &mut Option<Child>) -> Result<()> {
    let outlet = arguments.output.open()?.sparing(arguments.save.iter().chain(&arguments.input))?;
    let outlet = outlet.beside_child(!arguments.command.is_empty());
    let saved = arguments.save.as_deref().map(|path| Destination::check(path, PRIVATE)).transpose()?;
    saved.iter().for_each(|file| rank_files::warn_if_shared(&file.path));

    // One at a time, since a job may have thousands of ranks.
    let mut inputs = arguments.input.iter().map(|path| {
        let input = input::read(path, arguments.cpu_model.as_ref(), &arguments.symbols);
        Ok((path.as_path(), input.with_context(|| format!("cannot read {}", path.display()))?))
    });
    let subject = match inputs.next().transpose()? {
        None if arguments.all_cpus || arguments.cgroup.is_some() => Subject::Judged(survey(arguments)?.into()),
        None => Subject::Recorded(Recorded::of_evidence(watch(arguments, child)?, None, &arguments.symbols)),
        Some((_, Input::Recorded(recorded))) if inputs.len() == 0 => Subject::Recorded(recorded),
        Some((_, Input::Log(log))) if inputs.len() == 0 => Subject::Judged(Report::from(diagnose_log(&log)).into()),
        Some(first) => {
            Subject::Judged(Report::from(ranks::judge_together([Ok(first)].into_iter().chain(inputs))?).into())
        }
    };
    let (diagnosis, page) = judge(&subject, outlet.format == Format::Html)?;
    let rendered = match outlet.format {
        Format::Json => views::json(&diagnosis),
        Format::Csv => views::csv(&diagnosis),
        _ => page.unwrap_or_else(|| views::text(&diagnosis)),
    };

    // Each output is tried whatever became of the others, since the run cannot be had again.
    let reported = outlet.finish(&rendered, &views::verdict(&diagnosis), &views::text(&diagnosis));
    let kept = match (saved, &subject) {
        (Some(saved), Subject::Recorded(Recorded::Evidence(it))) => {
            Some(saved.write(|out| perf_data::write(&it.0, out)))
        }
        _ => None,
    };
    reported.and(kept.unwrap_or(Ok(())))
}

fn watch(arguments: &Diagnose, child: &mut Option<Child>) -> Result<Recording> {
    let options = Options {
        target: arguments.pid.map_or_else(|| Target::Command(arguments.command.clone()), Target::Process),
        source: arguments.source.map(Into::into),
        delay: arguments.delay.unwrap_or_default(),
        duration: arguments.duration,
        debuginfod: crate::recorded::debuginfod(),
        wants_waits: true,
    };
    let mut line = ProgressLine::new(arguments.pid.is_none());
    let Watched { mut recording, child: started } = collect::watch(&options, &mut |progress| line.show(progress))?;
    *child = started;
    recording.run.machine.adopt(stallscope_machine_limits::recall(Allowance::here));
    Ok(recording)
}

fn survey(arguments: &Diagnose) -> Result<Report> {
    let duration = arguments.duration.unwrap_or(Duration::from_secs(3));
    let (survey, recording) = collect::survey(arguments.cgroup.as_deref(), duration, crate::recorded::debuginfod())?;
    Ok(diagnose_survey(&survey, recording.as_ref().map(stallscope_verdict::diagnose).as_ref()).into())
}

fn judge(subject: &Subject, wants_page: bool) -> Result<(Report, Option<String>)> {
    match subject {
        Subject::Judged(diagnosis) => {
            let diagnosis = Report::clone(diagnosis);
            let page = Page { title: diagnosis.run.command.join(" "), diagnosis: Some(&diagnosis), ..Page::default() };
            let page = wants_page.then(|| page.html());
            Ok((diagnosis, page))
        }
        Subject::Recorded(recorded) if wants_page => {
            crate::page::of(recorded, &Filter::default(), false).map(|(diagnosis, page)| (diagnosis, Some(page)))
        }
        Subject::Recorded(recorded) => {
            Ok((stallscope_verdict::diagnose(&*recorded.evidence(&Filter::default())?).into(), None))
        }
    }
}
