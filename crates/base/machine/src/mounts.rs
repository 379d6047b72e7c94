//! Where cgroups are mounted.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

#[derive(Debug, PartialEq)]
pub struct CgroupMount {
    pub is_unified: bool,
    pub options: Vec<String>,
    /// The cgroup at its top.
    pub shows: PathBuf,
    pub point: PathBuf,
}

/// As the process whose folder in /proc is `viewer` sees them. Snapshots may have only the older list under `root`.
pub fn cgroup_mounts(root: &Path, viewer: &Path) -> Vec<CgroupMount> {
    let list = fs::read(viewer.join("mountinfo")).or_else(|_| fs::read(root.join("proc/mounts"))).unwrap_or_default();
    list.split(|&byte| byte == b'\n').filter_map(parse).collect()
}

fn parse(line: &[u8]) -> Option<CgroupMount> {
    let (shows, point, kind, options) = match Vec::from_iter(line.split(|&byte| byte == b' '))[..] {
        [_, _, _, shows, point, _, .., b"-", kind, _, options] => (shows, point, kind, options),
        [_, point, kind, options, _, _] => (&b"/"[..], point, kind, options),
        _ => return None,
    };
    let options = String::from_utf8_lossy(options).split(',').map(String::from).collect();
    let (shows, point) = (unescaped(shows), unescaped(point));
    kind.starts_with(b"cgroup").then_some(CgroupMount { is_unified: kind == b"cgroup2", options, shows, point })
}

/// The kernel writes a space, a tab, a line's end and a backslash as three octal digits after a backslash.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let first = pieces.next().unwrap_or_default().to_vec();
    let whole = pieces.fold(first, |path, piece| {
        match piece.get(..3).and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()) {
            Some(byte) => [&path[..], &[byte], &piece[3..]].concat(),
            None => [&path[..], b"\\", piece].concat(),
        }
    });
    OsString::from_vec(whole).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn escaped_names_read_back_from_either_list(name in r"/[a-z0-9é\\ \t\n-]{0,12}", tags in "| shared:4| shared:4 master:1") {
            let escape = |one: char| if "\\ \t\n".contains(one) { format!("\\{:03o}", one as u8) } else { one.into() };
            let written = String::from_iter(name.chars().map(escape));
            let mount = |shows: &str| Some(CgroupMount { is_unified: true, options: vec!["rw".into()], shows: shows.into(), point: name.clone().into() });
            prop_assert_eq!(parse(format!("3 2 0:4 {written} {written} rw{tags} - cgroup2 none rw").as_bytes()), mount(&name));
            prop_assert_eq!(parse(format!("none {written} cgroup2 rw 0 0").as_bytes()), mount("/"));
        }
    }
}
