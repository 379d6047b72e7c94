//! The `query` command.

use std::fs::{self, File, TryLockError};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{ArgGroup, Args};
use stallscope_evidence::Filter;
use stallscope_perf_data::MAGIC;
use stallscope_trace_store::{Import, Imported, Slowest, Store};
use stallscope_verdict::diagnose;
use stallscope_views as views;
use stallscope_views::units::count;

use crate::destination::folder_of;
use crate::output::UpToCsv;
use crate::recorded::{Recorded, Symbols};
use crate::streams::tell;
use crate::{exit, input, input_file};

const EXAMPLES: &str = "Examples:
  stallscope query -i spans.jsonl                       the kinds of request, and their times
  stallscope query -i spans.jsonl --slowest             what the slowest 1% do differently
  stallscope query --db week.db -i monday.jsonl -i run.data --features mine.sql
  stallscope query --db week.db 'SELECT name, avg(cpu_ns) FROM spans GROUP BY name'";

#[derive(Args)]
#[command(before_help = EXAMPLES, arg_required_else_help = true)]
#[command(group(ArgGroup::new("data").required(true).multiple(true).args(["input", "db"])))]
pub struct Query {
    /// A SELECT over spans, requests, features, runs, findings, regions and ranks [default: an overview]
    sql: Option<String>,
    /// Load OTLP JSON, a recording, or a report of `diagnose` in JSON; - is standard input. Repeat it for more
    #[arg(short, long, value_name = "FILE")]
    input: Vec<PathBuf>,
    /// Keep what is loaded in this SQLite file, with what it has already [default: a temporary one]
    #[arg(long, value_name = "FILE")]
    db: Option<PathBuf>,
    /// Define features of requests: SELECTs of trace_id and a column for each. They replace earlier ones
    #[arg(long, value_name = "FILE")]
    features: Option<PathBuf>,
    /// Show what the slowest 1% of the requests do differently
    #[arg(long, conflicts_with = "sql")]
    slowest: bool,
    /// For --slowest, only these requests, such as "name = 'GET /cart'"
    #[arg(long = "where", value_name = "SQL", requires = "slowest")]
    condition: Option<String>,
    #[command(flatten)]
    output: UpToCsv,
}

pub fn run(flags: &Query) -> ExitCode {
    exit::after(query(flags))
}

fn query(flags: &Query) -> Result<()> {
    let outlet = flags.output.open()?.sparing(flags.input.iter().chain(&flags.db).chain(&flags.features))?;
    let is_file = |sql: &&String| Path::new(sql).is_file();
    ensure!(
        flags.sql.iter().find(is_file).is_none(),
        "a file stands where the SQL should be; put -i before each file to load"
    );

    let store = load(flags)?;
    let style = outlet.format.style();
    if flags.slowest {
        let found =
            store.slowest(flags.condition.as_deref().unwrap_or("true")).context("cannot compare the requests")?;
        let columns = ["kind", "what", "slowest", "others", "unit"].map(String::from);
        let rounded = |mean: f64| if mean.abs() < 1000.0 { (mean * 1e6).round() / 1e6 } else { mean.round() };
        let row = |Slowest { kind, what, slowest, others, unit }| {
            Ok(vec![kind.into(), what.into(), rounded(slowest).into(), rounded(others).into(), unit.into()])
        };
        return outlet.stream(|out| views::query::write(style, &columns, found.into_iter().map(row), out));
    }
    let sql = flags.sql.as_deref().map_or_else(|| store.overview(), Ok)?;
    let answered = store.ask(sql, |columns, rows| {
        let mut failure = None;
        let rows = rows.map(|row| row.map_err(|error| io::Error::other(failure.insert(error).to_string())));
        let written = outlet.stream(|out| views::query::write(style, columns, rows, out));
        failure.map_or(written, |error| Err(error).context("the SQL failed"))
    });
    answered.map_err(|why| anyhow!("cannot run the SQL: {why}. `SELECT sql FROM sqlite_schema` shows the tables"))?
}

