//! Counts what a thread reads and writes, and lists the files that it has open.

use std::collections::BTreeMap;
use std::fs;

use procfs::process::Io;
use stallscope_evidence::{Calls, Transfers};
use stallscope_machine::read_proc;

const MOST_FILES: usize = 32;

#[derive(Default)]
pub(crate) struct TransferWatch {
    /// It had done this much before watching began.
    baseline: Option<Io>,
    /// Each descriptor has its target unless that has changed, and whether it was seen again.
    files: BTreeMap<i32, (Option<String>, bool)>,
    next_listing_ns: u64,
}

impl TransferWatch {
    pub fn start_now(&mut self, folder: &str) {
        self.baseline = read_proc(format!("{folder}/io"));
    }

    pub fn look(&mut self, folder: &str, now_ns: u64, age_ns: u64) -> Option<Transfers> {
        let now: Io = read_proc(format!("{folder}/io"))?;
        if now_ns >= self.next_listing_ns {
            self.next_listing_ns = now_ns + age_ns;
            self.list_files(folder);
        }
        let since = |field: fn(&Io) -> u64| field(&now).saturating_sub(self.baseline.as_ref().map_or(0, field));
        let steady = self
            .files
            .iter()
            .filter_map(|(&fd, (target, is_steady))| Some((fd, target.clone().filter(|_| *is_steady)?)));
        Some(Transfers {
            until_ns: now_ns,
            reads: Calls { count: since(|it| it.syscr), bytes: since(|it| it.rchar) },
            writes: Calls { count: since(|it| it.syscw), bytes: since(|it| it.wchar) },
            disk_bytes: since(|it| it.read_bytes + it.write_bytes),
            files: steady.collect(),
        })
    }

    fn list_files(&mut self, folder: &str) {
        for entry in fs::read_dir(format!("{folder}/fd")).into_iter().flatten().flatten().take(MOST_FILES) {
            let (Ok(fd), Ok(target)) = (entry.file_name().to_string_lossy().parse(), fs::read_link(entry.path()))
            else {
                continue;
            };
            // One socket or pipe is as good as the next.
            let target = target.to_string_lossy().split(":[").next().map(String::from);
            let seen_again = |known: &mut (Option<String>, bool)| {
                *known = (known.0.take().filter(|it| Some(it) == target.as_ref()), true)
            };
            self.files.entry(fd).and_modify(seen_again).or_insert((target, false));
        }
    }
}
