//! Lists the processes, threads or descriptors in a folder of /proc.

use std::fs;

pub fn numbered_entries(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}
