//! Keeps what `doctor` found about the skid of this model of CPU.

use std::fs;

use stallscope_machine::Cpu;
use xdg::BaseDirectories;

const PASSED: &str = "passed\n";

const FAILED: &str = "failed\n";

pub fn keep(cpu: &Cpu, passes: bool) -> std::io::Result<()> {
    fs::write(cache().place_cache_file(file_name(cpu))?, if passes { PASSED } else { FAILED })
}

pub(crate) fn recall(cpu: &Cpu) -> Option<bool> {
    let kept = fs::read_to_string(cache().get_cache_file(file_name(cpu))?).ok()?;
    [PASSED, FAILED].contains(&kept.as_str()).then(|| kept == PASSED)
}

fn cache() -> BaseDirectories {
    BaseDirectories::with_prefix("stallscope")
}

/// Machines of several kinds may share one home.
fn file_name(cpu: &Cpu) -> String {
    let vendor = cpu.vendor.replace(|character: char| !character.is_ascii_alphanumeric(), "");
    format!("skid-{vendor}-{:x}-{:x}", cpu.family.unwrap_or(0), cpu.model.unwrap_or(0))
}
