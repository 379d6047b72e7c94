//! Looks again at the samples of a program that still runs, as the sampler does.

use std::fs::File;
use std::sync::Arc;

use stallscope_evidence::{Frame, Recording};
use stallscope_variables::{Look, Mapped};

/// Returns a look at each sample in the program's own code. Its debug information is taken from `debug`, and its stack
/// from the process.
pub fn looks(recording: &Recording, debug: File) -> Vec<Look> {
    let debug = Arc::new(debug);
    let looks = recording.samples.iter().filter_map(|sample| {
        let leaf = *recording.frames_of(sample.stack).next()?;
        let module = Some(recording.module(leaf.module)).filter(|module| !module.producers.is_empty())?;
        let mapping = *recording.images[sample.image.index()].mappings.iter().find(|it| it.module == leaf.module)?;
        let (address, code) = module.code_at(leaf.address)?;
        let modules = vec![Mapped { mapping, binary: Arc::clone(&debug), debug: Some(Arc::clone(&debug)) }];
        let (code, registers) = ((Frame { address, ..leaf }, code.into()), sample.registers.clone());
        Some(Look { due: u32::MAX, until: None, ip: sample.ip, registers, stack: Vec::new(), code, modules })
    });
    looks.collect()
}
