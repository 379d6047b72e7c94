//! Named regions, which are measured only when stallscope runs the program.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use stallscope_region_channel::{Channel, Marker, Ticket, VARIABLE};

/// Set once the first region has found nobody listening.
static IS_ALONE: AtomicBool = AtomicBool::new(false);
static CHANNEL: OnceLock<Option<Channel>> = OnceLock::new();

thread_local! {
    static MARKER: RefCell<Option<Marker<'static>>> = const { RefCell::new(None) };
}

/// Ends its region when it is dropped. It stays on its thread, so do not hold it across an `await`.
#[must_use = "the region ends when this is dropped"]
#[derive(Debug)]
pub struct Region(Option<Ticket>, PhantomData<*const ()>);

/// Begins a region of this thread, inside those that are open. The first 128 bytes of the name count.
#[inline]
pub fn region(name: &str) -> Region {
    Region(if is_alone() { None } else { begin(name.as_bytes()) }, PhantomData)
}

/// As [`region`], for where no guard can be kept. [`end_region`] ends it.
#[inline]
pub fn begin_region(name: &str) {
    if !is_alone() {
        begin(name.as_bytes());
    }
}

/// Ends this thread's innermost region of that name, and any that are still open inside it.
/// Calls that do not pair up do no harm, and the report mentions them.
#[inline]
pub fn end_region(name: &str) {
    if !is_alone() {
        with_marker(|marker| marker.end_named(name.as_bytes()));
    }
}

/// Whether stallscope is listening to regions. A program that works out their names can skip that when it is not.
#[inline]
pub fn is_measured() -> bool {
    !is_alone() && channel().is_some()
}

impl Drop for Region {
    #[inline]
    fn drop(&mut self) {
        if let Some(ticket) = self.0 {
            with_marker(|marker| marker.end(ticket));
        }
    }
}

#[inline]
fn is_alone() -> bool {
    IS_ALONE.load(Ordering::Relaxed)
}

fn begin(name: &[u8]) -> Option<Ticket> {
    with_marker(|marker| marker.begin(name))
}

fn channel() -> Option<&'static Channel> {
    let open = || {
        let channel = std::env::var_os(VARIABLE).and_then(|path| Channel::open(path.as_ref()));
        IS_ALONE.store(channel.is_none(), Ordering::Relaxed);
        channel
    };
    CHANNEL.get_or_init(open).as_ref()
}

/// Does nothing in a signal handler that interrupted us, or while the thread is ending.
#[inline(never)]
fn with_marker<T>(act: impl FnOnce(&mut Marker) -> T) -> Option<T> {
    let channel = channel()?;
    let acted = MARKER.try_with(|it| Some(act(it.try_borrow_mut().ok()?.get_or_insert_with(|| Marker::new(channel)))));
    acted.ok().flatten()
}
