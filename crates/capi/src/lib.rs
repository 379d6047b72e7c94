//! Internal to stallscope: the C interface of `stallscope-counters`, which `include/stallscope.h` describes.
//!
//! Every pointer may be null. Otherwise texts end in a zero, and handles come from `stallscope_open`.
#![allow(unsafe_code, clippy::missing_safety_doc)]

mod counters;
mod regions;

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

/// # Safety
/// `start` is null, or a text that ends in a zero and outlives the result.
unsafe fn text<'a>(start: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: it is not null, and the caller vouches for the rest.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_string_lossy())
}
