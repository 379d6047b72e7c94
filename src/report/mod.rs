//! The `report` command.

mod choice;
mod header;
mod samples;

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args, ValueEnum};
use stallscope_evidence::profile::Profile;
use stallscope_evidence::{Filter, OffCpu};
use stallscope_hotspots::{Hotspots, Key, Row};
use stallscope_perf_data::sample_bit;
use stallscope_profile::Detail;
use stallscope_verdict::OffCpuSummary;
use stallscope_verdict::study::{BranchView, Study};
use stallscope_views as views;
use stallscope_views::profile::annotation::no_function;
use stallscope_views::profile::table::{Relatives, Table};
use stallscope_views::profile::{exports, flame, hardware};

use crate::exit;
use crate::output::{AnyFormat, Format, Outlet};
use crate::recorded::{Recorded, notes_of};
use crate::streams::print;

pub use choice::Choice;

const EXAMPLES: &str = "Examples:
  stallscope report                           the hottest functions in perf.data
  stallscope report --sort thread,line        by thread and source line
  stallscope report --callers memcpy          who calls it
  stallscope report -o profile.html           a page with the verdict, a flame graph and the code
  stallscope report --tui                     browse it in the terminal
  stallscope report -o flame.svg              a flame graph
  stallscope report -o profile.pb.gz          for pprof; .trace is for Perfetto, and .folded for flame graph tools";

const VIEW: &str = "Instead of the table";
/// In text, where more would fill the screen.
const USUAL_LIMIT: f64 = 0.5;
const MOST_CALLERS: usize = 10;

#[derive(Args)]
#[command(before_help = EXAMPLES, args_override_self = true, group(ArgGroup::new("view").conflicts_with("sort")))]
pub struct Report {
    /// What each row stands for [default: function]
    #[arg(short, long, value_name = "KEYS", value_delimiter = ',', ignore_case = true)]
    sort: Vec<Sort>,
    /// Sort by total time, which includes what a function calls
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Leave out total time
    #[arg(long)]
    no_children: bool,
    /// Show the callers under each function
    #[arg(short = 'g', long, value_name = "none", num_args = 0..=1, default_missing_value = "graph")]
    call_graph: Option<String>,
    /// Count inlined functions as functions of their own
    #[arg(long)]
    inline: bool,
    /// Leave out rows below this share [default: 0.5 in text, else 0]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    percent_limit: Option<f64>,
    /// Only the rows of these modules, by file name or path
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', conflicts_with = "view")]
    dsos: Vec<String>,
    /// Only the rows of these functions
    #[arg(short = 'S', long = "symbols", value_name = "LIST", value_delimiter = ',', conflicts_with = "view")]
    functions: Vec<String>,
    /// First say where and how it was recorded
    #[arg(long, conflicts_with = "tui")]
    header: bool,

    /// Who calls FUNCTION
    #[arg(long, value_name = "FUNCTION", group = "view", help_heading = VIEW)]
    callers: Option<String>,
    /// What FUNCTION calls
    #[arg(long, value_name = "FUNCTION", group = "view", help_heading = VIEW)]
    callees: Option<String>,
    /// Accesses by level, latency and data, and cache lines that threads share
    #[arg(long, visible_alias = "mem", group = "view", help_heading = VIEW)]
    mem_mode: bool,
    /// Hot edges, mispredictions and cycles per block, from branch records
    #[arg(short, long, visible_alias = "branches", group = "view", help_heading = VIEW)]
    branch_stack: bool,
    /// Every sample, as `perf script` prints it or as CSV
    #[arg(long, group = "view", help_heading = VIEW)]
    samples: bool,
    /// Only say where and how it was recorded
    #[arg(long, group = "view", help_heading = VIEW)]
    header_only: bool,
    /// Browse from the verdict to functions, callers, source and assembly
    #[arg(long, group = "view", help_heading = VIEW, conflicts_with_all = ["output", "format"])]
    tui: bool,

    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    output: AnyFormat,
}

/// The aliases are perf's names, whose `pid` is the thread.
#[derive(Clone, Copy, ValueEnum)]
enum Sort {
    #[value(alias = "tgid")]
    Process,
    #[value(aliases = ["pid", "tid"])]
    Thread,
    Comm,
    Cpu,
    #[value(alias = "dso")]
    Module,
    #[value(aliases = ["sym", "symbol"])]
    Function,
    #[value(alias = "srcline")]
    Line,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%').parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).ok_or("expected 0 to 100")
}

