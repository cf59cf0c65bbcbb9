//! 64 bytes to a bit mask, on the widest instructions that this processor has.
//!
//! A kernel is written once against [`Simd`], and compiled for each instruction set.
#![allow(unsafe_code)]

use wide::{i8x16, u8x16};

pub const BLOCK: usize = 64;
pub type Block = [u8; BLOCK];

/// Bit `i` of each result speaks of byte `i`.
pub trait Simd: Copy {
    fn equal(self, block: &Block, byte: u8) -> u64;
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
    fn at_least(self, block: &Block, byte: u8) -> u64;
    fn non_ascii(self, block: &Block) -> u64;

    /// Whether every byte is ASCII and greater than `byte`, which must be ASCII.
    fn all_above(self, block: &Block, byte: u8) -> bool;

    /// The bytes at `places`, each of which is under 16, or else over 127 and gives 0.
    fn shuffle(self, bytes: u8x16, places: u8x16) -> u8x16;
}

pub trait Kernel {
    type Output;

    /// Mark it `#[inline(always)]`, or it is compiled without the chosen instructions.
    fn run(self, simd: impl Simd) -> Self::Output;
}

pub fn run<K: Kernel>(kernel: K) -> K::Output {
    #[cfg(target_arch = "x86_64")]
    if avx2::is_available() {
        // SAFETY: the processor has every feature that `avx2::run` enables.
        return unsafe { avx2::run(kernel) };
    }
    kernel.run(Portable)
}

