//! The `machine` command.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use nix::sys::statfs::{PROC_SUPER_MAGIC, SYSFS_MAGIC, statfs};
use stallscope_inventory::{Inventory, LARGEST_TABLE};
use stallscope_machine::Measured;
use stallscope_machine_limits::{self as gauge, Allowance};
use stallscope_views::machine as views;

use crate::exit;
use crate::output::TextOrJson;
use crate::progress::Status;

const EXAMPLES: &str = "Examples:
  stallscope machine                    this machine; with sudo, also its memory modules
  stallscope machine --measure          bandwidth, latency and FLOP/s, for diagnose and scale to use
  stallscope machine --smbios dmi.bin   the board and modules in a dump of dmidecode";

#[derive(Args)]
#[command(before_help = EXAMPLES, args_override_self = true)]
pub struct Machine {
    /// Measure bandwidth, latency and FLOP/s, and keep the result for this host and set of CPUs
    #[arg(long, conflicts_with = "sysroot")]
    measure: bool,
    /// Read a snapshot of another machine's /proc and /sys
    #[arg(long, value_name = "DIR", value_parser = crate::recorded::existing)]
    sysroot: Option<PathBuf>,
    /// Read a file of `dmidecode --dump-bin`, or a bare SMBIOS table. Without --sysroot, only that is shown
    #[arg(long, value_name = "FILE", conflicts_with = "measure")]
    smbios: Option<PathBuf>,
    /// Also show serial numbers
    #[arg(long)]
    serials: bool,
    #[command(flatten)]
    output: TextOrJson,
}

pub fn run(flags: &Machine) -> ExitCode {
    exit::after(flags.output.write(|as_json| describe(flags, as_json)))
}

fn describe(flags: &Machine, as_json: bool) -> Result<String> {
    if let Some(root) = &flags.sysroot {
        let is_root = ["proc/cpuinfo", "sys/devices", "sys/firmware"].iter().any(|part| root.join(part).exists());
        ensure!(is_root, "{} is no snapshot; name the unpacked folder that holds proc and sys", root.display());
        if let Some(link) = link_out_of(root) {
            bail!("{} leads out of the snapshot, to a file of this machine; remove it", link.display());
        }
    }
    let is_here = flags.sysroot.is_none() && flags.smbios.is_none();
    let root = flags.sysroot.as_deref().or(is_here.then_some(Path::new("/")));
    let read =
        || Ok(Inventory::read(root, flags.smbios.as_deref().map(read_dump).transpose()?.as_deref(), flags.serials)?);
    let read: Result<_> = read();
    let mut inventory =
        read.with_context(|| format!("cannot read {}", flags.smbios.as_deref().unwrap_or("/".as_ref()).display()))?;
    let measured = match flags.measure {
        true => Some(measure(&mut inventory.notes)?),
        false => is_here.then(|| gauge::recall(Allowance::here)).flatten(),
    };
    Ok(if as_json { views::json } else { views::text }(&inventory, measured.as_ref()))
}

/// A snapshot from someone else must not make us describe our own files. A mounted /proc or /sys is no snapshot.
fn link_out_of(root: &Path) -> Option<PathBuf> {
    let top = root.canonicalize().ok().filter(|top| top.parent().is_some())?;
    let is_kernels =
        |path: &Path| statfs(path).is_ok_and(|it| [PROC_SUPER_MAGIC, SYSFS_MAGIC].contains(&it.filesystem_type()));
    let mut waiting = Vec::from(["proc", "sys"].map(|part| top.join(part)));
    let mut seen = HashSet::new();
    while let Some(path) = waiting.pop() {
        let Ok(real) = path.canonicalize() else { continue };
        if !real.starts_with(&top) {
            return Some(path);
        } else if real.is_dir() && !is_kernels(&real) && seen.insert(real.clone()) {
            let entries = std::fs::read_dir(real).into_iter().flatten().flatten();
            waiting.extend(entries.filter(|it| !it.file_type().is_ok_and(|kind| kind.is_file())).map(|it| it.path()));
        }
    }
    None
}

fn read_dump(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_TABLE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_TABLE, "it is larger than the limit of 16 MiB for an SMBIOS table");
    Ok(bytes)
}

fn measure(notes: &mut Vec<String>) -> Result<Measured> {
    let (allowance, status) = (Allowance::here(), Status::new());
    let measured = gauge::measure(&allowance, &mut |stage| status.show(&format!("measuring {stage}")))
        .context("cannot get the threads and memory to measure with")?;
    notes.extend(stallscope_views::wording::steal_note(measured.steal));
    if allowance.quota.is_some_and(|cpus| cpus < f64::from(allowance.most_threads())) {
        notes.push("The figures are for bursts; the cgroup's quota allows less over time.".into());
    }
    if let Err(error) = gauge::keep(&allowance, &measured) {
        notes.push(format!(
            "The figures cannot be kept for `diagnose` and `scale` ({}); set XDG_CACHE_HOME.",
            error.kind()
        ));
    }
    Ok(measured)
}
