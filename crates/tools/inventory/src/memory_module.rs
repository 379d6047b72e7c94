//! One memory slot, as the firmware describes it.

use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct MemoryModule {
    pub locator: Option<String>,
    pub bank: Option<String>,
    /// 0 for an empty slot.
    pub bytes: Option<u64>,
    pub kind: Option<&'static str>,
    /// In MT/s, as it is set to run and as it is rated.
    pub speed: Option<u64>,
    pub rated_speed: Option<u64>,
    pub data_bits: Option<u64>,
    pub ranks: Option<u64>,
    pub vendor: Option<String>,
    pub part: Option<String>,
    pub serial: Option<String>,
}
