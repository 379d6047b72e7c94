//! Looks at some processes again and again, for a live view. It only reads /proc.

use std::collections::HashSet;
use std::time::Instant;

use stallscope_evidence::Survey;
use stallscope_machine::online_cpus;
use stallscope_process::{Error, tree};

use super::census::Census;
use super::scope::Scope;
use crate::subject::find_process;

pub struct Monitor {
    scope: Scope,
    roots: Option<Vec<u32>>,
    census: Census,
    last_look: Instant,
}

impl Monitor {
    /// It covers `pids` with their descendants, or the cgroup, or else the machine.
    pub fn start(pids: &[u32], cgroup: Option<&str>) -> Result<Self, Error> {
        procfs::process::Process::myself().map_err(|_| Error::NoProc)?;
        let roots = pids.iter().map(|&id| find_process(id).map(|(pid, _)| pid).ok_or(Error::NoProcess(id)));
        let roots = Some(roots.collect::<Result<Vec<_>, _>>()?).filter(|roots| !roots.is_empty());
        let scope = cgroup.map_or(Ok(Scope::Machine), Scope::of_cgroup)?;
        let mut monitor = Self { scope, roots, census: Census::of_members_alone(), last_look: Instant::now() };
        monitor.look();
        Ok(monitor)
    }

    /// Returns what the living processes have done since the last look.
    pub fn look(&mut self) -> Survey {
        let under_roots = self.roots.as_mut().map(|roots| {
            // The PID of one that has ended may be given to a stranger.
            roots.retain(|&pid| find_process(pid).is_some());
            HashSet::from_iter(roots.iter().flat_map(|&root| tree::threads_under(root)).map(|(pid, _)| pid))
        });
        let seconds = std::mem::replace(&mut self.last_look, Instant::now()).elapsed().as_secs_f64();
        self.census.look(seconds, under_roots.or_else(|| self.scope.members()).as_ref());
        let (cpus, processes) = (online_cpus("/".as_ref()).len() as u32, self.census.take_living());
        Survey {
            cgroup: None,
            seconds,
            cpus,
            steal: None,
            quota: None,
            hit_memory_limit: false,
            pressure: None,
            processes,
        }
    }
}
