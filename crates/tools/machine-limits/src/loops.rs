//! The vector loops. They are in assembly, so that they are the same in every build.
#![allow(unsafe_code)]

use std::arch::asm;

/// Eight of the widest vectors.
pub(crate) const BLOCK: usize = 512;
const ROUNDS: usize = 20_000;
/// Two pipes with a latency of up to six cycles, or four with four, need this many independent sums.
const SUMS: usize = if cfg!(target_arch = "x86_64") { 12 } else { 24 };

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Block(pub [f64; BLOCK / 8]);

pub(crate) fn blocks_of(bytes: &mut [u8]) -> &mut [Block] {
    // SAFETY: any bits are valid floating-point numbers.
    unsafe { bytes.align_to_mut().1 }
}

/// Pointers are to the ends of the arrays, and the offset runs from minus their length up to 0.
#[derive(Clone, Copy)]
pub(crate) struct Loops {
    pub name: &'static str,
    vector_bytes: usize,
    read: unsafe fn(*const Block, isize),
    /// With ordinary stores, and with those that bypass the caches.
    triads: [unsafe fn(*mut Block, *const Block, *const Block, isize); 2],
    multiply_and_add: unsafe fn(usize),
}

impl Loops {
    pub fn read(self, blocks: &[Block]) {
        assert!(!blocks.is_empty());
        // SAFETY: the CPU has these instructions, and the loop stays within the whole blocks that it is given.
        unsafe { (self.read)(blocks.as_ptr_range().end, -(size_of_val(blocks) as isize)) }
    }

    /// `sums = first + 2 * second`.
    pub fn triad(self, sums: &mut [Block], first: &[Block], second: &[Block], bypasses_caches: bool) {
        assert!(!sums.is_empty() && sums.len() == first.len() && sums.len() == second.len());
        let (triad, offset) = (self.triads[usize::from(bypasses_caches)], -(size_of_val(sums) as isize));
        // SAFETY: as for `read`; the three have one length, and only `sums` is written.
        unsafe { triad(sums.as_mut_ptr_range().end, first.as_ptr_range().end, second.as_ptr_range().end, offset) }
    }

    /// Returns the number of operations.
    pub fn multiply_and_add(self) -> f64 {
        // SAFETY: the CPU has these instructions, and they touch no memory.
        unsafe { (self.multiply_and_add)(ROUNDS) };
        (ROUNDS * SUMS * 2 * self.vector_bytes / 8) as f64
    }

    #[cfg(target_arch = "x86_64")]
    fn all() -> Vec<Self> {
        use std::arch::is_x86_feature_detected as has;
        let wanted =
            [(has!("avx512f"), x86_64::AVX_512), (has!("avx2") && has!("fma"), x86_64::AVX2), (true, x86_64::SSE2)];
        wanted.into_iter().filter_map(|(is_there, loops)| is_there.then_some(loops)).collect()
    }

    #[cfg(target_arch = "aarch64")]
    fn all() -> Vec<Self> {
        vec![arm64::NEON]
    }

    pub fn widest() -> Self {
        Self::all()[0]
    }
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use super::{Loops, asm};

    static TWOS: super::Block = super::Block([2.0; _]);

    /// `.irp` repeats its lines for each value of `i`. A triad's `$add` leaves its result in register `i`.
    macro_rules! loops {
        ($name:literal, $bytes:literal, $r:literal, $v:literal, add: $add:expr, sum: $sum:expr, end: $end:literal) => {{
            macro_rules! triad {
                ($store:literal) => {
                    |sums, first, second, offset| {
                        // SAFETY: see `Loops::triad`.
                        unsafe {
                            asm!(
                                concat!($v, "movapd ", $r, "15, [r8]"),
                                ".p2align 6", "2:", ".irp i,0,1,2,3",
                                concat!($v, "movapd ", $r, "\\i, [rdx + rcx + \\i * ", $bytes, "]"),
                                $add,
                                concat!($v, $store, " [rdi + rcx + \\i * ", $bytes, "], ", $r, "\\i"),
                                ".endr", concat!("add rcx, 4 * ", $bytes), "jnz 2b", "sfence", $end,
                                in("rdi") sums, in("rsi") first, in("rdx") second, inout("rcx") offset => _, in("r8") &TWOS,
                                clobber_abi("C"), options(nostack),
                            )
                        }
                    }
                };
            }
            Loops {
                name: $name,
                vector_bytes: $bytes,
                read: |end, offset| {
                    // SAFETY: see `Loops::read`.
                    unsafe {
                        asm!(
                            ".p2align 6", "2:", ".irp i,0,1,2,3,4,5,6,7",
                            concat!($v, "movapd ", $r, "\\i, [rdi + rcx + \\i * ", $bytes, "]"),
                            ".endr", concat!("add rcx, 8 * ", $bytes), "jnz 2b", $end,
                            in("rdi") end, inout("rcx") offset => _, clobber_abi("C"), options(nostack),
                        )
                    }
                },
                triads: [triad!("movapd"), triad!("movntpd")],
                multiply_and_add: |rounds| {
                    // SAFETY: see `Loops::multiply_and_add`.
                    unsafe {
                        asm!(
                            ".irp i,0,1,2,3,4,5,6,7,8,9,10,11,14,15", concat!($v, "movapd ", $r, "\\i, [r8]"), ".endr",
                            ".p2align 6", "2:", ".irp i,0,1,2,3,4,5,6,7,8,9,10,11", $sum, ".endr", "dec rcx", "jnz 2b", $end,
                            inout("rcx") rounds => _, in("r8") &TWOS, clobber_abi("C"), options(nostack),
                        )
                    }
                },
            }
        }};
    }

