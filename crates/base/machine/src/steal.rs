//! The share of the machine's busy time that the hypervisor takes.

use procfs::{CurrentSI, KernelStats};

/// Fewer clock ticks than this give no usable share.
const FEWEST_BUSY_TICKS: u64 = 20;

#[derive(Clone, Copy)]
pub struct CpuTime {
    stolen: u64,
    busy: u64,
}

impl CpuTime {
    pub fn now() -> Option<Self> {
        let total = KernelStats::current().ok()?.total;
        let stolen = total.steal?;
        let own = total.user + total.nice + total.system + total.irq.unwrap_or(0) + total.softirq.unwrap_or(0);
        Some(Self { stolen, busy: stolen + own })
    }

    pub fn steal_since(self) -> Option<f64> {
        let now = Self::now()?;
        let (stolen, busy) = (now.stolen.saturating_sub(self.stolen), now.busy.saturating_sub(self.busy));
        (busy >= FEWEST_BUSY_TICKS).then(|| (stolen as f64 / busy as f64).min(1.0))
    }
}
