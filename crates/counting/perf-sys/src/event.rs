//! Opens and switches perf events.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::{bindings, ioctls, perf_event_open};

use crate::Site;

/// A clock that samples a thread, and every thread and process it starts, while they run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timer {
    /// With 0 it takes no samples, and only reports what else is asked for.
    pub period_ns: u64,
    /// `PERF_SAMPLE_*` bits.
    pub sample_type: u64,
    pub user_registers: u64,
    pub stack_bytes: u32,
    /// Also sample in the kernel, which needs `perf_event_paranoid` below 2.
    pub kernel: bool,
    /// Also report executable mappings, execs, forks and exits.
    pub processes: bool,
    /// Also report context switches, which needs Linux 4.3.
    pub switches: bool,
    pub start_at_exec: bool,
    /// Wake the reader of its ring at every sample.
    pub wakes: bool,
    /// Leave a process when it runs another program, which needs Linux 5.13.
    pub end_at_exec: bool,
}

#[derive(Debug)]
pub struct Event(OwnedFd);

impl Event {
    /// An inherited event cannot be mapped unless it is bound to one CPU, hence `cpu`.
    pub fn open(timer: &Timer, tid: u32, cpu: usize) -> io::Result<Self> {
        let mut attr = bindings::perf_event_attr { size: bindings::PERF_ATTR_SIZE_VER3, ..Default::default() };
        attr.type_ = bindings::PERF_TYPE_SOFTWARE;
        let clock =
            if timer.period_ns == 0 { bindings::PERF_COUNT_SW_DUMMY } else { bindings::PERF_COUNT_SW_CPU_CLOCK };
        attr.config = clock.into();
        attr.__bindgen_anon_1.sample_period = timer.period_ns;
        attr.sample_type = timer.sample_type;
        attr.sample_regs_user = timer.user_registers;
        attr.sample_stack_user = timer.stack_bytes;
        attr.clockid = libc::CLOCK_MONOTONIC;
        attr.set_use_clockid(1);
        attr.set_sample_id_all(1);
        attr.set_inherit(1);
        attr.set_exclude_hv(1);
        attr.set_exclude_kernel((!timer.kernel).into());
        attr.set_disabled(timer.start_at_exec.into());
        attr.set_enable_on_exec(timer.start_at_exec.into());
        attr.set_mmap(timer.processes.into());
        attr.set_mmap2(timer.processes.into());
        attr.set_comm(timer.processes.into());
        attr.set_comm_exec(timer.processes.into());
        attr.set_task(timer.processes.into());
        attr.set_context_switch(timer.switches.into());
        attr.set_remove_on_exec(timer.end_at_exec.into());
        attr.__bindgen_anon_2.wakeup_events = timer.wakes.into();
        Self::open_raw(&mut attr, Site::ThreadOnCpu(tid, cpu as u32), None)
    }

    /// Counts the page faults in the user code of `pid` and of all that it starts, from its next exec.
    pub fn count_faults_from_exec(pid: u32) -> io::Result<Self> {
        let mut attr = bindings::perf_event_attr { size: bindings::PERF_ATTR_SIZE_VER3, ..Default::default() };
        (attr.type_, attr.config) = (bindings::PERF_TYPE_SOFTWARE, bindings::PERF_COUNT_SW_PAGE_FAULTS.into());
        attr.read_format = (bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING).into();
        attr.set_inherit(1);
        attr.set_exclude_hv(1);
        attr.set_exclude_kernel(1);
        attr.set_disabled(1);
        attr.set_enable_on_exec(1);
        Self::open_raw(&mut attr, Site::Thread(pid), None)
    }

    pub(crate) fn open_raw(
        attr: &mut bindings::perf_event_attr,
        site: Site,
        leader: Option<&Self>,
    ) -> io::Result<Self> {
        let (target, cpu, flags) = match site {
            Site::Thread(tid) => (tid as i32, -1, 0),
            Site::ThreadOnCpu(tid, cpu) => (tid as i32, cpu as i32, 0),
            Site::Cpu(cpu) => (-1, cpu as i32, 0),
            Site::CgroupOnCpu(folder, cpu) => (folder.as_raw_fd(), cpu as i32, bindings::PERF_FLAG_PID_CGROUP),
        };
        let (leader, flags) = (leader.map_or(-1, Self::raw_fd), flags | bindings::PERF_FLAG_FD_CLOEXEC);
        // SAFETY: `attr` is initialized and at least as long as its `size` says.
        let fd = checked(unsafe { perf_event_open(attr, target, cpu, leader, flags.into()) })?;
        // SAFETY: the kernel just returned this descriptor, and nothing else holds it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// Reaches the copies that threads inherited, which a change of period does not.
    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        let request = if enabled { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: the descriptor is an open perf event, and these requests take no pointer.
        checked(unsafe { request(self.0.as_raw_fd(), 0) }).map(drop)
    }

    /// What its records, and those of its inherited copies, are marked with.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the descriptor is an open perf event, and the request writes one word to `id`.
        checked(unsafe { ioctls::ID(self.0.as_raw_fd(), &mut id) }).map(|_| id)
    }

    /// Sends this event's records to the ring of `owner`, which is on the same CPU.
    pub fn write_to(&self, owner: &Self) -> io::Result<()> {
        // SAFETY: both descriptors are open perf events, and the request takes no pointer.
        checked(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), owner.0.as_raw_fd()) }).map(drop)
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    pub(crate) fn raw_fd(&self) -> i32 {
        self.0.as_raw_fd()
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
