//! A scratch folder in which to run the binary.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use stallscope_testkit::{Ability, may_use};

pub const STALLSCOPE: &str = env!("CARGO_BIN_EXE_stallscope");

pub struct Scratch(tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Killed when dropped, so that a failed test leaves nothing behind.
pub struct Background(pub Option<Child>);

impl Scratch {
    /// Builds the named files of `tests/programs` into it.
    pub fn with(programs: &[&str]) -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        for program in programs {
            stallscope_testkit::build(&format!("tests/programs/{program}.c"), "-O1 -g", scratch.0.path());
        }
        scratch
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// A shell line in which `stallscope` is the binary under test.
    pub fn command(&self, line: &str) -> Command {
        let path = format!("{}:{}", Path::new(STALLSCOPE).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.args(["-c", line]).env("PATH", path).env("XDG_CACHE_HOME", self.path(".cache"));
        command.env("XDG_DATA_HOME", self.path("data")).env("XDG_DATA_DIRS", self.path("system"));
        command
            // Cargo's folders there cost each program hundreds of failed calls at its start, which changes how it is traced.
            .env_remove("LD_LIBRARY_PATH")
            .env_remove("SUDO_USER")
            .env_remove("SUDO_HOME")
            .env_remove("DEBUGINFOD_URLS")
            .env("NO_PROXY", "127.0.0.1");
        command.current_dir(self.0.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    pub fn start(&self, line: &str) -> Background {
        Background(Some(self.command(&format!("exec {line}")).spawn().unwrap()))
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Returns the diagnosis of a command, however that ends.
    pub fn diagnose(&self, source: &str, command: &str) -> Value {
        self.run(&format!("rm -f out.json; stallscope diagnose --source {source} -o out.json {command}"));
        self.json("out.json")
    }

    /// What a line that succeeds prints as JSON.
    #[track_caller]
    pub fn answer(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(line).expect(0, "").stdout).unwrap()
    }
}

/// The sources that take samples and that this machine allows.
pub fn sampling_sources() -> Vec<&'static str> {
    let all = [("perf", Ability::Perf), ("ptrace", Ability::Ptrace)];
    all.into_iter().filter(|&(_, ability)| may_use(ability)).map(|(source, _)| source).collect()
}

pub fn all_sources() -> Vec<&'static str> {
    sampling_sources().into_iter().chain(["os"]).collect()
}

/// Every way to watch a command.
pub fn watchers() -> Vec<String> {
    let diagnose = all_sources().into_iter().map(|source| format!("diagnose --source {source} -o out.json"));
    diagnose.chain(["stat".into()]).chain(may_use(Ability::Perf).then(|| "record -g".into())).collect()
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    /// Checks the status, and a message wherever its lines were wrapped.
    #[track_caller]
    pub fn expect(&self, status: i32, message: &str) -> &Self {
        let flowed = self.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(self.status == status && flowed.contains(message), "wanted {status} and {message:?}: {self:#?}");
        self
    }
}

impl Background {
    pub fn pid(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn finish(mut self) -> Ran {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }

    /// Waits until stallscope has taken over its signals.
    pub fn await_watching(&self) {
        await_that(|| {
            let is_ours =
                fs::read_link(format!("/proc/{}/exe", self.pid())).is_ok_and(|exe| exe.ends_with("stallscope"));
            is_ours && u64::from_str_radix(&status_field(self.pid(), "SigBlk"), 16).unwrap() & 2 != 0
        });
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = (child.kill(), child.wait());
        }
    }
}

pub fn status_field(pid: u32, name: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap().trim().to_owned()
}

#[track_caller]
pub fn await_that(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(30), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The functions that a diagnosis's findings name.
pub fn functions(diagnosis: &Value) -> Vec<&str> {
    let findings = diagnosis["findings"].as_array().unwrap();
    findings.iter().filter_map(|finding| finding["location"]["function"].as_str()).collect()
}

#[track_caller]
pub fn finding<'a>(diagnosis: &'a Value, cause: &str) -> &'a Value {
    let found = diagnosis["findings"].as_array().unwrap().iter().find(|finding| finding["cause"] == cause);
    found.unwrap_or_else(|| panic!("no {cause} in {diagnosis:#}"))
}
