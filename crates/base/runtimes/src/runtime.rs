//! The record of one runtime.

use crate::{Advice, Naming};

/// Every list of names holds prefixes, but a function's name that ends in `$` is whole. Functions are matched without their
/// leading underscores.
#[derive(Debug, PartialEq)]
pub struct Runtime {
    pub name: &'static str,
    pub kind: Kind,
    /// The names of its executables and shared libraries.
    pub files: &'static [&'static str],
    /// Source files in its language end so.
    pub extensions: &'static [&'static str],
    /// Its code is also compiled into programs, or run as scripts. These parts of paths and these namespaces give it away.
    pub source_folders: &'static [&'static str],
    pub namespaces: &'static [&'static str],
    /// If other projects have folders of those names too, only files that end so are its own.
    pub source_endings: &'static [&'static str],
    /// In its language, a function whose name begins with one of these whole words is of the standard library.
    pub standard_packages: &'static [&'static str],
    /// Other people's code is installed in these folders. It is the user's callee, and not the place to change.
    pub package_folders: &'static [&'static str],
    /// In its perf map, one of these comes before a script's function, file and line.
    pub script_tags: &'static [&'static str],
    /// Each native frame of one of these runs some frames of a script.
    pub evaluators: &'static [&'static str],
    /// These only pass a call on, or count references, and so say nothing of what a line does.
    pub call_plumbing: &'static [&'static str],
    /// The functions that a program calls, which show the runtime even when it is linked statically.
    pub entry_points: &'static [&'static str],
    /// A thread in one of these functions takes, waits for or releases a lock.
    pub locks: &'static [&'static str],
    pub barriers: &'static [&'static str],
    pub conditions: &'static [&'static str],
    pub semaphores: &'static [&'static str],
    /// These start or join threads, or hand out work.
    pub threading: &'static [&'static str],
    /// The thread that starts a parallel region runs its own part under one of these.
    pub regions: &'static [&'static str],
    /// Compilers put one of these anywhere in the name of a region's body.
    pub outline_marks: &'static [&'static str],
    /// Only one thread runs its code at a time, and the others wait at a condition variable. It has no other.
    pub has_global_lock: bool,
    /// It has such a lock too, but its waits for that look like all its others.
    pub has_hidden_global_lock: bool,
    /// If it has `files`, the names from here to `device_waits` count only there, unless this is set.
    pub is_often_linked_in: bool,
    pub allocator: &'static [&'static str],
    /// Where it is linked in and stripped, only the function of this name refers to a constant that begins so.
    pub constants: &'static [(&'static str, &'static [u8])],
    /// These hand out memory that a collector frees.
    pub collected_allocation: &'static [&'static str],
    /// Under these a thread collects garbage, or waits for that.
    pub collector: &'static [&'static str],
    /// These collect on threads or tasks of their own.
    pub background_collector: &'static [&'static str],
    /// A thread stands still here while the runtime has stopped them all, which is mostly to collect.
    pub pauses: &'static [&'static str],
    pub exceptions: &'static [&'static str],
    pub device_waits: &'static [&'static str],
    /// It gives its collector's threads these names, which serve where it has no symbols.
    pub collector_threads: &'static [&'static str],
    /// Where these files of it have no symbols, their time is taken for the collector's, since programs run elsewhere.
    pub collector_files: &'static [&'static str],
    /// Whether time in its unnamed code may be a collector's.
    pub has_collector: bool,
    /// These lie at the bottom of tasks that it moves between threads, so that a thread's waits are not the program's.
    pub task_roots: &'static [&'static str],
    /// Under these it looks for the next task.
    pub scheduler: &'static [&'static str],
    /// A task that is parked under one of these waits for another task, for a time, or for a descriptor.
    pub channels: &'static [&'static str],
    pub task_sleeps: &'static [&'static str],
    pub task_polls: &'static [&'static str],
    /// No rank leaves one of these calls before the last has entered it.
    pub collectives: &'static [&'static str],
    /// The environment variables that set its number of threads.
    pub thread_counts: &'static [&'static str],
    /// Its launchers' variables for a process's rank and the job's size. An inner launcher's come before a scheduler's.
    pub rank_variables: &'static [[&'static str; 2]],
    pub naming: Option<Naming>,
    /// The first that fits replaces a cause's usual advice.
    pub advice: &'static [Advice],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Time in it belongs to the program's line that called it.
    System,
    /// A system library that also runs the program's parallel regions.
    OpenMp,
    /// A system library in which all time is communication.
    Mpi,
    /// A system library in which all time is allocation.
    Allocator,
    /// A system library that drives a GPU.
    Device,
    /// Programs run inside its own functions.
    Interpreter,
    /// Programs run as the code that it generates.
    Compiler,
    /// Its code counts as the program's own.
    Library,
}

