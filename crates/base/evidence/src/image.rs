//! A process's address space: where its code and its data lie.

use serde::{Deserialize, Serialize};

use crate::{ModuleId, Sighting};

/// One address space: a process from its fork or exec to its next exec or exit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub pid: u32,
    /// Executable mappings, oldest first.
    pub mappings: Vec<Mapping>,
    pub regions: Vec<Region>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sightings: Vec<Sighting>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub module: ModuleId,
    /// A mapped address less this is the module's own.
    pub bias: u64,
}

/// Data that is neither heap nor a global.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub kind: RegionKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RegionKind {
    Stack,
    File(String),
}
