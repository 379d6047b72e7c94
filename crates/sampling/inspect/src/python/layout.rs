//! Where CPython keeps what we need, in a 64-bit build. Up to 3.12 these are facts of each version. Later ones publish them.

use stallscope_evidence::Unread;

use crate::Peek;

const COOKIE: [u8; 8] = *b"xdebugpy";

#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub minor: u8,
    pub is_free_threaded: bool,
    pub runtime_interpreters: u64,
    pub interpreter_next: u64,
    pub interpreter_threads: u64,
    pub interpreter_collecting: u64,
    /// The collector has a pointer to its first generation at this offset, and that generation at the second.
    pub interpreter_generation: Option<(u64, u64)>,
    pub thread_next: u64,
    pub thread_interpreter: u64,
    /// Before 3.11 it is the thread's `pthread_t`, and since then its TID.
    pub thread_id: u64,
    pub thread_frame: u64,
    /// In 3.11 and 3.12 that points to a record on the C stack, which has the frame at this offset.
    pub c_frame_frame: Option<u64>,
    pub frame_previous: u64,
    pub frame_code: u64,
    /// Before 3.11 it is an index into the bytecode, and since then an address.
    pub frame_instruction: u64,
    /// In 3.11 it is the flag of a frame that C called. Since then, such a frame has a stand-in for C as its caller.
    pub frame_kind: u64,
    /// A free-threaded 3.14 gives each thread a copy of the bytecode. These are the frame's index and the code's list.
    pub bytecode_copies: Option<(u64, u64)>,
    pub frame_locals: u64,
    pub frame_top: Top,
    /// Before 3.11 a coroutine points to its frame here, and since then the frame lies here.
    pub coroutine_frame: u64,
    pub code_file: u64,
    pub code_name: u64,
    pub code_lines: u64,
    pub code_first_line: u64,
    /// The bytecode follows the fixed fields here, since 3.11. Before, this is only where those that we read end.
    pub code_end: u64,
    pub object_type: u64,
    pub object_size: u64,
    pub type_name: u64,
    pub bytes_data: u64,
    pub text_state: u64,
    pub text_data: u64,
}

/// How a suspended frame says where its stack of values ends.
#[derive(Clone, Copy, Debug)]
pub(super) enum Top {
    Address(u64),
    /// It counts from the address at the first offset.
    Depth(u64, u64),
    /// It counts from the locals.
    Index(u64),
}

const V3_9: Layout = Layout {
    minor: 9,
    is_free_threaded: false,
    runtime_interpreters: 32,
    interpreter_next: 0,
    interpreter_threads: 8,
    interpreter_collecting: 816,
    interpreter_generation: Some((712, 640)),
    thread_next: 8,
    thread_interpreter: 16,
    thread_id: 176,
    thread_frame: 24,
    c_frame_frame: None,
    frame_previous: 24,
    frame_code: 32,
    frame_instruction: 104,
    frame_kind: 0,
    bytecode_copies: None,
    frame_locals: 360,
    frame_top: Top::Address(72),
    coroutine_frame: 16,
    code_file: 104,
    code_name: 112,
    code_lines: 120,
    code_first_line: 40,
    code_end: 128,
    object_type: 8,
    object_size: 16,
    type_name: 24,
    bytes_data: 32,
    text_state: 32,
    text_data: 48,
};

const V3_10: Layout =
    Layout { minor: 10, frame_instruction: 96, frame_locals: 352, frame_top: Top::Depth(64, 80), ..V3_9 };

const V3_11: Layout = Layout {
    minor: 11,
    runtime_interpreters: 40,
    interpreter_threads: 16,
    interpreter_collecting: 848,
    interpreter_generation: Some((744, 672)),
    thread_id: 160,
    thread_frame: 56,
    c_frame_frame: Some(8),
    frame_previous: 48,
    frame_instruction: 56,
    frame_kind: 68,
    frame_locals: 72,
    frame_top: Top::Index(64),
    coroutine_frame: 80,
    code_file: 112,
    code_name: 128,
    code_lines: 136,
    code_first_line: 72,
    code_end: 184,
    ..V3_9
};

