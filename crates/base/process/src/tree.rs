//! Lists a process's threads and descendants.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use crate::numbered_entries;

/// Process and thread IDs of `root` and all below it, except our own and our helpers.
pub fn threads_under(root: u32) -> Vec<(u32, u32)> {
    let own = std::process::id();
    // Not every kernel lists a thread's children.
    let parents = (!Path::new(&format!("/proc/{own}/task/{own}/children")).exists()).then(all_parents);
    let (mut threads, mut waiting, mut seen) = (Vec::new(), vec![root], HashSet::new());
    while let Some(pid) = waiting.pop() {
        if !seen.insert(pid) || crate::helper::is_helper(pid) {
            continue;
        }
        for tid in numbered_entries(&format!("/proc/{pid}/task")) {
            threads.extend((pid != own).then_some((pid, tid)));
            let children = fs::read_to_string(format!("/proc/{pid}/task/{tid}/children")).unwrap_or_default();
            waiting.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
        }
        waiting.extend(parents.iter().flatten().filter(|(_, parent)| *parent == pid).map(|(child, _)| *child));
    }
    threads
}

pub fn parent_of(pid: u32) -> Option<u32> {
    Some(procfs::process::Process::new(pid as i32).ok()?.stat().ok()?.ppid as u32)
}

fn all_parents() -> Vec<(u32, u32)> {
    let stats = procfs::process::all_processes().into_iter().flatten().filter_map(|process| process.ok()?.stat().ok());
    stats.map(|stat| (stat.pid as u32, stat.ppid as u32)).collect()
}

/// The newest thread ID on the machine. While it stays the same, nothing has started.
pub fn newest_id() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().last()?.parse().ok().filter(|&id| id > 0)
}