impl Runtime {
    pub(crate) const fn new(name: &'static str, kind: Kind, files: &'static [&'static str]) -> Self {
        Self {
            name,
            kind,
            files,
            source_folders: &[],
            namespaces: &[],
            source_endings: &[],
            entry_points: &[],
            locks: &[],
            barriers: &[],
            conditions: &[],
            semaphores: &[],
            threading: &[],
            regions: &[],
            outline_marks: &[],
            extensions: &[],
            standard_packages: &[],
            package_folders: &[],
            script_tags: &[],
            evaluators: &[],
            call_plumbing: &[],
            allocator: &[],
            constants: &[],
            collected_allocation: &[],
            collector: &[],
            background_collector: &[],
            pauses: &[],
            exceptions: &[],
            device_waits: &[],
            collector_threads: &[],
            collector_files: &[],
            scheduler: &[],
            channels: &[],
            task_sleeps: &[],
            task_polls: &[],
            has_global_lock: false,
            has_hidden_global_lock: false,
            is_often_linked_in: false,
            has_collector: matches!(kind, Kind::Interpreter | Kind::Compiler),
            task_roots: &[],
            collectives: &[],
            thread_counts: &[],
            rank_variables: &[],
            naming: None,
            advice: &[],
        }
    }

    /// A program's name must end where the prefix does, so that `nodes` is not `node`. A version may follow.
    pub fn owns(&self, file_name: &str) -> bool {
        self.files.iter().any(|prefix| {
            let is_whole_word = !prefix.starts_with("lib") && prefix.ends_with(char::is_alphabetic);
            let goes_on = |rest: &str| rest.starts_with(|next: char| next.is_alphabetic() || next == '_');
            file_name.strip_prefix(prefix).is_some_and(|rest| !(is_whole_word && goes_on(rest)))
        })
    }

    pub fn has_source(&self, file: &str) -> bool {
        self.source_folders.iter().any(|folder| file.contains(folder))
            && (self.source_endings.is_empty() || self.source_endings.iter().any(|ending| file.ends_with(ending)))
    }

    pub fn is_system(&self) -> bool {
        matches!(self.kind, Kind::System | Kind::OpenMp | Kind::Mpi | Kind::Allocator | Kind::Device)
    }

    /// Whether the user's program is a script or bytecode that it runs.
    pub fn runs_programs(&self) -> bool {
        matches!(self.kind, Kind::Interpreter | Kind::Compiler)
    }
}

/// Returns a function's name without glibc's internal prefixes or the bracket of a Rust method.
pub fn bare(function: &str) -> &str {
    function.strip_prefix("__GI_").unwrap_or(function).trim_start_matches(['_', '<'])
}

/// Whether a record's list of functions has this one.
pub fn is_among(function: &str, list: &[&str]) -> bool {
    if list.is_empty() {
        return false;
    }
    let name = bare(function);
    // This runs for every frame and list, and the first letter rules out nearly every entry.
    list.iter().filter(|entry| entry.as_bytes().first() == name.as_bytes().first()).any(|entry| {
        match entry.strip_suffix('$') {
            // Compilers add endings such as `.part.0` to the pieces of a function.
            Some(whole) => name.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')),
            // V8's tag `Handler:` is not C++'s class `Handler::`.
            None => name.strip_prefix(entry).is_some_and(|rest| !(entry.ends_with(':') && rest.starts_with(':'))),
        }
    })
}

#[cfg(test)]
mod tests {
    use crate::{RUNTIMES, is_among};

    #[test]
    fn a_users_function_that_begins_as_a_runtimes_does_is_not_one() {
        let is_known = |name| RUNTIMES.iter().any(|it| is_among(name, it.allocator) || is_among(name, it.namespaces));
        assert_eq!(
            ["mi_newton", "tc_new_session", "int_free_list", "free_list", "Handler::run"].map(is_known),
            [false; 5]
        );
        assert_eq!(["mi_new", "tc_newarray", "_int_free.part.0", "free", "Handler:LoadIC"].map(is_known), [true; 5]);
    }
}
