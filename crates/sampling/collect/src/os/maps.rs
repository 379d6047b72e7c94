//! A process's address space, from /proc.

use std::fs;

use stallscope_evidence::{Region, RegionKind};
use stallscope_perf_data::{Map, text_of_path};
use stallscope_profile::Recorder;

const STACK: &str = "[stack]";
/// Smaller mappings of files are nearly all libraries' data, which symbols name better.
const SMALLEST_FILE_REGION: u64 = 1 << 20;

/// Any of the process's threads will do for `tid`.
pub(crate) fn read(tid: u32) -> impl Iterator<Item = Map> {
    let text = text_of_path(&fs::read(format!("/proc/{tid}/maps")).unwrap_or_default());
    Vec::from_iter(text.split('\n').filter_map(parse)).into_iter()
}

fn parse(line: &str) -> Option<Map> {
    let [range, rights, offset, _device, inode, name] = Vec::from_iter(line.splitn(6, ' '))[..] else { return None };
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = range.split_once('-').and_then(|(start, end)| hex(start).zip(hex(end)))?;
    let path = match name.trim_start_matches(' ') {
        file if file.starts_with('/') => file.replace("\\012", "\n"),
        special @ ("[vdso]" | "[vsyscall]" | STACK) => special.into(),
        _ => "//anon".into(),
    };
    let (file_offset, inode, is_data) = (hex(offset)?, inode.parse().ok()?, !rights.contains('x'));
    Some(Map { start, end, file_offset, inode, path, is_data, ..Map::default() }).filter(|_| start < end)
}

/// Records mapped files and the stack, and with `code` the executable mappings too.
pub(crate) fn record(pid: u32, tid: u32, code: bool, recorder: &mut Recorder) {
    let mut regions = Vec::new();
    for map @ Map { start, end, .. } in read(tid) {
        let is_memory = ["/dev/zero", "/SYSV"].iter().any(|name| map.path.starts_with(name));
        if !map.is_data {
            if code {
                recorder.map_code(pid, &map);
            }
        } else if map.path == STACK {
            regions.push(Region { start, end, kind: RegionKind::Stack });
        } else if end - start >= SMALLEST_FILE_REGION && map.inode != 0 && !is_memory {
            regions.push(Region { start, end, kind: RegionKind::File(map.path) });
        }
    }
    if !regions.is_empty() {
        recorder.set_regions(pid, regions);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_file_keeps_its_name_and_anything_else_is_anonymous(name in "[a-zé \n\r\\[]{1,20}", start in 0..u64::MAX, inode: u64) {
            let line = |name: &str| format!("{start:x}-{:x} r-xp 0001f000 fe:00 {inode}      {}", start + 1, name.replace('\n', "\\012"));
            let map = |path: &str| Some(Map { start, end: start + 1, file_offset: 0x1f000, inode, path: path.into(), ..Map::default() });
            prop_assert_eq!(parse(&line(&format!("/{name}"))), map(&format!("/{name}")));
            prop_assert_eq!(parse(&line(&name)), map("//anon"));
        }
    }
}
