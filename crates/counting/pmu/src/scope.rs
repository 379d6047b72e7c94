//! Whose events are counted, and how the counts are divided into rows.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use stallscope_event_syntax::Pool;
use stallscope_machine::{Position, cpu_set, siblings};
use stallscope_perf_sys::Site;
use stallscope_readings::Place;

use crate::lanes::Member;

pub struct Scope<'a> {
    pub subject: Subject,
    pub split: Split,
    pub inherit: bool,
    /// For a command that has yet to exec.
    pub starts_at_exec: bool,
    /// Whether multiplexed counts are scaled.
    pub scales: bool,
    /// The open folder of each cgroup that an event names.
    pub cgroups: &'a BTreeMap<String, File>,
    pub descriptor_limit: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// IDs and names.
    Threads(Vec<(u32, String)>),
    Cpus(Vec<u32>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    Whole,
    Thread,
    Cpu,
    Core,
    Die,
    Socket,
    Node,
}

impl<'a> Scope<'a> {
    /// The places that have a row.
    pub(crate) fn places(&self, root: &Path) -> Vec<Place> {
        let mut places: Vec<Place> = match &self.subject {
            Subject::Threads(threads) => threads.iter().map(|thread| self.place_of_thread(thread)).collect(),
            Subject::Cpus(cpus) => cpus.iter().map(|&cpu| self.place_of_cpu(root, cpu)).collect(),
        };
        places.sort();
        places.dedup();
        places
    }

    /// Where a lane is opened, each site with the row that it adds to.
    pub(crate) fn sites(&self, root: &Path, leader: &Member) -> Vec<(Site<'a>, Place)> {
        let cgroup = leader.event.cgroup.as_ref().and_then(|name| self.cgroups.get(name));
        let on_cpu = |cpu| {
            (
                cgroup.map_or(Site::Cpu(cpu), |folder| Site::CgroupOnCpu(folder.as_fd(), cpu)),
                self.place_of_cpu(root, cpu),
            )
        };
        let (is_uncore, own_cpus) =
            (leader.encoding.pool == Pool::Uncore, leader.encoding.cpus.iter().flatten().copied());
        match &self.subject {
            Subject::Cpus(cpus) if is_uncore => {
                let readers = readers_for(root, cpus, &Vec::from_iter(own_cpus));
                readers.into_iter().map(|cpu| (Site::Cpu(cpu), self.place_of_cpu(root, cpu))).collect()
            }
            Subject::Threads(threads) if is_uncore => {
                let place = threads.first().map_or(Place::Whole, |thread| self.place_of_thread(thread));
                own_cpus.map(|cpu| (Site::Cpu(cpu), place.clone())).collect()
            }
            Subject::Cpus(cpus) => {
                cpus.iter().copied().filter(|&cpu| leader.encoding.covers(cpu)).map(on_cpu).collect()
            }
            Subject::Threads(threads) => {
                threads.iter().map(|thread| (Site::Thread(thread.0), self.place_of_thread(thread))).collect()
            }
        }
    }

    fn place_of_thread(&self, (tid, name): &(u32, String)) -> Place {
        if self.split == Split::Thread { Place::Thread { tid: *tid, name: name.clone() } } else { Place::Whole }
    }

    fn place_of_cpu(&self, root: &Path, cpu: u32) -> Place {
        let position = match self.split {
            Split::Whole | Split::Thread => return Place::Whole,
            Split::Cpu => return Place::Cpu(cpu),
            _ => Position::read(root, cpu),
        };
        let Position { socket, die, core, node } = position;
        match self.split {
            Split::Core => Place::Core { socket, die, core },
            Split::Die => Place::Die { socket, die },
            Split::Socket => Place::Socket(socket),
            _ => Place::Node(node),
        }
    }
}

/// An uncore PMU lists one CPU for each core, cache, die or socket that it serves, and is read through that one. So of
/// the `listed`, each wanted CPU needs the nearest.
fn readers_for(root: &Path, wanted: &[u32], listed: &[u32]) -> BTreeSet<u32> {
    let mut readers = BTreeSet::from_iter(listed.iter().copied().filter(|cpu| wanted.contains(cpu)));
    if readers.len() == listed.len() {
        return readers;
    }
    let positions = Vec::from_iter(listed.iter().map(|&cpu| (cpu, Position::read(root, cpu))));
    for &cpu in wanted.iter().filter(|cpu| !listed.contains(cpu)) {
        let own = Position::read(root, cpu);
        let sharing_cache = ["index2", "index3"].into_iter().filter_map(|cache| {
            let folder = root.join(format!("sys/devices/system/cpu/cpu{cpu}/cache/{cache}"));
            cpu_set(&folder, "shared_cpu_list", "shared_cpu_map")
        });
        let in_socket = positions.iter().filter(|(_, other)| other.socket == own.socket);
        let in_die = in_socket.clone().filter(|(_, other)| other.die == own.die);
        let near = [siblings(root, cpu)].into_iter().chain(sharing_cache).flatten();
        readers
            .extend(near.chain(in_die.chain(in_socket).map(|(other, _)| *other)).find(|other| listed.contains(other)));
    }
    readers
}
