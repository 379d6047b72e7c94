//! The program's code: enough to judge and locate samples without its files.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ModuleId;

/// An executable, a shared library, or one process's generated code. Its addresses are those in
/// the file, as `objdump` shows them; generated code keeps its mapped addresses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Module {
    pub path: String,
    pub generated: bool,
    #[serde(with = "hex")]
    pub build_id: Vec<u8>,
    /// The functions in which samples landed, by their first address.
    pub code: BTreeMap<u64, Code>,
    /// What is known of each frame's address, innermost inlined function first.
    pub source: BTreeMap<u64, Vec<SourceFrame>>,
    pub variables: Vec<Variable>,
    /// Each script has the CRC-32 of its file as it ran.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub digests: BTreeMap<Arc<str>, u32>,
    /// By the first address of a sampled function, what its compiler recorded of itself and its flags.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub producers: BTreeMap<u64, Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Code(#[serde(with = "hex")] pub Vec<u8>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceFrame {
    pub function: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// Whether this is the body of an OpenMP region, outlined from `function` by the compiler.
    pub outlined: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub address: u64,
    pub size: u64,
}

/// For a caller, `address` is the last byte of its call instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub module: ModuleId,
    pub address: u64,
}

impl SourceFrame {
    /// A frame of this name is put inside a script's while its runtime says that it collects.
    pub const COLLECTOR: &str = "[garbage collector]";
}

impl Module {
    /// The path of the module that stands for addresses which no mapping covers.
    pub const UNKNOWN: &str = "[unknown]";
    pub const KERNEL: &str = "[kernel.kallsyms]";
    pub const GENERATED: &str = "[generated code]";

    /// Its frames are a script's or a virtual machine's, as read from the runtime. An address is the number of a function, and
    /// then its line in the bits below `SCRIPT_FUNCTION_SPAN`.
    pub const SCRIPT: &str = "[script]";

    pub const SCRIPT_FUNCTION_SPAN: u64 = 1 << 24;

    pub fn script_function_at(&self, address: u64) -> Option<Range<u64>> {
        let start = address - address % Self::SCRIPT_FUNCTION_SPAN;
        let has_line = self.is_script() && self.source_at(address).first().is_some_and(|source| source.line.is_some());
        has_line.then(|| start..start.saturating_add(Self::SCRIPT_FUNCTION_SPAN))
    }

    pub fn is_script(&self) -> bool {
        self.path == Self::SCRIPT
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The first address and the bytes of the sampled function that holds `address`.
    pub fn code_at(&self, address: u64) -> Option<(u64, &[u8])> {
        let (&start, code) = self.code.range(..=address).next_back()?;
        (address - start < code.0.len() as u64).then_some((start, &code.0))
    }

    pub fn source_at(&self, address: u64) -> &[SourceFrame] {
        self.source.get(&address).map_or(&[], Vec::as_slice)
    }
}
