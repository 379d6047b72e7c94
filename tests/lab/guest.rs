//! Boots a guest for one script, and hands back the files that the script wrote.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use stallscope_testkit::{build, in_project};

pub const KERNELS: [&str; 2] = ["6.1", "6.12"];
/// It raises the signals of CPU timers straight from the clock tick, which later ones put off.
pub const OLD_KERNEL: &str = "5.10";
const MARK: &str = "lab: file ";

#[derive(Debug)]
pub struct Files(BTreeMap<String, String>);

pub fn under_both_kernels(script: &str, check: impl Fn(&Files)) {
    KERNELS.iter().for_each(|kernel| check(&run(kernel, 1, script)));
}

/// The script runs as root, in a folder that everyone can write, and stops at the first failure.
/// Counts are exact only with one CPU.
pub fn run(kernel: &str, cpus: u32, script: &str) -> Files {
    boot(kernel, ("LAB_CPUS", &cpus.to_string()), script)
}

/// The guest then has one CPU, and Debian's perf 6.1.
pub fn run_with_perf(kernel: &str, script: &str) -> Files {
    boot(kernel, ("LAB_PERF", "1"), script)
}

/// The guest has this machine's own build, `busy`, and the C library's example `count`.
pub fn run_on_intel(cpu: &str, kernel: &str, script: &str) -> Files {
    let (folder, binary) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_BIN_EXE_stallscope")));
    let busy = build("tests/programs/busy.c", "-O2", folder.path());
    let (count, mut compile) = (folder.path().join("count"), Command::new("cc"));
    compile.arg("-I").arg(in_project("crates/capi/include")).arg(in_project("crates/capi/examples/count.c"));
    compile.arg(binary.with_file_name("deps/libstallscope.a")).args(["-Wl,--gc-sections", "-lm", "-o"]).arg(&count);
    assert!(compile.status().unwrap().success());
    let mut boot = Command::new(in_project("lab/x86"));
    boot.args(["boot", &with_files(script)]).args([binary, &busy, &count]);
    files_of(boot.envs([("LAB_CPU", cpu), ("LAB_KERNEL", kernel)]), kernel)
}

fn boot(kernel: &str, (setting, value): (&str, &str), script: &str) -> Files {
    files_of(
        Command::new(in_project("lab/lab")).args(["boot", kernel, &with_files(script)]).env(setting, value),
        kernel,
    )
}

fn with_files(script: &str) -> String {
    format!("set -e\n{script}\nfor file in *; do echo \"{MARK}$file\"; cat \"$file\"; done")
}

fn files_of(boot: &mut Command, kernel: &str) -> Files {
    let output = boot.output().unwrap();
    let console = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "Linux {kernel}: {console}{}", String::from_utf8_lossy(&output.stderr));
    let files = console.split(MARK).skip(1).filter_map(|file| file.split_once('\n'));
    Files(files.map(|(name, content)| (name.to_owned(), content.to_owned())).collect())
}

impl Files {
    pub fn text(&self, name: &str) -> &str {
        &self.0[name]
    }

    /// The rows of a file that `stat -x, -o` wrote.
    pub fn rows(&self, name: &str) -> Vec<Vec<&str>> {
        let lines = self.text(name).lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        lines.map(|line| line.split(',').map(str::trim).collect()).collect()
    }

    /// Checks a message wherever its lines were wrapped.
    #[track_caller]
    pub fn expect(&self, name: &str, message: &str) {
        let flowed = self.text(name).replace("\n#", "").split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(flowed.contains(message), "wanted {message:?} in:\n{}", self.text(name));
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(self.text(name)).unwrap()
    }
}
