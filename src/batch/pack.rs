//! Copies strings end to end, without the gaps between them, as Arrow's `string` wants them.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use bytes::Bytes;

use super::Strings;
use crate::simd::{self, Kernel, Simd};

/// Where each string starts and the last ends, and the strings.
pub fn pack(strings: &Strings) -> (Vec<i32>, Bytes) {
    let (first, last) = (strings.starts.first(), strings.ends.last());
    let extent = first.zip(last).map_or(0, |(first, last)| (last - first) as usize);
    match extent / strings.starts.len().max(1) {
        0..20 => simd::run(Pack::<32>(strings)),
        _ => simd::run(Pack::<96>(strings)),
    }
}

/// A string of up to `STRIDE` bytes is copied as exactly that many, with no branch on its length.
struct Pack<'a, const STRIDE: usize>(&'a Strings);

impl<const STRIDE: usize> Kernel for Pack<'_, STRIDE> {
    type Output = (Vec<i32>, Bytes);

    #[inline(always)]
    fn run(self, _: impl Simd) -> Self::Output {
        let (starts, ends, data) = (&self.0.starts[..], &self.0.ends[..], &self.0.data[..]);
        let total = ends.iter().zip(starts).map(|(end, start)| end - start).sum::<u32>() as usize;
        let mut values = Vec::with_capacity(total + STRIDE);
        let mut offsets = vec![0; starts.len() + 1];
        let (out, mut length) = (values.spare_capacity_mut(), 0);
        for ((&start, &end), offset) in starts.iter().zip(ends).zip(&mut offsets[1..]) {
            let (from, to) = (&data[start as usize..], &mut out[length..]);
            let size = (end - start) as usize;
            match (from.first_chunk::<STRIDE>(), to.first_chunk_mut::<STRIDE>()) {
                (Some(from), Some(to)) if size <= STRIDE => {
                    to.write_copy_of_slice(from);
                }
                _ => copy_exactly(&from[..size], &mut to[..size]),
            }
            length += size;
            *offset = length as i32;
        }
        // SAFETY: each string was written just after the one before, and they end at `length`.
        unsafe { values.set_len(length) };
        (offsets, values.into())
    }
}

/// Apart, or the compiler merges it with the copy of a stride into one call of `memcpy`.
#[inline(never)]
pub fn copy_exactly<Unit: Copy>(from: &[Unit], to: &mut [MaybeUninit<Unit>]) {
    to.write_copy_of_slice(from);
}