/// The whole blocks of `bytes`, and the rest as one more block, filled up with `padding`.
#[inline(always)]
pub fn blocks(bytes: &[u8], padding: u8) -> (&[Block], Block) {
    let (whole, rest) = bytes.as_chunks();
    let mut last = [padding; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    (whole, last)
}

/// Asks for the cache line of `value`, which is about to be needed.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch has no effect that a program can see.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

/// Writes `base` plus the place of each set bit to `out`, and returns how many there are.
/// It writes in fours, junk included, since a branch for each bit is what costs time.
#[inline(always)]
pub fn write_positions(mut mask: u64, base: u32, out: &mut [u32; BLOCK]) -> usize {
    let count = mask.count_ones() as usize;
    for four in out.as_chunks_mut::<4>().0 {
        for slot in four {
            *slot = base + mask.trailing_zeros();
            mask &= mask.wrapping_sub(1);
        }
        if mask == 0 {
            break;
        }
    }
    count
}

/// SSE2, NEON or plain code, whichever the target always has.
#[derive(Clone, Copy)]
pub struct Portable;

impl Portable {
    #[inline(always)]
    fn mask(block: &Block, test: impl Fn(u8x16) -> u8x16) -> u64 {
        let quarters = block.as_chunks::<16>().0.iter().rev();
        quarters.fold(0, |mask, &bytes| mask << 16 | u64::from(test(bytes.into()).to_bitmask()))
    }
}

impl Simd for Portable {
    #[inline(always)]
    fn equal(self, block: &Block, byte: u8) -> u64 {
        Self::mask(block, |bytes| bytes.simd_eq(u8x16::splat(byte)))
    }

    #[inline(always)]
    fn at_least(self, block: &Block, byte: u8) -> u64 {
        Self::mask(block, |bytes| bytes.max(u8x16::splat(byte)).simd_eq(bytes))
    }

    #[inline(always)]
    fn non_ascii(self, block: &Block) -> u64 {
        Self::mask(block, |bytes| bytes)
    }

    #[inline(always)]
    fn all_above(self, block: &Block, byte: u8) -> bool {
        let quarters: [i8x16; 4] = bytemuck::cast(*block);
        let [a, b, c, d] = quarters.map(|bytes| bytes.simd_gt(i8x16::splat(byte as i8)));
        (a & b & c & d).all()
    }

    #[inline(always)]
    fn shuffle(self, bytes: u8x16, places: u8x16) -> u8x16 {
        bytes.shuffle_zeroing(places)
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{Block, Kernel, Simd, u8x16};

    /// Only `run` makes one, so holding one proves that the processor has AVX2.
    #[derive(Clone, Copy)]
    struct Avx2;

    pub fn is_available() -> bool {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt")
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    pub fn run<K: Kernel>(kernel: K) -> K::Output {
        kernel.run(Avx2)
    }

    /// Hides where a mask came from. LLVM would otherwise combine masks as vectors of bytes, and
    /// move those one at a time.
    #[inline(always)]
    fn opaque(mut mask: u64) -> u64 {
        // SAFETY: there is no instruction.
        unsafe {
            std::arch::asm!("/* {0} */", inout(reg) mask, options(pure, nomem, nostack, preserves_flags))
        };
        mask
    }

    macro_rules! mask {
        ($block:expr, |$bytes:ident| $test:expr) => {{
            let [low, high]: [__m256i; 2] = bytemuck::cast(*$block);
            // SAFETY: this is only used in methods of `Avx2`.
            let (low, high) = unsafe {
                let $bytes = low;
                let low = _mm256_movemask_epi8($test);
                let $bytes = high;
                (low, _mm256_movemask_epi8($test))
            };
            opaque(u64::from(low as u32) | u64::from(high as u32) << 32)
        }};
    }

    impl Simd for Avx2 {
        #[inline(always)]
        fn equal(self, block: &Block, byte: u8) -> u64 {
            mask!(block, |bytes| _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(byte as i8)))
        }

        #[inline(always)]
        fn at_least(self, block: &Block, byte: u8) -> u64 {
            let byte = byte as i8;
            mask!(block, |bytes| {
                _mm256_cmpeq_epi8(_mm256_max_epu8(bytes, _mm256_set1_epi8(byte)), bytes)
            })
        }

        #[inline(always)]
        fn non_ascii(self, block: &Block) -> u64 {
            mask!(block, |bytes| bytes)
        }

        #[inline(always)]
        fn all_above(self, block: &Block, byte: u8) -> bool {
            let [low, high]: [__m256i; 2] = bytemuck::cast(*block);
            // SAFETY: there is an `Avx2`.
            unsafe {
                let least = _mm256_min_epi8(low, high);
                _mm256_movemask_epi8(_mm256_cmpgt_epi8(least, _mm256_set1_epi8(byte as i8))) == -1
            }
        }

        #[inline(always)]
        fn shuffle(self, bytes: u8x16, places: u8x16) -> u8x16 {
            // SAFETY: there is an `Avx2`, and so SSSE3.
            bytemuck::cast(unsafe {
                _mm_shuffle_epi8(bytemuck::cast(bytes), bytemuck::cast(places))
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy)]
    struct Masks(Block, u8);

    impl Kernel for Masks {
        type Output = [u64; 3];

        #[inline(always)]
        fn run(self, simd: impl Simd) -> [u64; 3] {
            let Self(block, byte) = self;
            [simd.equal(&block, byte), simd.at_least(&block, byte), simd.non_ascii(&block)]
        }
    }

    #[derive(Clone, Copy)]
    struct Others(Block, u8, [u8; 16]);

    impl Kernel for Others {
        type Output = (bool, [u8; 16]);

        #[inline(always)]
        fn run(self, simd: impl Simd) -> Self::Output {
            let Self(block, byte, places) = self;
            let shuffled = simd.shuffle(block.as_chunks::<16>().0[0].into(), places.into());
            (simd.all_above(&block, byte), shuffled.to_array())
        }
    }

    #[test]
    fn every_instruction_set_compares_and_shuffles_as_a_plain_loop_does() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let mut block: Block = std::array::from_fn(|_| random.u8(32..128));
            block[random.usize(..BLOCK)] = random.u8(..);
            let (byte, places) = (random.u8(..34), std::array::from_fn(|_| random.u8(..) & 0x8f));
            let expected = (
                block.iter().all(|&other| other > byte && other.is_ascii()),
                places.map(|place| if place < 16 { block[usize::from(place)] } else { 0 }),
            );
            assert_eq!(run(Others(block, byte, places)), expected);
            assert_eq!(Others(block, byte, places).run(Portable), expected);
        }
    }

    #[test]
    fn every_instruction_set_agrees_with_a_plain_loop() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let block: Block = std::array::from_fn(|_| random.u8(..));
            let byte = block[random.usize(..BLOCK)];
            let plain = |test: &dyn Fn(u8) -> bool| -> u64 {
                (0..BLOCK).map(|at| u64::from(test(block[at])) << at).sum()
            };
            let expected = [plain(&|b| b == byte), plain(&|b| b >= byte), plain(&|b| b > 127)];
            assert_eq!(run(Masks(block, byte)), expected);
            assert_eq!(Masks(block, byte).run(Portable), expected);
        }
    }
}
