//! The object whose monitor a thread waits to enter.

use foldhash::HashMap;

use super::structs::Structs;
use crate::Peek;

const MOST_THREADS: u64 = 4096;

pub(super) struct Monitors {
    /// This is each thread's record, by TID.
    threads: HashMap<u32, u64>,
    has_compressed_classes: bool,
    has_compact_headers: bool,
}

impl Monitors {
    pub fn new(memory: &impl Peek, structs: &Structs) -> Self {
        let is_set = |flag: &str| Some(memory.byte(structs.flag(memory, flag)?, 0)? != 0);
        Self {
            threads: HashMap::default(),
            has_compressed_classes: is_set("UseCompressedClassPointers").unwrap_or(true),
            has_compact_headers: is_set("UseCompactObjectHeaders").unwrap_or(false),
        }
    }

    pub fn awaited_by(&mut self, memory: &impl Peek, structs: &Structs, tid: u32) -> Option<String> {
        let id_of = |thread: u64| {
            let system = memory.word(thread, structs.first(&["JavaThread._osthread", "Thread._osthread"])?)?;
            Some(structs.int(memory, system, "OSThread._thread_id")? as u32)
        };
        // 0 stands for a thread of the machine's own.
        if self.threads.get(&tid).is_none_or(|&thread| thread != 0 && id_of(thread) != Some(tid)) {
            let list = structs.word(memory, 0, "ThreadsSMRSupport._java_thread_list")?;
            let count = structs.int(memory, list, "ThreadsList._length")?.min(MOST_THREADS);
            let all = memory.bytes(structs.word(memory, list, "ThreadsList._threads")?, 0, 8 * count)?;
            self.threads.retain(|_, thread| *thread == 0 && count < MOST_THREADS);
            let records = all.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            self.threads.extend(records.filter_map(|thread| Some((id_of(thread)?, thread))));
        }
        let monitor =
            structs.word(memory, *self.threads.entry(tid).or_default(), "JavaThread._current_pending_monitor")?;
        let object = memory.word(structs.word(memory, monitor, "ObjectMonitor._object")?, 0)?;
        let name =
            structs.symbol(memory, structs.word(memory, self.class_of(memory, structs, object)?, "Klass._name")?)?;
        Some(as_written(&name))
    }

    fn class_of(&self, memory: &impl Peek, structs: &Structs, object: u64) -> Option<u64> {
        const SHIFT_IN_COMPACT_HEADER: u32 = 42;
        let narrow = match () {
            () if self.has_compact_headers => memory.word(object, 0)? >> SHIFT_IN_COMPACT_HEADER,
            () if self.has_compressed_classes => (memory.int(object, 8)? as u32).into(),
            () => return memory.word(object, 8),
        };
        let [base, shift] = ["_base", "_shift"].map(|field| {
            structs.first(&[
                &format!("CompressedKlassPointers.{field}"),
                &format!("CompressedKlassPointers._narrow_klass.{field}"),
            ])
        });
        memory.word(base?, 0)?.checked_add(narrow.checked_shl(memory.int(shift?, 0)? as u32)?)
    }
}

/// `[J` is `long[]` to the programmer.
fn as_written(class: &str) -> String {
    const PRIMITIVES: [(&str, &str); 8] = [
        ("B", "byte"),
        ("C", "char"),
        ("D", "double"),
        ("F", "float"),
        ("I", "int"),
        ("J", "long"),
        ("S", "short"),
        ("Z", "boolean"),
    ];
    let Some(element) = class.strip_prefix('[').filter(|_| class.len() < 1024) else { return class.replace('/', ".") };
    let primitive = PRIMITIVES.iter().find(|(code, _)| *code == element).map(|(_, name)| *name);
    as_written(primitive.or(element.strip_prefix('L').and_then(|it| it.strip_suffix(';'))).unwrap_or(element)) + "[]"
}

#[cfg(test)]
mod tests {
    #[test]
    fn classes_are_named_as_in_the_source() {
        let names = ["java/util/Map", "[J", "[[Ljava/lang/String;", "J"].map(super::as_written);
        assert_eq!(names, ["java.util.Map", "long[]", "java.lang.String[][]", "J"]);
    }
}
