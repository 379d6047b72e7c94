//! Finds a stripped binary's separate debug file.

use std::fs::File;
use std::path::Path;

use object::{Object, ReadCache};

use crate::binary::{Binary, Elf};
use crate::target::path_of;

/// Looks by build ID and by debug link, under the process's root and ours. A file is used only if
/// its build ID is the binary's.
pub(super) fn find(binary: &Binary, path: &str, root: Option<&File>) -> Option<File> {
    let id = hex::encode(&binary.build_id);
    let (folder, name) = id.split_at_checked(2)?;
    let mut candidates = vec![format!("usr/lib/debug/.build-id/{folder}/{name}.debug")];

    let cache = ReadCache::new(&binary.file);
    if let Ok(Some((link, _checksum))) = Elf::parse(&cache).ok()?.gnu_debuglink() {
        let (link, home) = (String::from_utf8_lossy(link), Path::new(path).parent()?.strip_prefix("/").ok()?.display());
        candidates.extend([
            format!("./{home}/{link}"),
            format!("./{home}/.debug/{link}"),
            format!("usr/lib/debug/{home}/{link}"),
        ]);
    }
    let roots = root.map(path_of).into_iter().chain(["/".into()]);
    let mut paths = roots.flat_map(|root| candidates.iter().map(move |candidate| root.join(candidate)));
    paths.find_map(|path| {
        let file = path.is_file().then(|| File::open(path).ok())??;
        let matches = Elf::parse(&ReadCache::new(&file)).ok()?.build_id().ok()?? == binary.build_id;
        matches.then_some(file)
    })
}
