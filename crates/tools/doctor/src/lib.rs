//! Internal to stallscope: finds out what can be measured here, by trying each thing on work whose counts are known.
#![allow(unsafe_code)]

mod counters;
mod known_work;
mod loops;
mod report;
mod sampling;
mod skid;
mod system;
mod trial;

pub use report::report;
use stallscope_machine::{Arch, Machine};
use stallscope_pmu::Host;
use stallscope_readings::Checkup;

pub fn check_up() -> Checkup {
    let (host, machine) = (Host::live(), Machine::read("/".as_ref(), Arch::HOST));
    let mut checks = vec![system::perf_events(&host), system::kernel(&host), system::whole_cpus(&host)];
    checks.extend([counters::hardware(&host), sampling::precise(&host), sampling::branches(&host)]);
    checks.extend([counters::uncore(&host, &machine.cpu), counters::energy(&host, &machine.cpu)]);
    checks.extend([system::tracepoints(&host), system::bpf(&host)]);
    // These come last, since watching takes over our signals.
    checks.extend([system::ptrace(&host), skid::check(&machine.cpu)]);
    Checkup { cpu: machine.cpu.name, kernel: machine.kernel, is_virtual: host.platform().is_virtual, checks }
}