fn load(flags: &Query) -> Result<Store> {
    let company = flags.db.as_deref().and_then(join_importers);
    let new_file = flags.db.as_ref().filter(|path| !path.exists());
    let name = flags.db.as_deref().unwrap_or("a temporary database".as_ref()).display();
    ensure!(new_file.is_none() || !flags.input.is_empty(), "there is no database {name}; load files into it with -i");
    let mut store = Store::open(flags.db.as_deref()).with_context(|| format!("cannot use {name} for --db"))?;
    if flags.input.is_empty() && flags.features.is_none() {
        ensure!(!store.is_blank()?, "{name} is empty; load files into it with -i");
        return Ok(store);
    }
    let mut import = store.import().with_context(|| format!("cannot write {name}"))?;
    let mut fill = || {
        if let Some(path) = &flags.features {
            let defined = input::read_text(path).and_then(|sql| Ok(import.define_features(&sql.replace('\r', "\n"))?));
            defined.with_context(|| format!("cannot use the features of {}", path.display()))?;
        }
        flags
            .input
            .iter()
            .try_for_each(|path| add(&mut import, path).with_context(|| format!("cannot load {}", path.display())))
    };
    let imported = fill().and_then(|()| Ok(import.finish()?));
    // Another import may have the new file open, so it goes only if we are alone and it is still empty.
    if let Some(path) = new_file.filter(|_| imported.is_err())
        && company.as_ref().is_some_and(|folder| folder.try_lock().is_ok())
        && fs::symlink_metadata(path).is_ok_and(|file| file.len() == 0)
    {
        let _ = fs::remove_file(path);
    }
    tell(&sentences(&if flags.db.is_some() { imported.context(format!("{name} is unchanged")) } else { imported }?));
    Ok(store)
}

/// Shares a lock on the database's folder. It is waited for only briefly, since any program may lock a folder.
fn join_importers(database: &Path) -> Option<File> {
    let folder = File::open(folder_of(database)).ok()?;
    for _ in 0..100 {
        match folder.try_lock_shared() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            locked => return locked.ok().map(|()| folder),
        }
    }
    None
}

fn add(import: &mut Import, path: &Path) -> Result<()> {
    let ((file, front), name) = (input_file::open(path)?, path.to_string_lossy());
    ensure!(!front.starts_with(b"SQLite"), "it is a database; name it with --db");
    ensure!(!front.starts_with(&[0x1f, 0x8b]), "it is compressed; try `zcat FILE | stallscope query -i -`");
    if front != MAGIC {
        return Ok(import.add_json(&name, Cursor::new(front).chain(file))?);
    }
    let recorded = Recorded::read(input_file::seekable(file, &front)?, &Symbols::default(), true)?;
    Ok(import.add_json(&name, Cursor::new(views::json(&diagnose(&*recorded.evidence(&Filter::default())?).into())))?)
}

fn sentences(
    Imported { spans, duplicates, runs, requests, incomplete, skewed, lost, warnings }: &Imported,
) -> Vec<String> {
    let if_any = |amount: usize, text: String| (amount > 0).then_some(text);
    let all = [
        if_any(*spans, format!("Loaded {} of {}.", count(*spans, "span"), count(*requests, "request"))),
        if_any(*runs, format!("Loaded {}.", count(*runs, "run"))),
        if_any(*duplicates, format!("Skipped {} that had been loaded already.", count(*duplicates, "span"))),
        if_any(
            *incomplete,
            format!("Parents are missing in {}; later files can complete them.", count(*incomplete, "request")),
        ),
        if_any(
            *skewed,
            format!("Clocks differ by over 1 ms in {}; skew_ns has the corrections.", count(*skewed, "request")),
        ),
        if_any(
            *lost as usize,
            format!(
                "The programs dropped {}, because their queues were full or sending failed.",
                count(*lost as usize, "span")
            ),
        ),
    ];
    all.into_iter().flatten().chain(warnings.iter().cloned()).collect()
}
