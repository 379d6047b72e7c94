//! The rules of the kernel's PMU drivers, for the stand-in. Each names the function of Linux 6.12 that has it.
//!
//! `reports.rs` holds them to what real drivers answered. AMD's rules, SPE's and Golden Cove's come from the source alone.

use std::ops::RangeInclusive;

use libc::{EACCES, EINVAL, ENODATA, ENOENT, ENOMEM, EOPNOTSUPP};
use stallscope_event_syntax::Pool;
use stallscope_perf_abi::sample_bit;
use stallscope_perf_sys::{Layout, Request, Site};

/// An event that a driver has accepted.
#[derive(Clone, Debug)]
pub struct Admitted {
    /// None for an event that needs no counter.
    pub pmu: Option<String>,
    /// Those that it can use, as bits. Fixed ones are in the upper half.
    pub counters: u64,
    pub code: u64,
    pub samples: bool,
}

#[derive(Clone, Copy)]
pub enum Driver {
    Intel(Intel),
    Amd(Amd),
    Arm(Arm),
}

/// Codes of events, a unit mask if it matters, and their counters.
type Constraints = &'static [(RangeInclusive<u8>, Option<u8>, u64)];

#[derive(Clone, Copy)]
pub struct Intel {
    pub general: u32,
    pub constraints: Constraints,
    /// Whether the model has the slots counter, and whether this machine shows it.
    pub knows_slots: bool,
    pub has_slots: bool,
    pub slot_shares: u64,
    /// The counters that can sample with the highest precision.
    pub most_precise: u64,
    pub loads_need_helper: bool,
    /// A type of core that is listed, and has no CPU.
    pub empty_pmu: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub struct Amd {
    pub is_root: bool,
    /// Linux 6.2 and 6.14 added these to IBS.
    pub follows_threads: bool,
    pub filters_in_software: bool,
    pub branches: Branches,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Branches {
    /// Zen 3's.
    Sampled,
    /// From Zen 4 on.
    Recorded,
}

#[derive(Clone, Copy)]
pub struct Arm {
    /// Linux 6.6 added it.
    pub takes_pmu_in_config: bool,
}

// These are `intel_*_event_constraints` and `intel_*_pebs_event_constraints`.
pub const IVY_BRIDGE: Intel = Intel {
    general: 4,
    constraints: &[
        (0x48..=0x48, Some(1), 0x4),
        (0xa3..=0xa3, Some(8), 0x4),
        (0xa3..=0xa3, Some(12), 0x4),
        (0xcd..=0xcd, None, 0x8),
    ],
    knows_slots: false,
    has_slots: false,
    slot_shares: 0,
    most_precise: 0x2,
    loads_need_helper: false,
    empty_pmu: None,
};
pub const SKYLAKE: Intel = Intel { constraints: &[(0xcd..=0xd2, None, 0xf)], ..IVY_BRIDGE };
pub const ICE_LAKE: Intel = Intel {
    general: 8,
    constraints: &[
        (0xa3..=0xa3, Some(0x04), 0xff),
        (0xa3..=0xa3, Some(0x14), 0xff),
        (0xa3..=0xa3, None, 0xf),
        (0x03..=0x0a, None, 0xf),
        (0x1f..=0x28, None, 0xf),
        (0x48..=0x8b, None, 0xf),
        (0xa8..=0xbd, None, 0xf),
        (0xd0..=0xf4, None, 0xf),
    ],
    knows_slots: true,
    has_slots: true,
    slot_shares: 4,
    most_precise: u64::MAX,
    ..IVY_BRIDGE
};
pub const GOLDEN_COVE: Intel = Intel {
    constraints: &[
        (0x2e..=0x2e, None, 0xff),
        (0x3c..=0x3c, None, 0xff),
        (0x01..=0x8f, None, 0xf),
        (0xa3..=0xa3, Some(8), 0xf),
        (0xa4..=0xa4, Some(4), 0x1),
        (0xa4..=0xa4, Some(8), 0x1),
        (0xcd..=0xcd, Some(1), 0xfe),
        (0xcd..=0xcd, Some(2), 0x1),
        (0xd0..=0xdf, None, 0xf),
    ],
    slot_shares: 8,
    most_precise: 0x1,
    loads_need_helper: true,
    ..ICE_LAKE
};
pub const ZEN_4: Amd =
    Amd { is_root: true, follows_threads: true, filters_in_software: false, branches: Branches::Recorded };

const GENERIC: [u32; 2] = [0, 3];
const SLOTS: u64 = 0x400;

fn refuse_if(is_wrong: bool, errno: i32) -> Result<(), i32> {
    if is_wrong { Err(errno) } else { Ok(()) }
}

impl Driver {
    /// `group` has the events that it would join, the leader first.
    pub fn admit(self, request: &Request, site: Site, group: &[Admitted]) -> Result<Admitted, i32> {
        let layout = request.layout.unwrap_or_default();
        let admitted = match self {
            Self::Amd(amd) if request.encoding.pmu == "ibs_op" => amd.admit_ibs(request, layout, site)?,
            // `arm_spe_pmu_event_init`
            Self::Arm(_) if request.encoding.pmu.starts_with("arm_spe") => {
                refuse_if(layout.is_frequency, EINVAL).map(|()| Admitted::on(&request.encoding.pmu, 1, 0, layout))?
            }
            _ if request.encoding.pool != Pool::Core => Admitted { pmu: None, counters: 0, code: 0, samples: false },
            Self::Intel(intel) => intel.admit(request, layout, group)?,
            Self::Amd(amd) => amd.admit(request, layout, site)?,
            Self::Arm(arm) => arm.admit(request, layout)?,
        };
        // `perf_event_open`: a group cannot span two PMUs.
        let is_foreign = |other: &Admitted| other.pmu.is_some() && admitted.pmu.is_some() && other.pmu != admitted.pmu;
        refuse_if(group.iter().any(is_foreign), EINVAL).map(|()| admitted)
    }
}

impl Admitted {
    fn on(pmu: &str, counters: u64, code: u64, layout: Layout) -> Self {
        Self { pmu: Some(pmu.into()), counters, code, samples: layout.period > 0 }
    }
}

impl Intel {
    fn admit(self, Request { encoding, .. }: &Request, layout: Layout, group: &[Admitted]) -> Result<Admitted, i32> {
        // `allocate_fake_cpuc` finds no CPU to copy.
        refuse_if(self.empty_pmu == Some(&*encoding.pmu), ENOMEM)?;
        // `x86_pmu_hw_config`
        refuse_if(layout.precision > 0 && layout.period == 0, EINVAL)?;
        let code = match (GENERIC.contains(&encoding.kind), encoding.config[0] as u32) {
            (false, raw) => u64::from(raw as u16),
            (true, generic) => {
                [(0, 0x3c), (1, 0xc0), (9, 0x300)].iter().find(|it| it.0 == generic).map_or(0xc4, |it| it.1)
            }
        };
        let (is_small, event, umask) = (encoding.pmu == "cpu_atom", code as u8, (code >> 8) as u8);
        let share = (code & !0x700 == 0x8000 && !is_small).then_some(code >> 8 & 7);
        // `intel_pmu_hw_config`
        if share.is_some_and(|share| share < self.slot_shares) {
            let leader = group.first().filter(|leader| leader.code == SLOTS && !leader.samples);
            refuse_if(leader.is_none() || layout.period > 0, EINVAL)?;
        }
        let lacks_helper = self.loads_need_helper && group.iter().all(|other| other.code != 0x8203);
        refuse_if(code == 0x1cd && layout.sample_type & sample_bit::DATA_SRC != 0 && lacks_helper, ENODATA)?;
        let limit = self
            .constraints
            .iter()
            .find(|(events, own, _)| events.contains(&event) && own.is_none_or(|it| it == umask));
        let general = if is_small { 0x3f } else { ((1 << self.general) - 1) & limit.map_or(u64::MAX, |it| it.2) };
        let counters = match (code, share) {
            // `intel_pmu_check_event_constraints` leaves these no counter where CPUID hides the slots.
            (SLOTS, _) | (_, Some(0..4)) if self.knows_slots && !self.has_slots => 0,
            (SLOTS, _) if self.has_slots => 1 << 35,
            (_, Some(share)) if self.has_slots && share < self.slot_shares.max(4) => 1 << (48 + share),
            (0x300, _) => 1 << 34,
            // `glc_get_event_constraints`, and `intel_pebs_aliases_precdist` before it.
            (0x3c | 0x1cd | 0x2cd, _) if layout.precision == 3 && (code == 0x3c || self.loads_need_helper) => {
                general & self.most_precise
            }
            (0xc0, _) if layout.precision == 0 => general | 1 << 32,
            (0x3c, _) if layout.precision == 0 => general | 1 << 33,
            _ => general,
        };
        Ok(Admitted::on(&encoding.pmu, counters, code, layout))
    }
}

impl Amd {
    fn admit(self, request: &Request, layout: Layout, site: Site) -> Result<Admitted, i32> {
        let (is_generic, code) = (GENERIC.contains(&request.encoding.kind), request.encoding.config[0]);
        // `forward_event_to_ibs`
        if layout.precision > 0 {
            refuse_if(layout.precision > 2, EOPNOTSUPP)?;
            refuse_if(code != if is_generic { 0 } else { 0x76 }, ENOENT)?;
            return self.admit_ibs(request, layout, site);
        }
        // `amd_brs_hw_config`
        let has_branches = layout.sample_type & sample_bit::BRANCH_STACK != 0;
        let suits_sampled = !is_generic && code == 0xc4 && layout.period > 16 && !layout.is_frequency;
        refuse_if(has_branches && self.branches == Branches::Sampled && !suits_sampled, EINVAL)?;
        Ok(Admitted::on("cpu", 0x3f, code, layout))
    }

    /// `perf_ibs_init`, and `perf_try_init_event` for a PMU that cannot exclude a mode.
    fn admit_ibs(self, request: &Request, layout: Layout, site: Site) -> Result<Admitted, i32> {
        let (levels, asks_to_filter) = (request.modifiers.levels, request.encoding.config[2] & 1 == 1);
        refuse_if(!self.is_root && (site.is_cpu_wide() || levels.is_none_or(|levels| levels.kernel)), EACCES)?;
        refuse_if(layout.sample_type & sample_bit::BRANCH_STACK != 0, EOPNOTSUPP)?;
        refuse_if(layout.period == 0 || !layout.is_frequency && !layout.period.is_multiple_of(16), EINVAL)?;
        refuse_if(levels.is_some() && !(self.filters_in_software && asks_to_filter), EINVAL)?;
        refuse_if(!self.follows_threads && !site.is_cpu_wide(), EINVAL)?;
        Ok(Admitted::on("ibs_op", 1, 0, layout))
    }
}

impl Arm {
    fn admit(self, Request { encoding, .. }: &Request, layout: Layout) -> Result<Admitted, i32> {
        let is_generic = GENERIC.contains(&encoding.kind);
        // `perf_init_event`, for a PMU without `PERF_PMU_CAP_EXTENDED_HW_TYPE`.
        refuse_if(is_generic && encoding.config[0] >> 32 != 0 && !self.takes_pmu_in_config, ENOENT)?;
        // `armpmu_event_init`
        refuse_if(layout.sample_type & sample_bit::BRANCH_STACK != 0, EOPNOTSUPP)?;
        // `armv8pmu_get_event_idx`
        let is_cycles = encoding.config[0] as u32 == if is_generic { 0 } else { 0x11 };
        Ok(Admitted::on(&encoding.pmu, 0x3f | u64::from(is_cycles) << 32, encoding.config[0], layout))
    }
}
