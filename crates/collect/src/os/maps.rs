//! A process's address space, from /proc.

use procfs::FromRead;
use procfs::process::{MMPermissions, MMapPath, MemoryMaps};
use stallscope_evidence::{Region, RegionKind};
use stallscope_perfdata::Map;
use stallscope_profile::Recorder;

/// Records mapped files and the stack, and with `code` the executable mappings too. Any of the
/// process's threads will do for `tid`.
pub(crate) fn record(pid: u32, tid: u32, code: bool, recorder: &mut Recorder) {
    let Ok(maps) = MemoryMaps::from_file(format!("/proc/{tid}/maps")) else { return };
    let mut regions = Vec::new();
    for map in maps {
        let (start, end) = map.address;
        let path = match &map.pathname {
            MMapPath::Path(path) => path.to_string_lossy().into_owned(),
            MMapPath::Vdso => "[vdso]".into(),
            _ => String::new(),
        };
        if map.perms.contains(MMPermissions::EXECUTE) {
            if code {
                recorder.map_code(
                    pid,
                    &Map { start, end, file_offset: map.offset, inode: map.inode, path, ..Map::default() },
                );
            }
        } else if map.pathname == MMapPath::Stack {
            regions.push(Region { start, end, kind: RegionKind::Stack });
        } else if end - start >= SMALLEST_FILE_REGION && !path.is_empty() && !path.starts_with("/dev/zero") {
            regions.push(Region { start, end, kind: RegionKind::File(path) });
        }
    }
    if !regions.is_empty() {
        recorder.set_regions(pid, regions);
    }
}

/// Smaller mappings of files are nearly all libraries' data, which symbols name better.
const SMALLEST_FILE_REGION: u64 = 1 << 20;
