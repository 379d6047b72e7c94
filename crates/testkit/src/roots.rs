//! The /proc and /sys of machines that we do not have.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

const INTEL_CORE: &str = "format/event=config:0-7 format/umask=config:8-15 format/edge=config:18 format/inv=config:23 \
    format/cmask=config:24-31 format/offcore_rsp=config1:0-63 format/ldlat=config1:0-15 format/frontend=config1:0-23 format/any=config:21 \
    events/instructions=event=0xc0 events/mem-loads=event=0xcd,umask=0x1,ldlat=3";

pub struct FakeRoot(TempDir);

impl FakeRoot {
    /// A VM without a PMU.
    pub fn guest() -> Self {
        Self::bare().file("proc/cpuinfo", "flags : fpu hypervisor")
    }

    /// Two sockets of two CPUs, each with two memory controllers.
    pub fn intel_server() -> Self {
        let reads = "cpumask=0,2 format/event=config:0-7 format/umask=config:8-15 \
            events/cas_count_read=event=0x04,umask=0x03 events/cas_count_read.scale=6.103515625e-5 \
            events/cas_count_read.unit=MiB";
        let root = Self::bare().pmu("cpu", 4, INTEL_CORE).pmu("uncore_imc_0", 20, reads).pmu("uncore_imc_1", 21, reads);
        (0..4).fold(root, |root, cpu| {
            let topology = format!("sys/devices/system/cpu/cpu{cpu}/topology");
            root.file(&format!("{topology}/physical_package_id"), &(cpu / 2).to_string())
        })
    }

    /// CPUs 0 and 1 are big, 2 and 3 small.
    pub fn hybrid() -> Self {
        let root = Self::bare().pmu("cpu_core", 4, &format!("cpus=0-1 {INTEL_CORE}"));
        root.pmu("cpu_atom", 10, &format!("cpus=2-3 {INTEL_CORE}"))
    }

    /// With the slots counter and its shares on `pmu`, as from Golden Cove on.
    pub fn with_slots(self, pmu: &str) -> Self {
        let shares =
            ["retiring", "bad-spec", "fe-bound", "be-bound", "heavy-ops", "br-mispredict", "fetch-lat", "mem-bound"];
        let shares = (0x80..).zip(shares).map(|(umask, name)| (umask, format!("topdown-{name}")));
        shares.chain([(4, "slots".into())]).fold(self, |root, (umask, name)| {
            root.file(
                &format!("sys/bus/event_source/devices/{pmu}/events/{name}"),
                &format!("event=0x00,umask={umask:#x}"),
            )
        })
    }

    pub fn with_cpu(self, vendor: &str, family: u32, model: u32) -> Self {
        self.file("proc/cpuinfo", &format!("vendor_id : {vendor}\ncpu family : {family}\nmodel : {model}\nflags : fpu"))
    }

    pub fn amd() -> Self {
        Self::bare().pmu("cpu", 4, "format/event=config:0-7,32-35 format/umask=config:8-15 format/cmask=config:24-31")
    }

    /// A Cortex-A55 and a Cortex-A76 side by side, as in an RK3588.
    pub fn big_little() -> Self {
        let events = "format/event=config:0-15 events/cpu_cycles=event=0x0011 events/inst_retired=event=0x0008";
        let root = Self::bare().file("proc/cpuinfo", "CPU implementer : 0x41\nCPU part : 0xd05");
        root.pmu("armv8_cortex_a55", 8, &format!("cpus=0-1 {events}")).pmu(
            "armv8_cortex_a76",
            9,
            &format!("cpus=2-3 {events}"),
        )
    }

    pub fn empty() -> Self {
        Self(tempfile::tempdir().expect("a scratch folder"))
    }

    fn bare() -> Self {
        let root = Self::empty().pmu("software", 1, "");
        root.file("proc/cpuinfo", "flags : fpu").file("proc/sys/kernel/perf_event_paranoid", "2")
    }

    /// `files` has words of the form `path=content`.
    pub fn pmu(self, name: &str, number: u32, files: &str) -> Self {
        let files = format!("type={number} {files}");
        let files = files.split_whitespace().filter_map(|word| word.split_once('='));
        files.fold(self, |root, (path, text)| root.file(&format!("sys/bus/event_source/devices/{name}/{path}"), text))
    }

    pub fn file(self, path: &str, content: &str) -> Self {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().expect("a folder")).expect("a writable folder");
        fs::write(path, format!("{content}\n")).map(|()| self).expect("a writable file")
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

/// A path among other people's recordings of real machines. Says so without them, since the caller then skips.
#[track_caller]
pub fn in_corpus(path: &str) -> Option<PathBuf> {
    let corpus = std::env::var_os("STALLSCOPE_CORPUS");
    if corpus.is_none() {
        crate::needs::say_skipped("STALLSCOPE_CORPUS is not set");
    }
    corpus.map(|corpus| Path::new(&corpus).join(path))
}
