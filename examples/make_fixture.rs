//! Turns saved recordings of our own programs into fixtures: without the machine code of libraries, which is not
//! ours to keep, and without this machine's folders.
//!
//!     cargo run --example make_fixture -- tests/replay SAVED...       the evidence alone, for the replay corpus
//!     cargo run --example make_fixture -- tests/recordings SAVED...   the whole file, to keep its format

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use stallscope_disasm::{Function, Kind};
use stallscope_evidence::{Allocation, Awaited, Code, Recording, RegionKind, SourceFrame};
use stallscope_machine::Arch;
use stallscope_profile::perf_data;
use stallscope_testkit::standard_folder_in;
use stallscope_verdict::diagnose;

const SMALLEST_FILES: i32 = 19;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from));
    let [folder, saved @ ..] = &arguments[..] else { bail!("give FOLDER and SAVED...") };
    for path in saved {
        let (whole, name) = (perf_data::read(File::open(path)?)?, folder.join(path.file_name().unwrap_or_default()));
        let fixture = without_paths(without_libraries(whole.clone()));
        let [before, after] = [&whole, &fixture].map(|it| diagnose(it).verdict).map(|it| (it.cause, it.detail));
        // A fixture is never made again, so neither case overwrites one.
        if before != after {
            eprintln!("{} is left out: its verdict rests on a library's code", path.display());
        } else if folder.ends_with("replay") {
            let evidence = perf_data::section(&fixture, SMALLEST_FILES)?;
            File::create_new(name.with_extension("evidence"))?.write_all(&evidence)?;
        } else {
            let file = File::create_new(name.with_added_extension("zst"))?;
            perf_data::write(&fixture, zstd::Encoder::new(file, SMALLEST_FILES)?.auto_finish())?;
        }
    }
    Ok(())
}

fn last_part(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn without_paths(mut recording: Recording) -> Recording {
    recording.run.command.iter_mut().for_each(|word| *word = last_part(word));
    let commands = recording.ties.lifetimes.iter_mut().flat_map(|lifetime| {
        lifetime.command.iter_mut().chain(lifetime.transfers.iter_mut().flat_map(|it| it.files.values_mut()))
    });
    let objects = recording.ties.calls.iter_mut().flat_map(|call| &mut call.objects);
    let files = objects.filter_map(|object| if let Awaited::File { path } = object { Some(path) } else { None });
    commands.chain(files).for_each(|word| *word = last_part(word));
    recording.run.limits.neighbours.clear();
    let kernel = &mut recording.run.machine.kernel;
    kernel.truncate(kernel.find('-').unwrap_or(kernel.len()));
    for module in &mut recording.modules {
        if module.path.starts_with('/') {
            module.path = format!("/{}", module.file_name());
        }
        module.digests.clear();
        for file in module.source.values_mut().flatten().filter_map(|frame| frame.file.as_mut()) {
            *file = standard_folder_in(file).map_or_else(|| last_part(file), |start| file[start..].to_owned()).into();
        }
    }
    for sighting in recording.images.iter_mut().flat_map(|image| &mut image.sightings) {
        if let Some(Allocation::Definition(SourceFrame { file: Some(file), .. })) = &mut sighting.allocation {
            *file = last_part(file).into();
        }
    }
    for region in recording.images.iter_mut().flat_map(|image| &mut image.regions) {
        if let RegionKind::File(path) = &mut region.kind {
            *path = format!("/{}", last_part(path));
        }
    }
    recording
}

fn without_libraries(mut recording: Recording) -> Recording {
    let leaves = recording.samples.iter().filter_map(|sample| recording.frames_of(sample.stack).next());
    let sampled = BTreeSet::from_iter(leaves.map(|leaf| (leaf.module.index(), leaf.address)));
    let (program, arch) = (recording.run.command.first().map(|it| last_part(it)), recording.run.machine.cpu.arch);
    for (index, module) in recording.modules.iter_mut().enumerate() {
        if program.as_deref() != Some(module.file_name()) {
            module.variables.clear();
            module.code.retain(|_, _| arch == Arch::X86_64);
            for (&start, Code(bytes)) in &mut module.code {
                *bytes = stand_in(start, bytes, |address| sampled.contains(&(index, address)));
            }
        }
    }
    recording
}

/// Returns x86-64 code of the same length that does nothing, except where a sample was seen to spin, to follow a
/// system call, or to wait for an atomic or a repeated instruction.
fn stand_in(start: u64, bytes: &[u8], is_sampled: impl Fn(u64) -> bool) -> Vec<u8> {
    const NOTHING: u8 = 0x90;
    const PAUSE: [u8; 2] = [0xf3, 0x90];
    let (function, mut code) = (Function::decode(Arch::X86_64, start, bytes), vec![NOTHING; bytes.len()]);
    for (index, instruction) in function.instructions.iter().enumerate() {
        let own = (instruction.address - start) as usize..(instruction.end() - start) as usize;
        let spins = || function.cycle_through(index + 1).and_then(|cycle| function.spin(&cycle)).is_some();
        let kept = match instruction.kind {
            Kind::Repeat if is_sampled(instruction.address) => bytes[own.clone()].to_vec(),
            _ if !is_sampled(instruction.end()) || own.end == bytes.len() => continue,
            Kind::Syscall => {
                // These are `mov eax, NUMBER` and `syscall`.
                let number =
                    function.syscall_number(index).map(|it| [&[0xb8][..], &(it as u32).to_le_bytes()].concat());
                [number.unwrap_or_default(), vec![0x0f, 0x05]].concat()
            }
            kind if kind == Kind::Pause || spins() => PAUSE.to_vec(),
            _ if instruction.is_atomic() => bytes[own.clone()].to_vec(),
            _ => continue,
        };
        if let Some(first) = own.end.checked_sub(kept.len()) {
            code[first..own.end].copy_from_slice(&kept);
        }
    }
    code
}
