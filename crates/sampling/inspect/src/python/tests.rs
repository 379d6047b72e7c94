//! A made-up interpreter's memory, whole and damaged. Real interpreters are tried in the tests of the binary.

use std::cell::RefCell;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::layout::V3_12;
use super::*;

const RUNTIME: u64 = 0x100;
const VERSION: u64 = 0x80;
const FRAME: u64 = 0x700;
const TID: u32 = 77;

struct Image(Vec<u8>);

impl Peek for Image {
    fn fill(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        Peek::fill(&self.0[..], address, bytes)
    }
}

impl Image {
    /// One thread of CPython 3.12 is on line 9 of `work`, in `a.py`.
    fn new() -> Self {
        let [interpreter, thread, c_frame, code, code_type, table, name, file] =
            [0x200, 0x400, 0x600, 0x800, 0x900, 0xa00, 0xb00, 0xc00];
        let (mut image, at) = (Self(vec![0; 0x1000]), V3_12);
        let words = [
            (VERSION, 0x030c_01f0),
            (RUNTIME + at.runtime_interpreters, interpreter),
            (interpreter + at.interpreter_threads, thread),
            (thread + at.thread_interpreter, interpreter),
            (thread + at.thread_id, TID.into()),
            (thread + at.thread_frame, c_frame),
            (c_frame, FRAME),
            (FRAME + at.frame_code, code),
            (FRAME + at.frame_instruction, code + at.code_end + 2),
            (code + at.object_type, code_type),
            (code + at.object_size, 2),
            (code + at.code_first_line, 7),
            (code + at.code_name, name),
            (code + at.code_file, file),
            (code + at.code_lines, table),
            (code_type + at.type_name, code_type + 0x40),
            (table + at.object_size, 4),
        ];
        let texts = [name, file].map(|text| [(text + at.object_size, 4), (text + at.text_state, 0x64)]);
        words
            .iter()
            .chain(texts.as_flattened())
            .for_each(|(address, word)| image.put(*address, &u64::to_le_bytes(*word)));
        image.put(code_type + 0x40, b"code");
        image.put(table + at.bytes_data, &[0xe8, 2, 0xe8, 2]);
        image.put(name + at.text_data, b"work");
        image.put(file + at.text_data, b"a.py");
        image
    }

    fn put(&mut self, address: u64, bytes: &[u8]) {
        self.0[address as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    fn stack(&self, tid: u32) -> Result<Option<Stack>, Unread> {
        Ok(Python::new(self, [Some(RUNTIME), Some(VERSION)], "python")?.stack(self, tid))
    }
}

#[test]
fn a_thread_has_its_own_frames_and_no_other_has() {
    let frame =
        SourceFrame { function: Some("work".into()), file: Some("a.py".into()), line: Some(9), outlined: false };
    assert_eq!(Image::new().stack(TID), Ok(Some(Stack { groups: vec![vec![frame]], ..Stack::default() })));
    assert_eq!(Image::new().stack(TID + 1), Ok(Some(Stack::default())));
}

#[test]
fn a_frame_that_is_not_of_its_code_gives_no_name() {
    let mut image = Image::new();
    image.put(FRAME + V3_12.frame_instruction, &0xa00u64.to_le_bytes());
    assert_eq!(image.stack(TID), Ok(None));
}

#[test]
fn a_name_that_is_read_after_its_function_has_gone_is_not_kept() {
    /// The function returns and is freed between the reading of its code object and that of its name.
    struct RunningOn(RefCell<Image>);
    const FAR_NAME: u64 = 0x1100;

    impl Peek for RunningOn {
        fn fill(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
            let mut image = self.0.borrow_mut();
            if (address..address + bytes.len() as u64).contains(&FAR_NAME) {
                image.put(FAR_NAME + V3_12.text_data, b"next");
                image.put(0x600, &[0; 8]);
            }
            image.fill(address, bytes)
        }
    }

    let with_far_name = || {
        let mut image = Image::new();
        image.0.resize(0x2000, 0);
        image.0.copy_within(0xb00..0xc00, FAR_NAME as usize);
        image.put(0x800 + V3_12.code_name, &FAR_NAME.to_le_bytes());
        image
    };
    let mut python = Python::new(&with_far_name(), [Some(RUNTIME), Some(VERSION)], "python").unwrap();
    assert_eq!(python.stack(&RunningOn(with_far_name().into()), TID), None);
    assert_eq!(python.stack(&with_far_name(), TID).unwrap().groups[0][0].function.as_deref(), Some("work"));
}

#[test]
fn a_version_that_is_unknown_or_laid_out_as_another_gives_no_name() {
    let as_version = |minor: u8| {
        let mut image = Image::new();
        image.put(VERSION + 2, &[minor]);
        image.stack(TID)
    };
    assert_eq!(
        [11, 13, 40].map(as_version),
        [Ok(Some(Stack::default())), Err(Unread::Layout), Err(Unread::Version("3.40".into()))]
    );
    assert_eq!(["libpython3.9.so.1.0", "python3.10d", "python3"].map(version_in), [Some((3, 9)), Some((3, 10)), None]);
}

#[test]
fn an_endless_stack_is_cut() {
    let mut image = Image::new();
    image.put(FRAME + V3_12.frame_previous, &FRAME.to_le_bytes());
    let stack = image.stack(TID).unwrap().unwrap();
    assert_eq!((stack.is_cut, stack.groups.concat().len()), (true, DEEPEST));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn damaged_pointers_give_the_true_names_or_none(damage in prop::collection::vec((0x20..0x120u64, any::<u64>()), 1..40)) {
        let mut image = Image::new();
        damage.iter().for_each(|(word, value)| image.put(8 * word, &value.to_le_bytes()));
        for frame in image.stack(TID).unwrap().into_iter().flat_map(|stack| stack.groups.concat()) {
            prop_assert_eq!((frame.function.as_deref(), frame.file.as_deref()), (Some("work"), Some("a.py")));
        }
    }
}
