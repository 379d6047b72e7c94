//! The same small loops on both architectures, with registers chosen so that the answer is known.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stallscope_disasm::{Function, Motion, Snapshot, Spin, Vectors};
use stallscope_machine::Arch::{self, Arm64, X86_64};

const ARRAY: u64 = 0x7f00_0000_0000;
const RAX: usize = 0;
const RDX: usize = 2;
const RSI: usize = 6;
const RDI: usize = 7;

fn x86(instructions: &[&[u8]]) -> Function {
    Function::decode(X86_64, 0x1000, &instructions.concat())
}

fn arm(words: &[u32]) -> Function {
    Function::decode(Arm64, 0x1000, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
}

fn registers(values: &[(usize, u64)]) -> [u64; 32] {
    std::array::from_fn(|number| values.iter().find(|(set, _)| *set == number).map_or(0, |(_, value)| *value))
}

fn before(next: usize, registers: &[u64]) -> Snapshot<'_> {
    Snapshot { next, registers, bias: 0 }
}

#[test]
fn only_vectors_across_iterations_could_be_wider() {
    // movupd xmm0, [rdi+rax]; the middle one; movups [rdi+rax], xmm0; add rax, 16; cmp rax, rsi; jne
    let vectors = |middle: &[u8]| {
        let function = x86(&[
            b"\x66\x0f\x10\x04\x07",
            middle,
            b"\x0f\x11\x04\x07",
            b"\x48\x83\xc0\x10",
            b"\x48\x39\xf0",
            b"\x75\xea",
        ]);
        function.vectors_in(&function.cycle_through(0).unwrap())
    };
    let (mulpd, unpckhpd) = (b"\x66\x0f\x59\xc1", b"\x66\x0f\x15\xc1");
    assert_eq!([vectors(mulpd), vectors(unpckhpd)], [Some(Vectors::Used { bytes: 16 }), None]);
}

#[test]
fn a_sum_gives_its_address_stride_and_length() {
    // addsd xmm0, [rdi+rax*8+16]; add rax, 1; cmp rax, rsi; jne
    let indexed = x86(&[b"\xf2\x0f\x58\x44\xc7\x10", b"\x48\x83\xc0\x01", b"\x48\x39\xf0", b"\x75\xf1"]);
    // ldr d1, [x0], #8; fadd d0, d0, d1; cmp x0, x1; b.ne
    let post_indexed = arm(&[0xfc408401, 0x1e612800, 0xeb01001f, 0x54ffffa1]);
    for (function, values, upcoming) in [
        (indexed, registers(&[(RDI, ARRAY), (RAX, 3), (RSI, 103)]), ARRAY + 48),
        (post_indexed, registers(&[(0, ARRAY + 48), (1, ARRAY + 848)]), ARRAY + 48),
    ] {
        let (cycle, sample) = (function.cycle_through(0).unwrap(), before(1, &values));
        assert_eq!(cycle.accesses, [(0, Motion::Stride(8))]);
        assert_eq!(sample.addresses_ahead(&function, &cycle, 2), [(0, upcoming), (0, upcoming + 8)]);
        assert_eq!(sample.trips_left(&function, &cycle), Some(100));
        assert_eq!(function.spin(&cycle), None);
    }
}

#[test]
fn a_load_that_overwrites_its_pointer_has_no_address() {
    // mov rax, [rax]; test rax, rax; jne, and ldr x0, [x0]; cbnz x0
    for function in [x86(&[b"\x48\x8b\x00", b"\x48\x85\xc0", b"\x75\xf8"]), arm(&[0xf9400000, 0xb5ffffe0])] {
        let (cycle, values) = (function.cycle_through(0).unwrap(), registers(&[(0, ARRAY)]));
        assert_eq!(before(1, &values).address_used(&function, 0), None);
        assert_eq!(before(1, &values).pointer_loaded(&function, 0), Some(ARRAY));
        assert_eq!((cycle.motion_of(0), function.spin(&cycle)), (Some(Motion::Irregular), None));
    }
}

