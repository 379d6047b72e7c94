//! Counting on the real kernel.

use std::io;

use nix::errno::Errno;
use perf_event_open_sys::bindings::{self, perf_event_attr};
use stallscope_event_syntax::Pool;

use crate::{Counter, Event, Kernel, Layout, Reading, Request, Sampling, Site, exercise};

pub struct Linux;

impl Kernel for Linux {
    type Counter = Event;

    fn open(&self, request: &Request, site: Site, leader: Option<&Event>) -> io::Result<Event> {
        let skips_guests = request.encoding.pool == Pool::Core && !request.modifiers.guest && !request.modifiers.host;
        Event::open_like_perf(attributes(request, leader.is_none()), skips_guests, site, leader)
    }

    fn exercise(&self, cpus: Option<&[u32]>) -> bool {
        exercise::on_one_of(cpus, exercise::varied_work).is_some()
    }
}

impl Counter for Event {
    fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        Event::set_enabled(self, enabled)
    }

    #[inline]
    fn read(&self) -> io::Result<Option<Reading>> {
        let mut words = [[0; 8]; 3];
        let length = nix::unistd::read(self, words.as_flattened_mut())?;
        let [count, enabled_ns, running_ns] = words.map(u64::from_ne_bytes);
        Ok((length > 0).then_some(Reading { count, enabled_ns, running_ns }))
    }
}

impl Event {
    /// Guests are left out only where the PMU can tell.
    pub(crate) fn open_like_perf(
        mut attr: perf_event_attr,
        skips_guests: bool,
        site: Site,
        leader: Option<&Self>,
    ) -> io::Result<Self> {
        if skips_guests {
            attr.set_exclude_guest(1);
            match Self::open_raw(&mut attr, site, leader) {
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => attr.set_exclude_guest(0),
                outcome => return outcome,
            }
        }
        Self::open_raw(&mut attr, site, leader)
    }

    /// For a leader with `reads_group`: the running time, and the count of each of its `members`.
    pub fn read_group(&self, members: usize) -> io::Result<(u64, Vec<u64>)> {
        let mut words = self.read_words(3 + members)?;
        words.resize(3 + members, 0);
        Ok((words[2], words.split_off(3)))
    }

    /// In the order of its `read_format`. There are none if it is pinned and found no counter.
    pub fn read_words(&self, most: usize) -> io::Result<Vec<u64>> {
        const TRIES: usize = 100;
        let mut words = vec![[0; 8]; most];
        // While a thread exits, its copy of the group is incomplete.
        let mut outcomes = (0..TRIES).map(|_| nix::unistd::read(self, words.as_flattened_mut()));
        let length = outcomes.find(|outcome| *outcome != Err(Errno::ECHILD)).unwrap_or(Err(Errno::ECHILD))?;
        Ok(words.into_iter().take(length / 8).map(u64::from_ne_bytes).collect())
    }
}

pub(crate) fn attributes(request: &Request, leads: bool) -> perf_event_attr {
    let Request { encoding, modifiers, .. } = request;
    // An older kernel takes a longer struct as long as the rest is zero.
    let mut attr = perf_event_attr { size: size_of::<perf_event_attr>() as u32, ..Default::default() };
    attr.type_ = encoding.kind;
    [attr.config, attr.__bindgen_anon_3.config1, attr.__bindgen_anon_4.config2, attr.config3] = encoding.config;
    attr.bp_type = encoding.breakpoint_access;
    attr.read_format = (bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING).into();
    attr.set_inherit(request.inherit.into());
    attr.set_disabled(leads.into());
    attr.set_enable_on_exec((leads && request.starts_at_exec).into());
    attr.set_pinned((leads && modifiers.pinned).into());
    attr.set_exclusive((leads && modifiers.exclusive).into());
    attr.set_exclude_idle(modifiers.skips_idle.into());
    attr.set_exclude_host((modifiers.guest && !modifiers.host).into());
    attr.set_exclude_guest((modifiers.host && !modifiers.guest).into());
    if let Some(levels) = modifiers.levels {
        attr.set_exclude_user((!levels.user).into());
        attr.set_exclude_kernel((!levels.kernel).into());
        attr.set_exclude_hv((!levels.hypervisor).into());
    }
    if let Some(sampling) = request.sampling {
        add_sampling(&mut attr, sampling);
    }
    if let Some(layout) = request.layout {
        add_layout(&mut attr, layout);
    }
    attr
}

impl Request<'_> {
    /// Its `perf_event_attr` for a file, cut to the size that perf has known since 4.1.
    pub fn described(&self, leads: bool) -> Vec<u8> {
        let attr = perf_event_attr { size: bindings::PERF_ATTR_SIZE_VER5, ..attributes(self, leads) };
        // SAFETY: the struct is longer than this size, has no padding, and starts out as zeros.
        unsafe { std::slice::from_raw_parts((&raw const attr).cast(), attr.size as usize) }.to_vec()
    }
}

fn add_layout(attr: &mut perf_event_attr, layout: Layout) {
    attr.__bindgen_anon_1.sample_period = layout.period;
    attr.set_freq(layout.is_frequency.into());
    attr.set_precise_ip(layout.precision.into());
    (attr.sample_type, attr.read_format) = (layout.sample_type, layout.read_format);
    attr.branch_sample_type = layout.branch_filter;
    (attr.sample_regs_user, attr.sample_stack_user) = (layout.user_registers, layout.stack_bytes);
    attr.set_exclude_callchain_user(layout.skips_user_chain.into());
    // Recent kernels ask for the privilege to sample the kernel unless its chain is declined too.
    attr.set_exclude_callchain_kernel(attr.exclude_kernel());
    attr.set_sample_id_all(1);
    let setters = [perf_event_attr::set_mmap, perf_event_attr::set_mmap2, perf_event_attr::set_task];
    for set in setters.into_iter().chain([perf_event_attr::set_comm, perf_event_attr::set_comm_exec]) {
        set(attr, layout.tracks.into());
    }
    attr.set_mmap_data((layout.tracks && layout.tracks_data).into());
    attr.set_build_id((layout.tracks && layout.build_ids).into());
    attr.set_context_switch(layout.switches.into());
    if layout.is_monotonic {
        attr.clockid = libc::CLOCK_MONOTONIC;
        attr.set_use_clockid(1);
    }
}

fn add_sampling(attr: &mut perf_event_attr, sampling: Sampling) {
    use bindings::*;
    attr.__bindgen_anon_1.sample_period = sampling.period;
    attr.sample_type = u64::from(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_STREAM_ID);
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr.set_use_clockid(1);
    attr.set_sample_id_all(1);
    if sampling.reads_group {
        attr.sample_type |= u64::from(PERF_SAMPLE_READ);
        attr.read_format |= u64::from(PERF_FORMAT_GROUP);
    }
    attr.set_task(sampling.threads.into());
    attr.set_comm(sampling.threads.into());
    if sampling.wakes {
        attr.set_watermark(1);
        attr.__bindgen_anon_2.wakeup_watermark = 1;
    }
}
