//! Fits the object to this kernel, attaches it, and explains a refusal.

use std::error::Error;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use aya::EbpfLoader;
use aya::programs::RawTracePoint;
use procfs::process::Process;
use stallscope_evidence::Obstacle;

use crate::{Settings, Tracer};

/// Each end is attached before its beginning, so that no beginning goes unanswered.
const TRACEPOINTS: [&str; 10] = [
    "hrtimer_expire_exit",
    "hrtimer_expire_entry",
    "irq_handler_exit",
    "irq_handler_entry",
    "softirq_exit",
    "softirq_entry",
    "sched_process_exit",
    "sched_process_fork",
    "sched_waking",
    "sched_switch",
];
/// In `pt_regs`, in words. x86-64 has no link register.
const REGISTER_PLACES: [u32; 4] = if cfg!(target_arch = "aarch64") { [32, 31, 29, 30] } else { [16, 19, 4, 0] };
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;
const FIRST_USER_NAMESPACE: u64 = 0xefff_fffd;

impl Tracer {
    pub fn start(settings: Settings) -> Result<Self, Obstacle> {
        if !is_privileged() {
            return Err(Obstacle::BpfNeedsPrivilege);
        } else if !Path::new("/sys/kernel/btf/vmlinux").exists() {
            return Err(Obstacle::BpfNeedsBtf);
        }
        load(settings).map_err(|error| {
            let causes = std::iter::successors(Some(&*error), |&error| error.source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            Obstacle::BpfRefused { error: cause.lines().next().unwrap_or("").into() }
        })
    }
}

fn namespace(kind: &str) -> Option<u64> {
    std::fs::metadata(format!("/proc/self/ns/{kind}")).ok().map(|file| file.ino())
}

/// Asked first, since reading the kernel's types takes far longer.
fn is_privileged() -> bool {
    const SYS_ADMIN: u64 = 1 << 21;
    const PERFMON_AND_BPF: u64 = 3 << 38;
    let held = Process::myself().and_then(|me| me.status()).map_or(0, |status| status.capeff);
    (held & SYS_ADMIN != 0 || held & PERFMON_AND_BPF == PERFMON_AND_BPF)
        && namespace("user").is_none_or(|own| own == FIRST_USER_NAMESPACE)
}

fn load(Settings { watches_all, watches_children, period_bits }: Settings) -> Result<Tracer, Box<dyn Error>> {
    let globals = [
        ("pid_namespace", namespace("pid").filter(|&own| own != FIRST_PID_NAMESPACE).unwrap_or(0) as u32),
        ("own_pid", std::process::id()),
        ("watches_all", watches_all.into()),
        ("watches_children", watches_children.into()),
        ("period_bits", period_bits),
    ];
    let mut loader = EbpfLoader::new();
    loader.override_global("register_places", &REGISTER_PLACES, true);
    for (name, value) in &globals {
        loader.override_global(name, value, true);
    }
    let mut program = loader.load(aya::include_bytes_aligned!("../program/waits.o"))?;
    for name in TRACEPOINTS {
        let handler: &mut RawTracePoint = program.program_mut(name).ok_or(name)?.try_into()?;
        handler.load()?;
        handler.attach(name)?;
    }
    let mut map = |name: &'static str| program.take_map(name).ok_or(name);
    Ok(Tracer {
        threads: map("threads")?.try_into()?,
        sums: map("sums")?.try_into()?,
        known_stacks: map("known_stacks")?.try_into()?,
        cpus: map("cpus")?.try_into()?,
        stacks: map("stacks")?.try_into()?,
        program: Some(program),
        period_bits,
        harvested_period: 0,
    })
}
