//! A process's address space, from /proc.

use procfs::FromRead;
use procfs::process::{MMPermissions, MMapPath, MemoryMaps};
use stallscope_evidence::{Region, RegionKind};
use stallscope_perfdata::Map;
use stallscope_profile::Recorder;

/// Any of the process's threads will do for `tid`.
pub(crate) fn read(tid: u32) -> impl Iterator<Item = Map> {
    MemoryMaps::from_file(format!("/proc/{tid}/maps")).into_iter().flatten().map(|map| {
        let path = match &map.pathname {
            MMapPath::Path(path) => path.to_string_lossy().into_owned(),
            MMapPath::Vdso => "[vdso]".into(),
            MMapPath::Vsyscall => "[vsyscall]".into(),
            MMapPath::Stack => STACK.into(),
            _ => "//anon".into(),
        };
        let ((start, end), is_data) = (map.address, !map.perms.contains(MMPermissions::EXECUTE));
        Map { start, end, file_offset: map.offset, inode: map.inode, path, is_data, ..Map::default() }
    })
}

/// Records mapped files and the stack, and with `code` the executable mappings too.
pub(crate) fn record(pid: u32, tid: u32, code: bool, recorder: &mut Recorder) {
    let mut regions = Vec::new();
    for map @ Map { start, end, .. } in read(tid) {
        if !map.is_data {
            if code {
                recorder.map_code(pid, &map);
            }
        } else if map.path == STACK {
            regions.push(Region { start, end, kind: RegionKind::Stack });
        } else if end - start >= SMALLEST_FILE_REGION && map.inode != 0 && !map.path.starts_with("/dev/zero") {
            regions.push(Region { start, end, kind: RegionKind::File(map.path) });
        }
    }
    if !regions.is_empty() {
        recorder.set_regions(pid, regions);
    }
}

const STACK: &str = "[stack]";
/// Smaller mappings of files are nearly all libraries' data, which symbols name better.
const SMALLEST_FILE_REGION: u64 = 1 << 20;
