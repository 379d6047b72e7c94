//! Counters, with the checks that Rust's types would make.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char, c_int};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{panic, ptr};

use stallscope_counters::{Counters, Counts, Measurement, Value};

use crate::text;

thread_local! {
    static ERROR: RefCell<CString> = RefCell::default();
    /// Never used twice, unlike the system's names for threads. It is 0 until the thread opens counters.
    static THREAD: Cell<u64> = const { Cell::new(0) };
}
static THREADS: AtomicU64 = AtomicU64::new(1);

pub struct Handle {
    thread: u64,
    /// It borrows `counters`, so it is dropped first.
    running: Option<Measurement<'static>>,
    latest: Option<Counts>,
    counters: std::rc::Rc<Counters>,
}

/// 0, or -1 with the reason left for `stallscope_error`.
#[inline]
fn status(outcome: Result<(), impl AsRef<str>>) -> c_int {
    outcome.map_or_else(|reason| fail(reason.as_ref()) as c_int, |()| 0)
}

#[cold]
#[inline(never)]
fn fail(reason: &str) -> i64 {
    let _ = ERROR.try_with(|error| error.replace(CString::new(reason).unwrap_or_default()));
    -1
}

/// # Safety
/// `handle` is null or open.
#[inline]
unsafe fn own<'a>(handle: *mut Handle) -> Result<&'a mut Handle, &'static str> {
    if handle.is_null() {
        return Err("the counters are null; check what stallscope_open returned");
    }
    // SAFETY: the handle is open, and this field never changes.
    if unsafe { (*handle).thread } != THREAD.get() {
        return Err("these counters belong to another thread; open some on each");
    }
    // SAFETY: only its own thread gets this far.
    Ok(unsafe { &mut *handle })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn stallscope_open(names: *const c_char) -> *mut Handle {
    // SAFETY: the header asks for a text or null.
    let names = unsafe { text(names) }.unwrap_or_default();
    let opened = panic::catch_unwind(|| Counters::open(&names).map_err(|error| error.to_string()));
    match opened.unwrap_or_else(|_| Err("stallscope failed; please report this".into())) {
        Ok(counters) => {
            if THREAD.get() == 0 {
                THREAD.set(THREADS.fetch_add(1, Ordering::Relaxed));
            }
            let thread = THREAD.get();
            Box::into_raw(Box::new(Handle { thread, running: None, latest: None, counters: counters.into() }))
        }
        Err(reason) => {
            status(Err(reason));
            ptr::null_mut()
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn stallscope_start(handle: *mut Handle) -> c_int {
    // SAFETY: the header asks for an open handle or null.
    status(unsafe { own(handle) }.map(|handle| {
        // SAFETY: the counters stay where they are until the handle is dropped, after the measurement.
        let counters = unsafe { &*std::rc::Rc::as_ptr(&handle.counters) };
        handle.running = None;
        handle.running = Some(counters.start());
    }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn stallscope_stop(handle: *mut Handle) -> c_int {
    // SAFETY: the header asks for an open handle or null.
    status(unsafe { own(handle) }.and_then(|handle| {
        handle.latest = Some(handle.running.take().ok_or("call stallscope_start first")?.stop());
        Ok(())
    }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn stallscope_value(
    handle: *mut Handle,
    name: *const c_char,
    value: *mut f64,
    coverage: *mut f64,
) -> c_int {
    // SAFETY: the header asks for an open handle and a text, or null.
    let (handle, name) = unsafe { (own(handle), text(name).unwrap_or_default()) };
    let counts =
        handle.and_then(|handle| handle.latest.as_ref().ok_or("call stallscope_start and stallscope_stop first"));
    let found = counts.map_err(String::from).and_then(|counts| match counts.get(&name) {
        Some(Value::Missing(reason)) => Err(reason.clone()),
        Some(found) => Ok(found),
        None => {
            let names = Vec::from_iter(counts.iter().map(|(name, _)| name)).join(", ");
            Err(format!("`{name}` is not among these counters, which are {names}"))
        }
    });
    let numbers = found.as_ref().map_or([f64::NAN, 0.0], |it| [it.number().unwrap_or(f64::NAN), it.coverage()]);
    for (place, number) in [value, coverage].into_iter().zip(numbers).filter(|(place, _)| !place.is_null()) {
        // SAFETY: the header asks for room for a double, or null.
        unsafe { place.write(number) };
    }
    status(found.map(drop))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn stallscope_read(handle: *mut Handle, event: c_int) -> i64 {
    const NO_COUNT: &str = "that event has no exact count; stallscope_value gives an estimate or the reason";
    // SAFETY: the header asks for an open handle or null.
    match unsafe { own(handle) }.and_then(|handle| handle.counters.read(event as u32 as usize).ok_or(NO_COUNT)) {
        Ok(count) => count as i64,
        Err(reason) => fail(reason),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn stallscope_close(handle: *mut Handle) {
    if !handle.is_null() {
        // SAFETY: it came from `stallscope_open`, and is not used again. Closing reads no register, so any thread may.
        drop(unsafe { Box::from_raw(handle) });
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn stallscope_error() -> *const c_char {
    ERROR.try_with(|error| error.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
