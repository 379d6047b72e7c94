//! The `catalog` command.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use stallscope_catalog::{CpuId, Heading, Store, Table};
use stallscope_event_guide::Guide;
use stallscope_views::catalog::{self as views, Installed, Size, Status, TableStatus};
use stallscope_views::printable;

use crate::exit;
use crate::flags::{CpuModel, catalog_of, this_cpu};
use crate::output::TextOrJson;
use crate::streams::print;

pub const EXAMPLES: &str = "Examples:
  stallscope catalog fetch                    download this CPU's full tables
  sudo stallscope catalog fetch --system      the same, for all users and for sudo
  stallscope catalog import ~/perfmon         take them from a copy, with no network
  stallscope catalog status";

#[derive(Args)]
pub struct Catalog {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    cpu: CpuModel,
}

#[derive(Subcommand)]
enum Action {
    /// Download the vendors' tables for this CPU, and install them
    #[command(before_help = "Examples:\n  stallscope catalog fetch\n  stallscope catalog fetch --cpu-model zen4")]
    Fetch {
        /// A server with the folders linux-pmu-events, intel-perfmon and arm-telemetry-solution
        #[arg(long, value_name = "URL")]
        mirror: Option<String>,
        #[command(flatten)]
        place: Place,
    },
    /// Install the tables in a copy of Linux's pmu-events, Intel's perfmon or Arm's telemetry-solution
    #[command(
        before_help = "Examples:\n  stallscope catalog import ~/perfmon   Intel's tables; or a Linux source tree"
    )]
    Import {
        /// The copy's folder
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        #[command(flatten)]
        place: Place,
    },
    /// Show what is installed, and where
    #[command(before_help = "Examples:\n  stallscope catalog status")]
    Status(TextOrJson),
}

#[derive(Args)]
struct Place {
    /// Install for all users, in /usr/local/share
    #[arg(long)]
    system: bool,
}

pub fn run(arguments: &Catalog) -> ExitCode {
    exit::after(act(arguments))
}

fn act(Catalog { action, cpu: CpuModel { cpu_model } }: &Catalog) -> Result<()> {
    let cpu = &cpu_model.clone().unwrap_or_else(this_cpu);
    let show = |url: &str| drop(io::stderr().is_terminal().then(|| writeln!(io::stderr(), "{}", printable(url))));
    match action {
        Action::Fetch { mirror, place } => {
            let fetched = stallscope_vendor_tables::fetch(cpu, mirror.as_deref(), &show)?;
            place.install(&fetched.tables, cpu).map(|()| crate::streams::tell(&fetched.notes))
        }
        Action::Import { folder, place } => {
            place.install(&stallscope_vendor_tables::read_folder(folder, cpu_model.as_ref())?, cpu)
        }
        Action::Status(output) => {
            output.write(|as_json| Ok(if as_json { views::json } else { views::text }(&status(cpu)?)))
        }
    }
}

impl Place {
    fn install(&self, tables: &[Table], cpu: &CpuId) -> Result<()> {
        let store = if self.system { Store::system_wide().into_iter().next() } else { Store::of_user() };
        let store = store.context("there is no home folder to install into; set XDG_DATA_HOME, or use --system")?;
        store.install(tables)?;
        let rows =
            Vec::from_iter(tables.iter().map(|table| TableStatus::new(&table.heading, table.heading.covers(cpu))));
        print(
            &format!("Installed in {}:\n{}", printable(&store.path.display().to_string()), views::tables(&rows)),
            false,
        )
    }
}

fn status(cpu: &CpuId) -> Result<Status> {
    let catalog = catalog_of(cpu.clone());
    let row = |heading: &Heading| TableStatus::new(heading, heading.covers(cpu));
    let installed =
        |store: &Store| Ok(Installed { path: store.path.clone(), tables: store.headings()?.iter().map(row).collect() });
    Ok(Status {
        cpu: Guide::new(&catalog, None).cpu(),
        built_in: Size { events: catalog.built_in_events().len(), metrics: catalog.built_in_metrics().len() },
        catalogs: catalog.stores.iter().map(installed).collect::<Result<_>>()?,
        note: catalog.missing_tables(),
    })
}
