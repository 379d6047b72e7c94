//! The user's part of call chains, where the kernel wrote it only on its way back to user code.
//!
//! Such a sample's chain ends in a cookie, which a later record of the same thread repeats.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

#[derive(Default)]
pub(super) struct DeferredChains {
    by_cookie: HashMap<(u32, u64), Arc<[u64]>>,
    /// Most samples share a few chains.
    distinct: HashSet<Arc<[u64]>>,
    pub bytes: usize,
}

impl DeferredChains {
    pub fn add(&mut self, tid: u32, cookie: u64, chain: &[u64]) {
        let shared = self.distinct.get(chain).cloned().unwrap_or_else(|| {
            self.bytes += size_of_val(chain);
            let shared = Arc::<[u64]>::from(chain);
            self.distinct.insert(Arc::clone(&shared));
            shared
        });
        self.bytes += size_of::<((u32, u64), Arc<[u64]>)>();
        self.by_cookie.insert((tid, cookie), shared);
    }

    /// Empty if its record was lost, or the recording ended first.
    pub fn get(&self, tid: u32, cookie: u64) -> &[u64] {
        self.by_cookie.get(&(tid, cookie)).or_else(|| self.by_cookie.get(&(0, cookie))).map_or(&[], |chain| chain)
    }
}
