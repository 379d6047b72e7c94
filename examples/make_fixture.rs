//! Turns a saved recording into a fixture for `tests/recordings`: without the machine code of
//! libraries, which is not ours to keep, without this machine's folders, and compressed.
//!
//!     cargo run --example make_fixture -- SAVED tests/recordings/NAME.data.zst

use std::fs::File;

use anyhow::{Result, bail};
use stallscope_evidence::RegionKind;
use stallscope_profile::perf_data;

fn last_part(path: &str) -> String {
    path.rsplit('/').next().unwrap_or_default().to_owned()
}

fn main() -> Result<()> {
    let [saved, fixture] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else { bail!("give SAVED and FIXTURE") };
    let mut recording = perf_data::read(File::open(saved)?)?;
    recording.run.command.iter_mut().for_each(|word| *word = last_part(word));
    let kernel = &mut recording.run.machine.kernel;
    kernel.truncate(kernel.find('-').unwrap_or(kernel.len()));
    for module in &mut recording.modules {
        module.path = format!("/{}", module.file_name());
        let is_own = recording.run.command.iter().any(|word| word == module.file_name());
        module.code.retain(|_, _| is_own);
        for frame in module.source.values_mut().flatten() {
            // System headers keep their folder, by which the analysis knows them.
            if let Some(file) = frame.file.as_mut().filter(|file| !file.starts_with("/usr/include/")) {
                *file = last_part(file).into();
            }
        }
    }
    for region in recording.images.iter_mut().flat_map(|image| &mut image.regions) {
        if let RegionKind::File(path) = &mut region.kind {
            *path = last_part(path);
        }
    }
    Ok(perf_data::write(&recording, zstd::Encoder::new(File::create(fixture)?, 19)?.auto_finish())?)
}
