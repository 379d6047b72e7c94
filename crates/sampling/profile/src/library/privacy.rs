//! Keeps a recording or a binary from someone else from pulling a private file of ours into a report.
//!
//! Both name files by path, and a page goes back to whoever sent them.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::target::real_path;

/// Of the languages whose compilers write DWARF or class files, and of what their sources include or are generated from.
const SOURCE_EXTENSIONS: &str = "c h i cc cp cpp cxx c++ hh hpp hxx h++ tcc txx tpp ipp inl inc def cppm ixx cu cuh hip cl m mm \
    f for ftn fpp f77 f90 f95 f03 f08 fh fypp cuf s asm rs go zig nim d di swift ada adb ads pas pp ml mli hs cr jl odin \
    v sv ispc pyx pxd pxi y yy l ll lex re rl vala cob cbl java kt scala";

/// Who may see what is made of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// The one at the terminal.
    User,
    /// Anyone, as with a page or a file of data.
    Others,
}

/// Whether it lies in the folder, once all links are followed.
pub(super) fn is_within(file: &File, folder: Option<&Path>) -> bool {
    // The root holds everything, and so vouches for nothing.
    let folder = folder.and_then(|folder| folder.canonicalize().ok()).filter(|folder| folder.parent().is_some());
    real_path(file).zip(folder).is_some_and(|(path, folder)| path.starts_with(folder))
}

pub(crate) fn is_readable_by_all(file: &File) -> bool {
    file.metadata().is_ok_and(|status| status.mode() & 0o004 != 0)
}

/// `own_builder` owns the binary that names the file, if that was built here and is still where it ran.
pub(super) fn may_show_source(file: &File, own_builder: Option<u32>, audience: Audience) -> bool {
    let Some(path) = real_path(file) else { return false };
    let is_source = match path.extension() {
        Some(extension) => SOURCE_EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known)),
        // C++'s own headers have none.
        None => path.iter().any(|part| part == "include"),
    };
    let is_reachable =
        || path.ancestors().skip(1).all(|folder| fs::metadata(folder).is_ok_and(|it| it.mode() & 0o001 != 0));
    let is_public = is_readable_by_all(file) && (audience == Audience::User || is_reachable());
    is_source && (is_public || own_builder.is_some_and(|user| file.metadata().is_ok_and(|it| it.uid() == user)))
}
