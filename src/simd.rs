//! 64 bytes to a bit mask, on the widest instructions that this processor has.
//!
//! A kernel is written once against [`Simd`], and compiled for each instruction set.
#![allow(unsafe_code)]

use wide::u8x16;

pub const BLOCK: usize = 64;
pub type Block = [u8; BLOCK];
/// Half a block, for text that is looked at in short runs.
pub const STRIDE: usize = 32;
pub type Stride = [u8; STRIDE];

/// Bit `i` of each result speaks of byte `i`.
pub trait Simd: Copy {
    fn equal(self, block: &Block, byte: u8) -> u64;
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
    fn at_least(self, block: &Block, byte: u8) -> u64;
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
    fn non_ascii(self, block: &Block) -> u64;

    fn same_bytes(self, one: &Stride, other: &Stride) -> u32;
    /// Quotes, backslashes and control characters, at which a JSON string's plain text stops.
    fn string_stops(self, stride: &Stride) -> u32;

    /// Writes where `byte` is in each block to `masks`, and notes what else is in any of them.
    fn survey(self, blocks: &[Block], byte: u8, other: u8, masks: &mut [u64]) -> Survey;

    /// The bytes at `places`, each of which is under 16, or else over 127 and gives 0.
    fn shuffle(self, bytes: u8x16, places: u8x16) -> u8x16;
}

#[derive(Debug, PartialEq, Eq)]
pub struct Survey {
    pub has_other: bool,
    pub is_ascii: bool,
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

/// Hides where a number came from, so that the compiler keeps the code around it as it is written.
#[inline(always)]
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused_mut))]
pub fn opaque(mut number: usize) -> usize {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) number, options(pure, nomem, nostack, preserves_flags))
    };
    number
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
    fn same_bytes(self, one: &Stride, other: &Stride) -> u32 {
        let [[a, b], [c, d]]: [[u8x16; 2]; 2] = bytemuck::cast([*one, *other]);
        a.simd_eq(c).to_bitmask() | b.simd_eq(d).to_bitmask() << 16
    }

    #[inline(always)]
    fn string_stops(self, stride: &Stride) -> u32 {
        let [low, high] = bytemuck::cast::<_, [u8x16; 2]>(*stride).map(|bytes| {
            let is = |byte| bytes.simd_eq(u8x16::splat(byte));
            (is(b'"') | is(b'\\') | bytes.min(u8x16::splat(0x1f)).simd_eq(bytes)).to_bitmask()
        });
        low | high << 16
    }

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
    fn survey(self, blocks: &[Block], byte: u8, other: u8, masks: &mut [u64]) -> Survey {
        let (mut others, mut all) = (u8x16::ZERO, u8x16::ZERO);
        for (block, mask) in blocks.iter().zip(masks) {
            *mask = self.equal(block, byte);
            for quarter in bytemuck::cast::<_, [u8x16; 4]>(*block) {
                (others, all) = (others | quarter.simd_eq(u8x16::splat(other)), all | quarter);
            }
        }
        Survey { has_other: others.any(), is_ascii: all.to_bitmask() == 0 }
    }

    #[inline(always)]
    fn shuffle(self, bytes: u8x16, places: u8x16) -> u8x16 {
        bytes.shuffle_zeroing(places)
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{Block, Kernel, Simd, Stride, Survey, opaque, u8x16};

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
            // LLVM would otherwise combine masks as vectors of bytes, and move those one at a time.
            opaque(low as u32 as usize | (high as u32 as usize) << 32) as u64
        }};
    }

    impl Simd for Avx2 {
        #[inline(always)]
        fn same_bytes(self, one: &Stride, other: &Stride) -> u32 {
            let (one, other) = (bytemuck::cast(*one), bytemuck::cast(*other));
            // SAFETY: there is an `Avx2`.
            unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi8(one, other)) as u32 }
        }

        #[inline(always)]
        fn string_stops(self, stride: &Stride) -> u32 {
            let bytes = bytemuck::cast(*stride);
            // SAFETY: there is an `Avx2`.
            unsafe {
                let quotes = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(b'"' as i8));
                let backslashes = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(b'\\' as i8));
                let controls =
                    _mm256_cmpeq_epi8(_mm256_min_epu8(bytes, _mm256_set1_epi8(0x1f)), bytes);
                _mm256_movemask_epi8(_mm256_or_si256(
                    _mm256_or_si256(quotes, backslashes),
                    controls,
                )) as u32
            }
        }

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
        fn survey(self, blocks: &[Block], byte: u8, other: u8, masks: &mut [u64]) -> Survey {
            // SAFETY: there is an `Avx2`.
            unsafe {
                let (mut others, mut all) = (_mm256_setzero_si256(), _mm256_setzero_si256());
                for (block, mask) in blocks.iter().zip(masks) {
                    *mask = self.equal(block, byte);
                    for half in bytemuck::cast::<_, [__m256i; 2]>(*block) {
                        let found = _mm256_cmpeq_epi8(half, _mm256_set1_epi8(other as i8));
                        (others, all) =
                            (_mm256_or_si256(others, found), _mm256_or_si256(all, half));
                    }
                }
                let has_other = _mm256_movemask_epi8(others) != 0;
                Survey { has_other, is_ascii: _mm256_movemask_epi8(all) == 0 }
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
        type Output = [u64; 5];

        #[inline(always)]
        fn run(self, simd: impl Simd) -> [u64; 5] {
            let Self(block, byte) = self;
            let [low, high]: [Stride; 2] = bytemuck::cast(block);
            let joined = |[low, high]: [u32; 2]| u64::from(low) | u64::from(high) << 32;
            [
                simd.equal(&block, byte),
                simd.at_least(&block, byte),
                simd.non_ascii(&block),
                joined([
                    simd.same_bytes(&low, &[byte; STRIDE]),
                    simd.same_bytes(&high, &[byte; STRIDE]),
                ]),
                joined([simd.string_stops(&low), simd.string_stops(&high)]),
            ]
        }
    }

    #[derive(Clone, Copy)]
    struct Others(Block, u8, [u8; 16]);

    impl Kernel for Others {
        type Output = (Survey, u64, [u8; 16]);

        #[inline(always)]
        fn run(self, simd: impl Simd) -> Self::Output {
            let Self(block, byte, places) = self;
            let shuffled = simd.shuffle(block.as_chunks::<16>().0[0].into(), places.into());
            let mut masks = [0; 2];
            let survey = simd.survey(&[block, [b' '; BLOCK]], block[0], byte, &mut masks);
            (survey, masks[0], shuffled.to_array())
        }
    }

    #[test]
    fn every_instruction_set_compares_and_shuffles_as_a_plain_loop_does() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let mut block: Block = std::array::from_fn(|_| random.u8(32..128));
            block[random.usize(..BLOCK)] = random.u8(..);
            let (byte, places) = (random.u8(33..), std::array::from_fn(|_| random.u8(..) & 0x8f));
            let expected = (
                Survey { has_other: block.contains(&byte), is_ascii: block.is_ascii() },
                (0..BLOCK).map(|at| u64::from(block[at] == block[0]) << at).sum(),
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
            let expected = [
                plain(&|b| b == byte),
                plain(&|b| b >= byte),
                plain(&|b| b > 127),
                plain(&|b| b == byte),
                plain(&|b| b < 32 || b == b'"' || b == b'\\'),
            ];
            assert_eq!(run(Masks(block, byte)), expected);
            assert_eq!(Masks(block, byte).run(Portable), expected);
        }
    }
}
