//! perf's flags for whose events are taken, and in which mode.

use std::collections::BTreeSet;

use clap::{Args, value_parser};
use stallscope_event_syntax::Levels;
use stallscope_machine::parse_cpu_list;
use stallscope_stat::Target;

#[derive(Args)]
pub struct Whose {
    /// Everything that runs on any CPU [default without a command]
    #[arg(short, long)]
    pub all_cpus: bool,
    /// Everything that runs on these CPUs, such as 0,2-5
    #[arg(short = 'C', long, value_name = "LIST", value_parser = parse_cpus)]
    cpu: Option<Cpus>,
    /// Running processes
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    pid: Vec<u32>,
    /// Running threads
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    #[arg(conflicts_with = "pid")]
    tid: Vec<u32>,
    /// Leave out threads and children that start later
    #[arg(short = 'i', long)]
    pub no_inherit: bool,
}

impl Whose {
    /// As in perf, -p and -t win over -C, and that over -a.
    pub fn named(&self) -> Option<Target> {
        let distinct = |ids: &[u32]| Vec::from_iter(BTreeSet::from_iter(ids.iter().copied()));
        match &self.cpu {
            _ if !self.pid.is_empty() => Some(Target::Processes(distinct(&self.pid))),
            _ if !self.tid.is_empty() => Some(Target::Threads(distinct(&self.tid))),
            cpus => cpus.clone().map(|cpus| Target::Cpus(Some(cpus.0))),
        }
    }
}

#[derive(Args)]
pub struct Modes {
    /// Every event in user mode alone
    #[arg(long, conflicts_with = "all_kernel")]
    all_user: bool,
    /// Every event in the kernel alone
    #[arg(long)]
    all_kernel: bool,
}

impl Modes {
    pub fn levels(&self) -> Option<Levels> {
        self.all_user.then_some(Levels::USER).or(self.all_kernel.then_some(Levels::KERNEL))
    }
}

#[derive(Clone)]
pub struct Cpus(pub Vec<u32>);

pub fn parse_cpus(text: &str) -> Result<Cpus, String> {
    parse_cpu_list(text).map(Cpus).ok_or_else(|| "expected a list of CPUs, such as 0,2-5".into())
}