pub(super) const V3_12: Layout = Layout {
    minor: 12,
    interpreter_threads: 72,
    interpreter_collecting: 312,
    interpreter_generation: Some((208, 136)),
    thread_id: 144,
    c_frame_frame: Some(0),
    frame_previous: 8,
    frame_code: 0,
    frame_kind: 70,
    coroutine_frame: 72,
    code_first_line: 68,
    code_end: 192,
    text_data: 40,
    ..V3_11
};

impl Layout {
    pub fn of(memory: &impl Peek, runtime: u64, (major, minor): (u8, u8)) -> Result<Self, Unread> {
        match (major, minor) {
            (3, 9) => Ok(V3_9),
            (3, 10) => Ok(V3_10),
            (3, 11) => Ok(V3_11),
            (3, 12) => Ok(V3_12),
            (3, 13 | 14) => Self::published(memory, runtime, minor).ok_or(Unread::Layout),
            _ => Err(Unread::Version(format!("{major}.{minor}"))),
        }
    }

    /// The runtime's state begins with a table of offsets, in which each version has its own order.
    fn published(memory: &impl Peek, runtime: u64, minor: u8) -> Option<Self> {
        const LARGEST_OFFSET: u64 = 1 << 20;
        let table = memory.bytes(runtime, 0, 86 * 8).filter(|table| table.starts_with(&COOKIE))?;
        let at = |in_13: u64, in_14: u64| {
            table.word(0, 8 * if minor == 13 { in_13 } else { in_14 }).filter(|&it| it < LARGEST_OFFSET)
        };
        let is_free_threaded = at(2, 2)? != 0;
        Some(Self {
            minor,
            is_free_threaded,
            runtime_interpreters: at(5, 5)?,
            interpreter_next: at(8, 8)?,
            interpreter_threads: at(9, 9)?,
            interpreter_collecting: at(10, 11)? + at(72, 82)?,
            interpreter_generation: None,
            thread_next: at(21, 24)?,
            thread_interpreter: at(22, 25)?,
            thread_frame: at(23, 26)?,
            thread_id: at(25, 28)?,
            c_frame_frame: None,
            frame_previous: at(29, 32)?,
            frame_code: at(30, 33)?,
            frame_instruction: at(31, 34)?,
            frame_kind: at(33, 36)?,
            bytecode_copies: at(38, 38).zip(at(49, 49)).filter(|_| is_free_threaded && minor > 13),
            frame_locals: at(32, 35)?,
            // 3.13 does not publish these two.
            frame_top: if minor == 13 { V3_12.frame_top } else { Top::Address(at(37, 37)?) },
            coroutine_frame: if minor == 13 {
                V3_12.coroutine_frame + if is_free_threaded { 16 } else { 0 }
            } else {
                at(85, 85)?
            },
            code_file: at(35, 40)?,
            code_name: at(37, 42)?,
            code_lines: at(38, 43)?,
            code_first_line: at(39, 44)?,
            code_end: at(43, 48)?,
            object_type: at(45, 51)?,
            type_name: at(47, 53)?,
            object_size: at(65, 75)?,
            bytes_data: at(66, 76)?,
            text_state: at(68, 78)?,
            text_data: at(70, 80)?,
        })
    }

    /// Returns how much of a frame holds all that we read of it.
    pub fn frame_bytes(&self) -> u64 {
        let words = [self.frame_previous, self.frame_code, self.frame_instruction].map(|offset| offset + 8);
        let others = [self.frame_kind + 1, self.bytecode_copies.map_or(0, |(index, _)| index + 4)];
        words.into_iter().chain(others).max().unwrap_or(0)
    }
}
