//! The `events` command.

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use stallscope_catalog::Model;
use stallscope_event_guide::Guide;
use stallscope_pmu::Host;
use stallscope_views::events as views;

use crate::exit;
use crate::flags::{CpuModel, ExtraTables, catalog_of, this_cpu};
use crate::output::TextOrJson;

pub const EXAMPLES: &str = "Examples:
  stallscope events list cache
  stallscope events explain --cpu-model kabylake L1-dcache-store-misses
  stallscope events encode --cpu-model 06-3E OFFCORE_RESPONSE_0:ANY_IFETCH
  stallscope events decode --cpu-model 06-3E 0x5301b7 0x10244";

pub const LIST_EXAMPLES: &str = "Examples:
  stallscope list cache                       this CPU's cache events
  stallscope list --cpu-model zen4 l2 miss    another CPU's, by words";
const EXPLAIN_EXAMPLES: &str = "Examples:
  stallscope events explain cycles ipc
  stallscope events explain --cpu-model kabylake L1-dcache-store-misses";
const ENCODE_EXAMPLES: &str = "Examples:
  stallscope events encode --cpu-model skylake L1D.REPLACEMENT:u
  stallscope events encode --cpu-model 06-3E OFFCORE_RESPONSE_0:ANY_IFETCH";
const DECODE_EXAMPLES: &str = "Examples:
  stallscope events decode --cpu-model skylake r21d0
  stallscope events decode --cpu-model 06-3E 0x5301b7 0x10244";

#[derive(Args)]
pub struct Events {
    #[command(subcommand)]
    pub question: Question,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    cpu: CpuModel,
    #[command(flatten)]
    tables: ExtraTables,
    #[command(flatten)]
    output: TextOrJson,
}

#[derive(Args)]
pub struct Search {
    /// Words that must all match, or a topic: cache, tlb, branch, memory, topdown, metric, sw, tracepoint
    words: Vec<String>,
}

#[derive(Subcommand)]
pub enum Question {
    /// Search names and descriptions, and mark what works here
    #[command(before_help = LIST_EXAMPLES)]
    List(Search),
    /// Say what an event or metric counts, or what comes closest if it is absent
    #[command(before_help = EXPLAIN_EXAMPLES)]
    Explain {
        /// An event in any spelling, or a metric
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
    /// Give an event's config, its PERFEVTSEL value and a string for perf
    #[command(before_help = ENCODE_EXAMPLES)]
    Encode {
        /// In the spelling of perf, the vendor or libpfm
        #[arg(required = true, value_name = "EVENT")]
        names: Vec<String>,
    },
    /// Name a raw code, and show its fields
    #[command(before_help = DECODE_EXAMPLES)]
    Decode {
        /// A config or PERFEVTSEL value such as 0x5301b7, or perf's cpu/config=.../
        code: String,
        /// The extra register, which is perf's config1
        extra: Option<String>,
    },
}

pub fn run(question: &Question, flags: &Flags) -> ExitCode {
    exit::after(answer(question, flags))
}

fn answer(question: &Question, flags: &Flags) -> Result<()> {
    // libpfm's spelling can name the CPU.
    let named = match question {
        Question::Explain { names } | Question::Encode { names } => {
            names.iter().find_map(|name| Model::find_cpu(name.split_once("::")?.0).ok())
        }
        _ => None,
    };
    let other = flags.cpu.cpu_model.clone().or(named);
    let (mut host, mut catalog) = (other.is_none().then(Host::live), catalog_of(other.unwrap_or_else(this_cpu)));
    flags.tables.add_to(&mut catalog)?;
    host.iter_mut().for_each(|host| host.catalog.extra_tables.clone_from(&catalog.extra_tables));
    let guide = Guide::new(&catalog, host.as_ref());
    let cpu = &guide.cpu();
    flags.output.write(|as_json| {
        Ok(match question {
            Question::List(Search { words }) => match guide.list(words)? {
                all if as_json => views::json(cpu, &all),
                all if all.is_empty() => bail!(
                    "nothing of {cpu} matches `{}`. {}",
                    words.join(" "),
                    catalog.missing_tables().unwrap_or("Try fewer words.".into())
                ),
                all => views::list(cpu, &all),
            },
            Question::Explain { names } => {
                let all = Vec::from_iter(
                    names.iter().map(|name| guide.explain(name)).collect::<Result<Vec<_>, _>>()?.into_iter().flatten(),
                );
                if as_json { views::json(cpu, &all) } else { views::explain(cpu, &all) }
            }
            Question::Encode { names } => {
                let all = names.iter().map(|name| guide.encode(name)).collect::<Result<Vec<_>, _>>()?.concat();
                if as_json { views::json(cpu, &all) } else { views::encode(cpu, &all) }
            }
            Question::Decode { code, extra } => {
                let all = guide.decode(code, extra.as_deref())?;
                if as_json { views::json(cpu, &all) } else { views::decode(cpu, &all) }
            }
        })
    })
}