pub fn run(flags: &Report) -> ExitCode {
    use Format::*;
    let is_table = flags.callers.is_none() && flags.callees.is_none() && !flags.mem_mode && !flags.branch_stack;
    let offered: &[Format] = match () {
        () if flags.header || flags.header_only => &[Text],
        () if flags.samples => &[Text, Csv],
        () if flags.chooses_rows() => &[Text, Json, Csv],
        () if is_table => &[Text, Json, Csv, Html, Folded, Pprof, Svg, Perfetto],
        () => &[Text, Json, Csv, Html],
    };
    exit::after(flags.output.open_as(offered).and_then(|outlet| report(flags, &outlet.sparing([&flags.choice.input])?)))
}

fn report(flags: &Report, outlet: &Outlet) -> Result<()> {
    let (Outlet { file, format, .. }, filter) = (outlet, flags.choice.filter());
    let format = *format;
    let is_binary_on_screen = format == Format::Pprof && file.is_none() && std::io::stdout().is_terminal();
    ensure!(!is_binary_on_screen, "pprof's format is binary; name a file with -o");
    let open = || Recorded::open(&flags.choice.input, &flags.choice.symbols);
    if flags.samples || format == Format::Perfetto {
        return warn(&samples::write(&flags.choice, outlet, flags.header)?);
    }
    if flags.tui {
        return crate::browse::file(open, &filter, flags.inline);
    }
    let recorded = open()?;
    let header = if flags.header || flags.header_only { header::text(&recorded) } else { String::new() };
    if flags.header_only {
        return outlet.deliver(&header);
    }
    if format == Format::Html {
        let (diagnosis, html) = crate::page::of(&recorded, &filter, flags.inline)?;
        return outlet.finish(&html, &views::verdict(&diagnosis), "");
    }

    let keys = flags.keys();
    let is_export = matches!(format, Format::Folded | Format::Pprof | Format::Svg);
    let inline = flags.inline || keys.contains(&Key::Line) || format == Format::Pprof;
    let relative = flags.callers.as_ref().or(flags.callees.as_ref());
    let callers = is_export || relative.is_some() || flags.shows_callers() || !flags.no_children;
    let detail = Detail { callers, lines: inline, cpus: keys.contains(&Key::Cpu) };
    let mut profile = recorded.profile(&filter, detail)?;
    // The verdict may have named a function that was inlined.
    let is_hidden = !inline && relative.is_some_and(|name| Hotspots::of(&profile, false).find(name).is_err());
    if is_hidden {
        profile = recorded.profile(&filter, Detail { lines: true, ..detail })?;
    }
    profile.has_stacks &= callers;
    let (hotspots, mut notes) = (Hotspots::of(&profile, inline || is_hidden), notes_of(&profile));
    let is_empty = profile.samples == 0 && filter != Filter::default();
    notes.extend(
        is_empty.then(|| "No sample passes the filters; `--sort thread` and `--samples` show what there is.".into()),
    );
    match format {
        Format::Folded => outlet.stream(|mut out| exports::folded(&hotspots, &mut out))?,
        Format::Pprof => outlet.stream(|out| exports::pprof(&hotspots, out))?,
        Format::Svg => outlet.finish(&flame::of_profile(&hotspots), "", "")?,
        _ => outlet.deliver(&(header + &view(flags, &recorded, &hotspots, notes.clone(), format)?))?,
    }
    if format == Format::Text && file.is_none() { Ok(()) } else { warn(&notes) }
}

