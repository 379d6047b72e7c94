//! Says whose code a frame is.

use stallscope_evidence::{Module, SourceFrame};
use stallscope_runtimes::{GO, HOTSPOT, RUNTIMES, Runtime, bare, is_among, language_of, runtime_of};

/// The earlier is the better place to name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    #[default]
    Own,
    /// It is in a package that was installed for a language.
    Package,
    /// It is in a runtime, in its standard library or in the system's libraries.
    Runtime,
}

/// What the whole of a stack says of its frames.
#[derive(Clone, Copy, Default)]
pub(super) struct Surroundings<'a> {
    /// It has frames of a script or of bytecode. Native code then is their callee, unless it was built here and has lines.
    pub under_script: bool,
    /// This is the file of the outermost frame that was read from the runtime.
    pub main_script: Option<&'a str>,
    /// The runtime is installed in this folder, with the libraries that came with it.
    pub prefix: Option<&'a str>,
}

impl<'a> Surroundings<'a> {
    /// Takes in the next frame outwards.
    pub fn add(&mut self, module: &'a Module, address: u64) {
        let source = module.source_at(address).first();
        self.under_script |= module.is_script() || module.generated && source.is_some();
        self.main_script = source.filter(|_| module.is_script()).and_then(|it| it.file.as_deref()).or(self.main_script);
    }

    pub fn add_module(&mut self, module: &'a Module) {
        if runtime_of(&module.path).is_some_and(Runtime::runs_programs) {
            let folder = ["/bin/", "/lib/"].iter().filter_map(|folder| module.path.rfind(folder)).max();
            self.prefix = folder.filter(|&end| end > 0).map(|end| &module.path[..=end]).or(self.prefix);
        }
    }
}

pub(super) fn of(module: &Module, source: Option<&SourceFrame>, around: Surroundings) -> Origin {
    let file = source.and_then(|source| source.file.as_deref());
    let is_callee = match () {
        // Code that was made from a string has no file to change, unless it is the whole script or a cell of a shell.
        () if module.is_script() => file
            .map_or(source.is_none_or(|it| it.function.as_deref() == Some(SourceFrame::COLLECTOR)), |file| {
                file.starts_with('<') && !file.contains("python-input") && Some(file) != around.main_script
            }),
        () if module.generated => source.is_none() || around.main_script.is_some(),
        () => {
            let came_with_runtime =
                around.prefix.and_then(|it| module.path.strip_prefix(it)).is_some_and(|it| it.starts_with("lib"));
            file.is_none() || runtime_of(&module.path).is_some() || is_installed(&module.path) || came_with_runtime
        }
    };
    match () {
        () if is_system(module, source) || around.under_script && is_callee => Origin::Runtime,
        () if file.is_some_and(|file| package_of(file).is_some()) => Origin::Package,
        () => Origin::Own,
    }
}

/// Returns the first part of a path after the folder in which packages are installed.
pub(super) fn package_of(path: &str) -> Option<&str> {
    let rest = RUNTIMES.iter().flat_map(|it| it.package_folders).find_map(|folder| path.rsplit_once(folder))?.1;
    rest.split(['/', '.']).next()
}

pub(crate) fn is_installed(path: &str) -> bool {
    ["/usr/bin/", "/usr/sbin/", "/usr/lib", "/bin/", "/sbin/", "/lib"].iter().any(|folder| path.starts_with(folder))
        || package_of(path).is_some()
}

pub(crate) fn is_system(module: &Module, source: Option<&SourceFrame>) -> bool {
    let is_native = !module.is_script() && !module.generated;
    is_runtime_library(&module.path) || source.is_some_and(|it| is_system_source(it) || is_native && is_linked_in(it))
}

pub(crate) fn is_runtime_library(path: &str) -> bool {
    runtime_of(path).is_some_and(Runtime::is_system)
}

pub fn is_system_source(source: &SourceFrame) -> bool {
    match (source.file.as_deref(), source.function.as_deref()) {
        (Some(file), _) if package_of(file).is_some() => false,
        _ if is_generated_class(source) => true,
        (Some(file), function) => {
            is_system_file(file)
                || function.zip(language_of(file)).is_some_and(|(name, language)| is_standard(name, language))
        }
        (None, Some(function)) => RUNTIMES.iter().any(|runtime| is_among(function, runtime.namespaces)),
        (None, None) => false,
    }
}

/// A JVM makes up classes for lambdas, method handles and proxies. They have no file in any language.
pub(super) fn is_generated_class(source: &SourceFrame) -> bool {
    let is_made_up = |name: &str| {
        name.contains('$')
            && (["$$Lambda", "$$StringConcat"].iter().any(|it| name.contains(it)) || is_standard(name, &HOTSPOT))
    };
    source.function.as_deref().is_some_and(is_made_up) && source.file.as_deref().and_then(language_of).is_none()
}

fn is_system_file(file: &str) -> bool {
    RUNTIMES.iter().any(|runtime| runtime.has_source(file)) && package_of(file).is_none()
}

/// Whether it is Go, and not of the runtime. That, assembly and C may use the register of the running goroutine for something else.
pub(crate) fn is_goroutines_code(source: &SourceFrame) -> bool {
    let is_in_go = |file: &str| language_of(file).is_some_and(|it| it.name == GO.name) && !GO.has_source(file);
    source.file.as_deref().is_some_and(is_in_go)
        && !source.function.as_deref().is_some_and(|it| it.starts_with("runtime"))
}

fn is_standard(function: &str, language: &Runtime) -> bool {
    let is_in = |package: &&str| bare(function).strip_prefix(package).is_some_and(|rest| rest.starts_with(['.', '/']));
    language.standard_packages.iter().any(is_in)
}

fn is_linked_in(source: &SourceFrame) -> bool {
    let linked = RUNTIMES.iter().filter(|it| it.is_system());
    let mut lists = linked.flat_map(|it| [it.allocator, it.exceptions, it.device_waits]);
    source.function.as_deref().is_some_and(|name| lists.any(|list| is_among(name, list)))
}
