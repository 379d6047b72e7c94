//! Methods, with their names and lines.

use std::ops::Range;
use std::sync::Arc;

use stallscope_evidence::SourceFrame;

use super::stream::Stream;
use super::structs::Structs;
use crate::Peek;

pub(super) struct Method {
    pub bytecode: Range<u64>,
    function: Arc<str>,
    /// It has the folders of the class's package.
    file: Option<Arc<str>>,
    lines: Vec<(i32, i32)>,
}

impl Method {
    pub fn read(memory: &impl Peek, structs: &Structs, skips_zero: bool, address: u64) -> Option<Self> {
        const HAS_LINES: u8 = 1;
        let constant = structs.word(memory, address, "Method._constMethod")?;
        let pool = structs.word(memory, constant, "ConstMethod._constants")?;
        let short = |base: u64, name: &str| memory.short(base, structs.get(name)?).map(u64::from);
        let entry = |index: u64| structs.symbol(memory, memory.word(pool, structs.get("ConstantPool")? + 8 * index)?);
        let holder = structs.word(memory, pool, "ConstantPool._pool_holder")?;
        (structs.word(memory, holder, "InstanceKlass._constants")? == pool).then_some(())?;
        let class = structs.symbol(memory, structs.word(memory, holder, "Klass._name")?)?;
        // The name of a lambda's class ends in its address.
        let class = class.split("+0x").next().unwrap_or(&class);
        let package = &class[..class.rfind('/').map_or(0, |slash| slash + 1)];
        let file = short(pool, "ConstantPool._source_file_name_index").filter(|&index| index != 0).and_then(entry);

        let start = constant.checked_add(structs.get("ConstMethod")?)?;
        let bytecode = start..start.checked_add(short(constant, "ConstMethod._code_size")?)?;
        let flags = memory.byte(constant, structs.first(&["ConstMethod._flags", "ConstMethod._flags._flags"])?)?;
        let rest = (8 * structs.int(memory, constant, "ConstMethod._constMethod_size")?)
            .checked_sub(bytecode.end - constant)?;
        let table = memory.bytes(bytecode.end, 0, rest).filter(|_| flags & HAS_LINES != 0).unwrap_or_default();
        Some(Self {
            function: format!("{}.{}", class.replace('/', "."), entry(short(constant, "ConstMethod._name_index")?)?)
                .into(),
            file: file.map(|file| format!("{package}{file}").into()),
            lines: Stream { bytes: &table, skips_zero }.lines(),
            bytecode,
        })
    }

    /// `index` is that of a bytecode. It is -1 on the way in, as at the lock of a synchronized method.
    pub fn frame_at(&self, index: i32) -> SourceFrame {
        let before = &self.lines[..self.lines.partition_point(|(start, _)| *start <= index.max(0))];
        let line = before.last().and_then(|(_, line)| u32::try_from(*line).ok());
        SourceFrame { function: Some(self.function.clone()), file: self.file.clone(), line, outlined: false }
    }
}
