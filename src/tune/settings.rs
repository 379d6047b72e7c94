//! Turns the settings that a verdict suggests into what this machine and this environment allow.

use std::env;
use std::fs::File;
use std::path::PathBuf;

use stallscope_evidence::Recording;
use stallscope_machine_limits::Allowance;
use stallscope_profile::linked_among;
use stallscope_runtimes::runtime_of;
use stallscope_runtimes::settings::{LISTS, Needs, Setting};
use stallscope_views::tuning::Prefix;

/// A hungry setting may take this many times the memory.
const HUNGER: u64 = 4;
const SMALLEST_HEAP: u64 = 512 << 20;

#[derive(Clone)]
pub struct Choice {
    pub group: &'static str,
    variables: Vec<(&'static str, String)>,
    launcher: &'static [&'static str],
}

impl Choice {
    /// It is None if something that it needs is missing, or if it is in force already.
    pub fn of(setting: &Setting, recording: &Recording, allowance: &Allowance) -> Option<Self> {
        let heap = (HUNGER * recording.run.limits.peak_resident_bytes).max(SMALLEST_HEAP);
        let fits = !setting.is_hungry || heap < allowance.free_bytes / 2;
        (fits && setting.launcher.first().is_none_or(|program| find("PATH", &[], program).is_some())).then_some(())?;
        let sampled =
            recording.modules.iter().filter(|module| !module.code.is_empty() && runtime_of(&module.path).is_none());
        let mut files = sampled.filter_map(|module| File::open(&module.path).ok());
        (setting.functions.is_empty() || files.any(|file| !linked_among(&file, setting.functions).is_empty()))
            .then_some(())?;
        let library = match setting.needs {
            Needs::Library(names) => names.iter().find_map(|name| installed_library(name))?.to_str()?.to_owned(),
            _ => String::new(),
        };
        let cpus = allowance.most_threads();
        // A limit below the present one could end a longer run.
        let limit = recording.run.limits.heap_limit_bytes.map(|limit| limit.max(heap));
        (limit.is_some() || setting.variables.iter().all(|(_, value)| !value.contains("{limit}"))).then_some(())?;
        let blanks = [
            ("{limit}", (limit.unwrap_or(0) >> 20).to_string()),
            ("{cpus}", cpus.to_string()),
            ("{half}", (cpus / 2).max(1).to_string()),
            ("{heap}", (heap >> 20).to_string()),
            ("{library}", library),
        ];
        let fill =
            |value: &str| blanks.iter().fold(value.to_owned(), |text, (blank, value)| text.replace(blank, value));
        let variables = Vec::from_iter(setting.variables.iter().map(|&(name, value)| (name, fill(value))));
        let holds = |(name, value): &(&str, String)| {
            env::var(name).is_ok_and(|own| {
                if separator(name).is_some() { own.contains(value) } else { own.eq_ignore_ascii_case(value) }
            })
        };
        (variables.is_empty() || !variables.iter().all(holds)).then_some(Self {
            group: setting.group,
            variables,
            launcher: setting.launcher,
        })
    }
}

/// What the user has in a list stays, and ours comes after it.
pub fn combine<'a>(choices: impl IntoIterator<Item = &'a Choice>) -> Prefix {
    let mut prefix = Prefix::default();
    for choice in choices {
        prefix.launcher.extend(choice.launcher);
        for (name, value) in &choice.variables {
            let earlier =
                prefix.environment.get(name).cloned().or_else(|| env::var(name).ok()).filter(|it| !it.is_empty());
            let joined =
                earlier.zip(separator(name)).map(|(earlier, separator)| format!("{earlier}{separator}{value}"));
            prefix.environment.insert(name, joined.unwrap_or_else(|| value.clone()));
        }
    }
    prefix
}

fn separator(variable: &str) -> Option<&'static str> {
    LISTS.iter().find(|(name, _)| *name == variable).map(|(_, separator)| *separator)
}

fn installed_library(name: &str) -> Option<PathBuf> {
    let of_arch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    find("LD_LIBRARY_PATH", &["/usr/local/lib", &of_arch, "/usr/lib64", "/usr/lib"], name)
}

/// Looks in the folders that a variable lists, and then in the others.
fn find(variable: &str, others: &[&str], name: &str) -> Option<PathBuf> {
    let listed = env::var_os(variable).unwrap_or_default();
    let folders =
        env::split_paths(&listed).filter(|folder| folder.is_absolute()).chain(others.iter().map(PathBuf::from));
    folders.map(|folder| folder.join(name)).find(|path| path.is_file())
}
