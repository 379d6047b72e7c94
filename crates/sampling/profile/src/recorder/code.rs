//! Keeps the machine code around samples as they arrive, since the file or the process may be gone later.

use std::collections::HashMap;

use stallscope_evidence::{Code, Frame, ModuleId};

use crate::binary::LONGEST_FUNCTION;
use crate::library::{Library, MOST_CODE_BYTES};
use crate::target;

const GENERATED_PAGE: u64 = 4096;

#[derive(Default)]
pub(super) struct CodeKeeper {
    bytes: usize,
    page_samples: HashMap<(ModuleId, u64), u64>,
}

impl CodeKeeper {
    pub fn keep(&mut self, library: &mut Library, pid: u32, frame: Frame) {
        let (module, page) =
            (&library.entries[frame.module.index()].module, frame.address / GENERATED_PAGE * GENERATED_PAGE);
        let is_due = match module.code_at(frame.address) {
            None => self.bytes <= MOST_CODE_BYTES,
            // A compiler goes on writing to a page, so it is read again whenever its samples have doubled.
            Some(_) if module.generated => {
                let samples = self.page_samples.entry((frame.module, page)).or_default();
                *samples += 1;
                samples.is_power_of_two()
            }
            Some(_) => false,
        };
        let code = match () {
            () if !is_due => return,
            () if module.generated => Some((page, target::read_memory(pid, page, GENERATED_PAGE as usize))),
            () => function_around(library, frame),
        };
        if let Some((start, bytes)) = code.filter(|(_, bytes)| !bytes.is_empty()) {
            self.bytes += bytes.len();
            let earlier = library.entries[frame.module.index()].module.code.insert(start, Code(bytes));
            self.bytes -= earlier.map_or(0, |Code(bytes)| bytes.len());
        }
    }
}

fn function_around(library: &Library, frame: Frame) -> Option<(u64, Vec<u8>)> {
    let in_go = library.go_table(frame.module).and_then(|go| go.bounds_at(frame.address));
    let function = in_go.or_else(|| library.unwind_tables(frame.module)?.function_at(frame.address));
    let function = function.filter(|function| function.end - function.start <= LONGEST_FUNCTION)?;
    Some((function.start, library.binary(frame.module)?.code(function)?))
}