    pub const AVX_512: Loops = loops!("AVX-512", 64, "zmm", "v",
        add: "vfmadd213pd zmm\\i, zmm15, [rsi + rcx + \\i * 64]", sum: "vfmadd231pd zmm\\i, zmm14, zmm15", end: "vzeroupper");
    pub const AVX2: Loops = loops!("AVX2", 32, "ymm", "v",
        add: "vfmadd213pd ymm\\i, ymm15, [rsi + rcx + \\i * 32]", sum: "vfmadd231pd ymm\\i, ymm14, ymm15", end: "vzeroupper");
    pub const SSE2: Loops = loops!("SSE2", 16, "xmm", "",
        add: "mulpd xmm\\i, xmm15; addpd xmm\\i, [rsi + rcx + \\i * 16]", sum: "mulpd xmm\\i, xmm14; addpd xmm\\i, xmm15", end: "");
}

#[cfg(target_arch = "aarch64")]
mod arm64 {
    use super::{Loops, asm};

    macro_rules! triad {
        ($store:literal) => {
            |sums, first, second, offset| {
                // SAFETY: see `Loops::triad`.
                unsafe {
                    asm!(
                        "fmov v31.2d, 2.0", "add x0, x0, x3", "add x1, x1, x3", "add x2, x2, x3",
                        "2:", ".rept 2", "ldp q0, q1, [x1], 32", "ldp q2, q3, [x2], 32",
                        "fmla v0.2d, v2.2d, v31.2d", "fmla v1.2d, v3.2d, v31.2d",
                        concat!($store, " q0, q1, [x0]"), "add x0, x0, 32", ".endr", "adds x3, x3, 64", "b.ne 2b",
                        inout("x0") sums => _, inout("x1") first => _, inout("x2") second => _, inout("x3") offset => _,
                        clobber_abi("C"), options(nostack),
                    )
                }
            }
        };
    }

    pub const NEON: Loops = Loops {
        name: "NEON",
        vector_bytes: 16,
        read: |end, offset| {
            // SAFETY: see `Loops::read`.
            unsafe {
                asm!(
                    "add x0, x0, x1", "2:", ".irp i,0,32,64,96", "ldp q0, q1, [x0, \\i]", ".endr",
                    "add x0, x0, 128", "adds x1, x1, 128", "b.ne 2b",
                    inout("x0") end => _, inout("x1") offset => _, clobber_abi("C"), options(nostack),
                )
            }
        },
        triads: [triad!("stp"), triad!("stnp")],
        multiply_and_add: |rounds| {
            // SAFETY: see `Loops::multiply_and_add`.
            unsafe {
                asm!(
                    ".irp i,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,31", "fmov v\\i\\().2d, 2.0", ".endr",
                    "2:", ".irp i,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23",
                    "fmla v\\i\\().2d, v31.2d, v31.2d", ".endr", "subs x0, x0, 1", "b.ne 2b",
                    inout("x0") rounds => _, clobber_abi("C"), options(nostack),
                )
            }
        },
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_triad_computes_each_element_and_no_other() {
        let numbered =
            |start: usize| [0, 1, 2].map(|block| Block(std::array::from_fn(|at| (start + 64 * block + at) as f64)));
        for (loops, bypasses_caches) in Loops::all().into_iter().flat_map(|loops| [(loops, false), (loops, true)]) {
            let mut sums = [Block([-1.0; _]); 5];
            loops.triad(&mut sums[1..4], &numbered(1000), &numbered(0), bypasses_caches);
            let expected = [-1.0; 64].into_iter().chain((0..192).map(|at| f64::from(1000 + 3 * at))).chain([-1.0; 64]);
            assert!(sums.iter().flat_map(|block| block.0).eq(expected), "{}", loops.name);
            loops.read(&sums);
            loops.multiply_and_add();
        }
    }
}
