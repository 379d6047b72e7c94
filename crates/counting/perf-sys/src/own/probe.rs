//! All that a thread needs to open one counter, as numbers that can cross to another process.

use perf_event_open_sys::bindings::{self, perf_event_attr};
use stallscope_event_syntax::Pool;

use super::Figure;
use crate::linux::attributes;
use crate::{Event, Request, Site};

/// In `config1`, it asks Arm's driver to let user code read the register.
const ARM_USER_ACCESS: u64 = 1 << 1;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Probe {
    /// Whether it starts a new group.
    pub leads: bool,
    /// Whether its register may be read directly.
    pub may_map: bool,
    /// What serves if the event is refused.
    pub stand_in: Option<Figure>,
    has_event: bool,
    is_on_core: bool,
    kind: u32,
    breakpoint_access: u32,
    config: [u64; 4],
    /// The bit fields of `perf_event_attr`, as for a leader.
    flags: u64,
}

impl Probe {
    pub const WORDS: usize = 7;

    pub fn of(request: &Request) -> Self {
        Self {
            has_event: true,
            is_on_core: request.encoding.pool == Pool::Core,
            kind: request.encoding.kind,
            breakpoint_access: request.encoding.breakpoint_access,
            config: request.encoding.config,
            flags: attributes(request, true)._bitfield_1.get(0, 64),
            ..Self::default()
        }
    }

    pub fn of_usage(figure: Figure) -> Self {
        Self { leads: true, stand_in: Some(figure), ..Self::default() }
    }

    pub fn encode(&self) -> [u64; Self::WORDS] {
        let bits = [self.leads, self.may_map, self.has_event, self.is_on_core];
        let bits = bits.iter().rev().fold(0, |bits, &bit| bits << 1 | u64::from(bit));
        let [a, b, c, d] = self.config;
        let kinds = u64::from(self.kind) | u64::from(self.breakpoint_access) << 32;
        [bits | self.stand_in.map_or(0, |figure| figure as u64) << 32, kinds, a, b, c, d, self.flags]
    }

    pub fn decode([bits, kinds, a, b, c, d, flags]: [u64; Self::WORDS]) -> Self {
        let [leads, may_map, has_event, is_on_core] = [0, 1, 2, 3].map(|bit| bits >> bit & 1 == 1);
        let (kind, breakpoint_access) = (kinds as u32, (kinds >> 32) as u32);
        let stand_in = Figure::ALL.into_iter().find(|&figure| figure as u64 == bits >> 32);
        Self { leads, may_map, stand_in, has_event, is_on_core, kind, breakpoint_access, config: [a, b, c, d], flags }
    }

    pub(super) fn open(&self, leader: Option<&Event>) -> Option<Event> {
        self.has_event.then_some(())?;
        let mut attr = perf_event_attr { size: size_of::<perf_event_attr>() as u32, ..Default::default() };
        (attr.type_, attr.bp_type) = (self.kind, self.breakpoint_access);
        [attr.config, attr.__bindgen_anon_3.config1, attr.__bindgen_anon_4.config2, attr.config3] = self.config;
        attr.read_format = (bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING).into();
        attr._bitfield_1.set(0, 64, self.flags);
        if leader.is_some() {
            attr.set_disabled(0);
            attr.set_pinned(0);
            attr.set_exclusive(0);
        }
        let mut direct = attr;
        direct.__bindgen_anon_3.config1 = self.config[1] | ARM_USER_ACCESS;
        let forms = (cfg!(target_arch = "aarch64") && self.may_map).then_some(direct).into_iter().chain([attr]);
        let skips_guests = self.is_on_core && attr.exclude_host() == 0 && attr.exclude_guest() == 0;
        forms.into_iter().find_map(|form| Event::open_like_perf(form, skips_guests, Site::THIS_THREAD, leader).ok())
    }
}
