//! Finds the folder that numbers the kernel's tracepoints.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::{fs, io, ptr};

use stallscope_event_syntax::TracefsGap;

const PLACES: [&str; 2] = ["/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"];

pub fn find_tracefs() -> Result<PathBuf, TracefsGap> {
    static PRIVATE: OnceLock<Option<PathBuf>> = OnceLock::new();
    let is_readable = |place: &&str| fs::read_dir(place).is_ok();
    let found = PLACES.into_iter().find(is_readable).map(PathBuf::from);
    found.or_else(|| PRIVATE.get_or_init(mount_privately).clone()).ok_or_else(|| match fs::read_dir(PLACES[0]) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => TracefsGap::Unreadable,
        _ => TracefsGap::Unmounted,
    })
}

/// For root, from Linux 5.2. The mount is attached nowhere, and ends with this process.
fn mount_privately() -> Option<PathBuf> {
    const CLOSE_ON_EXEC: u32 = 1;
    const CREATE: u32 = 6;
    // SAFETY: the only pointers are a C string and nulls, and `context` is ours to close.
    let mount = unsafe {
        let context = libc::syscall(libc::SYS_fsopen, c"tracefs".as_ptr(), CLOSE_ON_EXEC);
        if context < 0 {
            return None;
        }
        libc::syscall(libc::SYS_fsconfig, context, CREATE, ptr::null::<u8>(), ptr::null::<u8>(), 0);
        let mount = libc::syscall(libc::SYS_fsmount, context, CLOSE_ON_EXEC, 0);
        libc::close(context as i32);
        mount
    };
    (mount >= 0).then(|| format!("/proc/self/fd/{mount}/events").into())
}
