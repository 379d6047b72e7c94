//! The record of one runtime.

/// Every list of names holds prefixes. Those of functions are matched without their leading underscores.
#[derive(Debug, PartialEq)]
pub struct Runtime {
    pub name: &'static str,
    pub kind: Kind,
    /// The names of its executables and shared libraries.
    pub files: &'static [&'static str],
    /// Its code is also compiled into programs, where these folders and namespaces give it away.
    pub source_folders: &'static [&'static str],
    pub namespaces: &'static [&'static str],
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
    /// Under these it allocates, frees or collects memory. If it has `files`, the names count only there.
    pub housekeeping: &'static [&'static str],
    /// These lie at the bottom of tasks that it moves between threads, so that a thread's waits are not the program's.
    pub task_roots: &'static [&'static str],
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
    /// Programs run inside its own functions.
    Interpreter,
    /// Programs run as the code that it generates.
    Compiler,
    /// Its code counts as the program's own.
    Library,
}

/// How to make a runtime write the names of the program's functions.
#[derive(Debug, PartialEq)]
pub struct Naming {
    pub language: &'static str,
    /// These words follow "Run it with".
    pub remedy: &'static str,
}

#[derive(Debug, PartialEq)]
pub struct Advice {
    /// It is the cause's name in the JSON output.
    pub cause: &'static str,
    /// It applies only if a module whose name begins so was sampled too.
    pub beside: Option<&'static str>,
    /// These words follow "Try:".
    pub text: &'static str,
}

impl Runtime {
    pub(crate) const fn new(name: &'static str, kind: Kind, files: &'static [&'static str]) -> Self {
        Self {
            name,
            kind,
            files,
            source_folders: &[],
            namespaces: &[],
            entry_points: &[],
            locks: &[],
            barriers: &[],
            conditions: &[],
            semaphores: &[],
            threading: &[],
            regions: &[],
            outline_marks: &[],
            housekeeping: &[],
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

    pub fn is_system(&self) -> bool {
        matches!(self.kind, Kind::System | Kind::OpenMp | Kind::Mpi)
    }
}
