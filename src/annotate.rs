//! The `annotate` command.

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;
use stallscope_hotspots::Hotspots;
use stallscope_profile::{Audience, Detail};
use stallscope_verdict::study::Study;
use stallscope_views::profile::annotation;

use crate::exit;
use crate::output::{Format, UpToCsv};
use crate::recorded::{Recorded, notes_of};
use crate::report::Choice;

const EXAMPLES: &str = "Examples:
  stallscope annotate                     the hottest function in perf.data
  stallscope annotate relax -i run.data   one by its name";

/// Of the clones, regions and overloads of one name.
const MOST_PARTS: usize = 8;

#[derive(Args)]
#[command(before_help = EXAMPLES, args_override_self = true)]
pub struct Annotate {
    /// Its name as `report` shows it, or a part that fits only one [default: the hottest]
    function: Option<String>,
    /// Also show the instructions that are far from any sample
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    output: UpToCsv,
}

pub fn run(flags: &Annotate) -> ExitCode {
    exit::after(annotate(flags))
}

fn annotate(flags: &Annotate) -> Result<()> {
    let (outlet, filter) = (flags.output.open()?.sparing([&flags.choice.input])?, flags.choice.filter());
    let recorded = Recorded::open(&flags.choice.input, &flags.choice.symbols)?;
    let profile = recorded.profile(&filter, Detail { lines: true, callers: true, cpus: false })?;
    let (hotspots, mut notes) = (Hotspots::of(&profile, true), notes_of(&profile));
    let explained = |problem: String| [problem].into_iter().chain(notes.iter().cloned()).collect::<Vec<_>>().join(" ");
    let mut code = match &flags.function {
        Some(name) => hotspots.code_holding(
            &hotspots.find(name).map_err(|it| anyhow::Error::msg(explained(annotation::no_function(name, &it))))?,
        ),
        None => hotspots.sampled_code(),
    };
    code.truncate(if flags.function.is_some() { MOST_PARTS } else { 64 });
    let is_for_reading = outlet.file.is_none() && outlet.format == Format::Text;
    let audience = if is_for_reading { Audience::User } else { Audience::Others };
    let listings = match flags.function {
        Some(_) => recorded.listings(&code, audience),
        None => Vec::from_iter(code.chunks(1).find_map(|one| recorded.listings(one, audience).pop())),
    };
    if listings.is_empty() {
        bail!(explained(match &flags.function {
            Some(name) if code.is_empty() =>
                format!("the code of `{name}` was not kept; `stallscope report --callees` shows what it calls."),
            _ =>
                "the code is not at hand. It must be x86-64 or arm64, and in a file, which kernel and JIT code are not."
                    .into(),
        }));
    }
    if flags.function.is_none() && listings[0].0 != code[0].0 {
        notes.push(
            "Hotter functions are in the kernel, generated, or not at hand; `stallscope report` lists them.".into(),
        );
    }
    let insights = Study::of(&*recorded.evidence(&filter)?).insights();
    let annotations = Vec::from_iter(listings.iter().map(|(function, it)| hotspots.annotate(*function, it, &insights)));
    outlet.deliver(&annotation::render(&hotspots, &annotations, &notes, flags.full, outlet.format.style()))
}
