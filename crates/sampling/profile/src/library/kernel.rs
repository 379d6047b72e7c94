//! The kernel's symbols, and what tells one kernel and one boot from another.

use std::fs::{self, File};
use std::io::Read;
use std::sync::Arc;

use object::LittleEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;
use stallscope_evidence::ModuleId;

use super::{KernelSymbols, Library};
use crate::build_ids::{in_perfs_cache, is_same_build};
use crate::held_file::open;
use crate::symbols::SymbolTable;
use crate::symbols::lists::read_kallsyms;

const KALLSYMS: &str = "/proc/kallsyms";
pub const ANCHOR: &str = "_text";

/// Of the running kernel.
pub fn build_id() -> Option<Vec<u8>> {
    let notes = fs::read("/sys/kernel/notes").ok()?;
    let mut notes =
        NoteIterator::<FileHeader64<LittleEndian>>::new(LittleEndian, 4, &notes).ok()?.map_while(Result::ok);
    let note = notes.find(|note| note.name() == ELF_NOTE_GNU && note.n_type(LittleEndian) == NT_GNU_BUILD_ID)?;
    Some(note.desc().to_vec())
}

/// Where the running kernel begins, unless it hides that. The kernel takes long to print the whole list.
pub fn anchor_address() -> Option<u64> {
    let near_the_top = |bytes: u64| read_kallsyms(File::open(KALLSYMS).ok()?.take(bytes), ANCHOR).1;
    near_the_top(4 << 10).or_else(|| near_the_top(64 << 10))
}

pub(super) fn read(library: &Library) -> Result<KernelSymbols, String> {
    let uptime = nix::time::clock_gettime(nix::time::ClockId::CLOCK_BOOTTIME).map(std::time::Duration::from).ok();
    let age = library.provenance.written.and_then(|written| written.elapsed().ok());
    if library.anchor.is_none() && library.search.kallsyms.is_none() && age > uptime {
        return Err("the recording is from an earlier boot, and does not say where the kernel lay".into());
    }
    let kept = in_perfs_cache(&library.entries[Library::KERNEL.index()].module.build_id);
    let file = match &library.search.kallsyms {
        Some(given) => {
            File::open(given).map_err(|error| format!("{} cannot be read: {}", given.display(), error.kind()))
        }
        None if library.is_running_kernel() => File::open(KALLSYMS).map_err(|_| format!("{KALLSYMS} cannot be read")),
        None => kept.and_then(|folder| open(&folder.join("kallsyms"))).ok_or_else(|| {
            "the recording is of another kernel; copy that machine's /proc/kallsyms and give it as --kallsyms".into()
        }),
    };
    let (mut table, found) = read_kallsyms(file?, library.anchor.as_ref().map_or(ANCHOR, |(name, _)| name));
    if table.is_empty() {
        return Err("kallsyms shows no addresses; read it as root, or set kernel.kptr_restrict to 0".into());
    }
    let shift = library.anchor.as_ref().zip(found).map_or(0, |((_, recorded), found)| recorded.wrapping_sub(found));
    if shift != 0 {
        table.shift(shift);
    }
    Ok(KernelSymbols { table: table.into(), has_moved: shift != 0 })
}

impl Library {
    pub(super) fn is_running_kernel(&self) -> bool {
        let recorded = self.provenance.build_ids.get(stallscope_evidence::Module::KERNEL);
        recorded.zip(build_id()).map(|(recorded, ours)| is_same_build(recorded, &ours)).unwrap_or_else(|| {
            let ours = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
            !self.provenance.is_other_host && self.provenance.kernel_release.as_deref() == Some(ours.trim())
        })
    }
}

impl Library {
    /// Whether `id` is loaded at the addresses that the table has.
    pub(super) fn kernel_symbols(&self, id: ModuleId) -> Option<Arc<SymbolTable>> {
        let symbols = self.kernel.get_or_init(|| read(self)).as_ref().ok()?;
        (id == Self::KERNEL || !symbols.has_moved).then(|| Arc::clone(&symbols.table))
    }
}
