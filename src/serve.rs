//! The `serve` command.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use stallscope_formulas::{select, topdown};
use stallscope_pmu::Host;
use stallscope_prometheus::{RunningTotals, Wanted};
use stallscope_stat::CgroupSearch;

use crate::exit;
use crate::flags::Metrics;
use crate::streams::tell;

const EXAMPLES: &str = "Examples:
  sudo stallscope serve                              for Prometheus, at http://127.0.0.1:9747/metrics
  sudo stallscope serve --listen 0.0.0.0:9747        for one on another host
  sudo stallscope serve -M ipc,Cache --for-each-cgroup '^system.slice/[^/]+$'";
const USUAL_EVENTS: &str = "cpu-clock,context-switches,cpu-migrations,page-faults";

#[derive(Args)]
#[command(before_help = EXAMPLES)]
pub struct Serve {
    /// Where to listen. There is no TLS and no password
    #[arg(long, value_name = "ADDR:PORT", default_value = "127.0.0.1:9747", value_parser = parse_address)]
    listen: SocketAddr,
    /// Events in perf's syntax [default: the kernel's own, and those of ipc and top-down]
    #[arg(short, long, value_name = "LIST")]
    event: Vec<String>,
    #[command(flatten)]
    metrics: Metrics,
    /// Every event in each of these cgroups; a name may be a regular expression, and '' is none [default: the top level]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    for_each_cgroup: Option<Vec<String>>,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs()
        .ok()
        .and_then(|mut all| all.next())
        .ok_or("expected an address and a port, such as 127.0.0.1:9747 or [::]:9747")
}

pub fn run(flags: &Serve) -> ExitCode {
    let Ok(wanted) = wanted(flags).inspect_err(exit::complain) else { return exit::USAGE.into() };
    exit::after(serve(flags.listen, &wanted))
}

fn wanted(flags: &Serve) -> Result<Wanted> {
    let (mut host, mut events) = (Host::live(), Vec::new());
    let mut names = flags.metrics.add_to(&mut host.catalog)?;
    if flags.event.is_empty() {
        host.resolver().extend(&mut events, USUAL_EVENTS)?;
    }
    if flags.event.is_empty() && names.is_empty() {
        names.push("ipc".into());
        names.extend(host.cores().next().and_then(|_| topdown(&host.catalog, 1).ok()).into_iter().flatten());
    }
    flags.event.iter().try_for_each(|list| host.resolver().extend(&mut events, list))?;
    host.resolver().add_slots_leaders(&mut events);
    let metrics = host.schedule(&select(&host.catalog, &names)?, true, &mut events)?;
    let cgroups = match &flags.for_each_cgroup {
        Some(names) if names.iter().all(String::is_empty) => None,
        Some(names) => Some(CgroupSearch::new(names)?),
        None => CgroupSearch::top_level().ok(),
    };
    Ok(Wanted::new(host, events, metrics, cgroups))
}

fn serve(address: SocketAddr, wanted: &Wanted) -> Result<()> {
    let listener = TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; choose another with --listen"))?;
    let mut running_totals = RunningTotals::open(wanted);
    tell(&running_totals.refusals());
    tell(&[format!("Serving http://{}/metrics; Ctrl-C stops.", listener.local_addr()?)]);
    Ok(stallscope_prometheus::serve(listener, &mut running_totals)?)
}
