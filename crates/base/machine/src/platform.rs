//! What the kernel runs on, and what it lets this process do.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use crate::read_trimmed;

#[derive(Clone, Debug, PartialEq)]
pub struct Platform {
    pub is_virtual: bool,
    /// How a guest of this hypervisor or cloud gets a PMU.
    pub pmu_recipe: &'static str,
    /// None if the kernel has no perf events.
    pub paranoid: Option<i32>,
    pub has_seccomp_filter: bool,
    pub has_nmi_watchdog: bool,
}

/// By a word of the DMI vendor and product, or of the kernel's release.
const PMU_RECIPES: &[(&str, &str)] = &[
    ("WSL2", "set hardwarePerformanceCounters=true under [wsl2] in .wslconfig, then run `wsl --shutdown`"),
    ("Amazon EC2", "choose a .metal instance, or a size that has a whole socket"),
    ("Google", "create the instance with `gcloud compute instances create --performance-monitoring-unit=standard`"),
    ("Virtual Machine", "on the Hyper-V host, run `Set-VMProcessor NAME -Perfmon pmu`"),
    ("VMware", "set vpmc.enable = \"TRUE\" in the VM's .vmx file"),
    ("QEMU", "start the VM with `-cpu host,pmu=on`"),
    ("KVM", "start the VM with `-cpu host,pmu=on`"),
];
const ANY_HYPERVISOR: &str = "ask the host to pass its PMU through (for QEMU, `-cpu host,pmu=on`), or use bare metal";

pub fn kernel_setting(root: &Path, name: &str) -> Option<i64> {
    read_trimmed(&root.join("proc/sys/kernel").join(name))?.parse().ok()
}

impl Platform {
    pub fn read(root: &Path) -> Self {
        let sources = ["sys/class/dmi/id/sys_vendor", "sys/class/dmi/id/product_name", "proc/sys/kernel/osrelease"];
        let names = sources.map(|file| read_trimmed(&root.join(file)).unwrap_or_default()).join(" ");
        let recipe = PMU_RECIPES.iter().find(|(word, _)| names.contains(word)).map(|(_, recipe)| *recipe);
        // Arm has no flag for it.
        let flags = cpuinfo_fields(root).remove("flags");
        let is_virtual =
            flags.map_or(recipe.is_some() && !names.contains(".metal"), |flags| flags.contains(" hypervisor"));
        Self {
            is_virtual,
            pmu_recipe: recipe.unwrap_or(ANY_HYPERVISOR),
            paranoid: kernel_setting(root, "perf_event_paranoid").map(|level| level as i32),
            has_seccomp_filter: first_fields(&root.join("proc/self/status"))
                .get("Seccomp")
                .is_some_and(|mode| mode == "2"),
            has_nmi_watchdog: kernel_setting(root, "nmi_watchdog") == Some(1),
        }
    }
}

/// The first CPU's alone, since a whole cpuinfo takes milliseconds on a large machine.
pub fn cpuinfo_fields(root: &Path) -> BTreeMap<String, String> {
    first_fields(&root.join("proc/cpuinfo"))
}

fn first_fields(path: &Path) -> BTreeMap<String, String> {
    let lines = File::open(path).into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let field = |line: String| line.split_once(':').map(|(name, value)| (name.trim().into(), value.trim().into()));
    lines.take_while(|line| !line.is_empty()).filter_map(field).collect()
}