#[test]
fn a_chain_of_indexes_is_followed_past_a_conditional_move() {
    // mov eax, [rdi+rax*4]; cmp eax, esi; cmovae eax, edx; test eax, eax; jne
    let on_x86 = x86(&[b"\x8b\x04\x87", b"\x39\xf0", b"\x0f\x43\xc2", b"\x85\xc0", b"\x75\xf4"]);
    // ldr w0, [x7, x0, lsl #2]; cmp w0, w6; csel w0, w2, w0, hs; cbnz w0
    let on_arm = arm(&[0xb86078e0, 0x6b06001f, 0x1a802040, 0x35ffffa0]);
    for function in [on_x86, on_arm] {
        let (cycle, values) = (function.cycle_through(0).unwrap(), registers(&[(RDI, ARRAY), (RAX, 5)]));
        assert_eq!(before(1, &values).addresses_ahead(&function, &cycle, 1), [(0, ARRAY + 20)]);
        assert_eq!(cycle.accesses, [(0, Motion::Irregular)]);
    }
}

#[test]
fn an_overwritten_index_is_computed_again() {
    // mov rax, rdx; and rax, 0xff; mov rax, [rdi+rax*8]; add rbx, rax
    let on_x86 = x86(&[b"\x48\x89\xd0", b"\x48\x25\xff\0\0\0", b"\x48\x8b\x04\xc7", b"\x48\x01\xc3"]);
    let values = registers(&[(RDI, ARRAY), (RDX, 0x1205), (RAX, 999)]);
    assert_eq!(before(3, &values).address_used(&on_x86, 2), Some(ARRAY + 40));
    // and x3, x2, #0xff; ldr x3, [x0, x3, lsl #3]; add x4, x4, x3
    let on_arm = arm(&[0x92401c43, 0xf8637803, 0x8b030084]);
    let values = registers(&[(0, ARRAY), (2, 0x1205), (3, 999)]);
    assert_eq!(before(2, &values).address_used(&on_arm, 1), Some(ARRAY + 40));
}

#[test]
fn polling_a_flag_and_retrying_an_exchange_are_different_waits() {
    for (function, wait) in [
        // mov eax, [rdi]; test eax, eax; je
        (x86(&[b"\x8b\x07", b"\x85\xc0", b"\x74\xfa"]), Spin::Flag),
        // mov eax, 1; xchg [rdi], eax; test eax, eax; jne
        (x86(&[b"\xb8\x01\0\0\0", b"\x87\x07", b"\x85\xc0", b"\x75\xf5"]), Spin::Lock),
        // ldar w1, [x0]; cbz w1
        (arm(&[0x88dffc01, 0x34ffffe1]), Spin::Flag),
        // mov w1, #1; swpa w1, w1, [x0]; cbnz w1
        (arm(&[0x52800021, 0xb8a18001, 0x35ffffc1]), Spin::Lock),
    ] {
        assert_eq!(function.spin(&function.cycle_through(0).unwrap()), Some(wait));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_bytes_decode_without_gaps_and_give_only_user_addresses(
        arch in prop::sample::select(&[X86_64, Arm64][..]),
        bytes in prop::collection::vec(any::<u8>(), 0..400),
        values: [u64; 32],
    ) {
        let (function, values) = (Function::decode(arch, 0x1000, &bytes), &values[..Arch::register_count(arch)]);
        prop_assert!(function.instructions.windows(2).all(|pair| pair[0].end() == pair[1].address));
        for next in 1..function.instructions.len() {
            let sample = before(next, values);
            let ahead = function.cycle_through(next).map(|cycle| sample.addresses_ahead(&function, &cycle, 2));
            let ahead = ahead.into_iter().flatten().map(|(_, address)| address);
            prop_assert!(ahead.chain(sample.address_used(&function, next - 1)).all(|address| address < 1 << 48));
        }
    }
}
