//! Finds out what can be measured here, by trying each thing on work whose counts are known.

mod counters;
mod loops;
mod sampling;
mod skid;
mod system;

pub(crate) use skid::recall as recall_skid_check;
use stallscope_events::Event;
use stallscope_kernel::{Counter, Kernel, Request, Site};
use stallscope_machine::{Arch, Machine};
use stallscope_meter::Host;
use stallscope_tally::{Checkup, Reason};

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

fn event(host: &Host, name: &str) -> Result<Event, Reason> {
    host.event(name).ok_or_else(|| Reason::Rejected(format!("it has no event {name}")))
}

/// What the event counts at `site` during `work`, on its first PMU.
fn count_during(host: &Host, event: &Event, site: Site, work: impl FnOnce()) -> Result<u64, Reason> {
    host.obstacle(event, site).map_or(Ok(()), Err)?;
    let counted = event.encodings().first().map(|encoding| {
        let counter = host.kernel.open(&Request::new(encoding, event.modifiers), site, None)?;
        counter.set_enabled(true)?;
        work();
        counter.read()
    });
    let reading = counted.transpose().map_err(|error| Reason::Rejected(error.to_string()))?.flatten();
    let reading = reading.filter(|reading| reading.running_ns > 0).ok_or(Reason::NeverScheduled)?;
    Ok((reading.count as f64 * reading.enabled_ns as f64 / reading.running_ns as f64) as u64)
}
