//! Regions. Names are looked at only when somebody listens.

use std::ffi::c_char;

use stallscope_counters::{begin_region, end_region, is_measured};

use crate::text;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn stallscope_region_begin(name: *const c_char) {
    // SAFETY: the header asks for a text or null.
    if let Some(name) = is_measured().then(|| unsafe { text(name) }).flatten() {
        begin_region(&name);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn stallscope_region_end(name: *const c_char) {
    // SAFETY: the header asks for a text or null.
    if let Some(name) = is_measured().then(|| unsafe { text(name) }).flatten() {
        end_region(&name);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn stallscope_is_measured() -> std::ffi::c_int {
    is_measured().into()
}