fn view(
    flags: &Report,
    recorded: &Recorded,
    hotspots: &Hotspots,
    mut notes: Vec<String>,
    format: Format,
) -> Result<String> {
    let (style, profile) = (format.style(), hotspots.profile);
    let is_for_screen = format == Format::Text && flags.functions.is_empty();
    let least_share = flags.percent_limit.unwrap_or(if is_for_screen { USUAL_LIMIT } else { 0.0 }) / 100.0;
    if flags.mem_mode {
        let view = Study::of(&*recorded.evidence(&flags.choice.filter())?).memory();
        ensure!(
            view.accesses > 0,
            "no sample has a data address, or registers and code that imply one; use `stallscope record --mem`"
        );
        return Ok(hardware::memory(hotspots, &view, &notes, style));
    }
    if flags.branch_stack {
        let view = BranchView::of(&*recorded.evidence(&flags.choice.filter())?);
        ensure!(
            view.taken > 0,
            "these samples have no records of taken branches; use `stallscope record -b` on a CPU that has them"
        );
        return Ok(hardware::branches(hotspots, &view, &notes, style));
    }
    let relative = flags.callers.as_ref().or(flags.callees.as_ref());
    let needs_stacks = relative.is_some() || flags.shows_callers() || flags.children;
    ensure!(
        profile.has_stacks || !needs_stacks,
        "the recording has no call stacks; record with -g or --call-graph dwarf"
    );
    if let Some(name) = relative {
        let (functions, are_callers) =
            (hotspots.find(name).map_err(|why| anyhow::Error::msg(no_function(name, &why)))?, flags.callers.is_some());
        let tree = if are_callers { hotspots.callers(&functions, false) } else { hotspots.callees(&functions) };
        let name = hotspots.functions()[functions[0]].name.as_deref().unwrap_or(name);
        let least_share = least_share * tree.nodes[0].share;
        return Ok(Relatives { hotspots, name, tree: &tree, are_callers, least_share, notes: &notes }.render(style));
    }
    let keys = flags.keys();
    let mut rows = hotspots.table(&keys);
    rows.retain(|row| flags.keeps(row));
    let unmatched = "No row has that module or function; `--sort dso,symbol` shows their names.";
    notes.extend((rows.is_empty() && flags.chooses_rows()).then(|| unmatched.into()));
    if flags.children {
        rows.sort_by(|a, b| b.total.unwrap_or(0.0).total_cmp(&a.total.unwrap_or(0.0)));
    }
    notes.extend(other_views(recorded, profile).filter(|_| format == Format::Text));
    // Below the rows that do the work, only the larger callers are of interest, and only if they are few.
    let (mut least_total, with_callers) =
        (least_share * if flags.children { 1.0 } else { 10.0 }, flags.shows_callers());
    let callers = rows.iter().filter(|row| row.share < least_share && row.total >= Some(least_total)).count();
    if callers > MOST_CALLERS && !flags.children && format == Format::Text {
        least_total = f64::INFINITY;
        notes.push("--children adds the functions that only call others.".into());
    }
    let filter = flags.choice.filter();
    let summed = if let Recorded::Samples(file) = recorded { file.off_cpu().filter(|_| filter.off_cpu) } else { None };
    // They are sums of the whole recording.
    let threads = summed.filter(|_| filter.stretches.is_empty() && filter.cpus.is_empty()).map(|all| {
        let rows = all.rows.iter().filter(|row| filter.keeps_thread(&row.thread)).cloned().collect();
        OffCpuSummary::of_threads(&OffCpu { rows, ..all.clone() }).into()
    });
    let off_cpu = threads.as_ref();
    Ok(Table { hotspots, keys: &keys, rows: &rows, least_share, least_total, with_callers, notes: &notes, off_cpu }
        .render(style))
}

fn other_views(recorded: &Recorded, profile: &Profile) -> impl Iterator<Item = String> {
    let events = if let Recorded::Samples(file) = recorded { file.events() } else { &[] };
    let has =
        |bit| profile.samples > 0 && events.iter().any(|it| it.attr.samples(bit) && !it.attr.has_branch_call_stack());
    let views = [(sample_bit::DATA_SRC, "data addresses; --mem"), (sample_bit::BRANCH_STACK, "branch records; -b")];
    views.map(|(bit, what)| has(bit).then(|| format!("It also has {what} shows them."))).into_iter().flatten()
}

/// Beside output that a program reads.
fn warn(notes: &[String]) -> Result<()> {
    print(&views::notes(notes), true)
}

impl Report {
    fn keys(&self) -> Vec<Key> {
        let key = |sort: &Sort| match sort {
            Sort::Process => Key::Process,
            Sort::Thread => Key::Thread,
            Sort::Comm => Key::Name,
            Sort::Cpu => Key::Cpu,
            Sort::Module => Key::Module,
            Sort::Function => Key::Function,
            Sort::Line => Key::Line,
        };
        let sorted = if self.sort.is_empty() { vec![Key::Function] } else { self.sort.iter().map(key).collect() };
        let chosen = [(Key::Module, &self.dsos), (Key::Function, &self.functions)];
        sorted
            .into_iter()
            .chain(chosen.into_iter().filter(|(_, names)| !names.is_empty()).map(|(key, _)| key))
            .collect()
    }

    fn chooses_rows(&self) -> bool {
        !(self.dsos.is_empty() && self.functions.is_empty())
    }

    /// As in perf, the shares stay those of all samples.
    fn keeps(&self, row: &Row) -> bool {
        let allows = |names: &[String], known: [Option<&str>; 2]| {
            names.is_empty() || names.iter().any(|name| known.contains(&Some(name.trim())))
        };
        let path = row.module.as_deref();
        allows(&self.dsos, [path, path.and_then(|path| path.rsplit('/').next())])
            && allows(&self.functions, [row.function.as_deref(), row.label.as_deref()])
    }

    fn shows_callers(&self) -> bool {
        self.call_graph.as_ref().is_some_and(|kind| !kind.starts_with("none"))
    }
}
