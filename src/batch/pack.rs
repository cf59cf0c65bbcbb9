//! Copies strings end to end, without the gaps between them, as Arrow's `string` wants them.
#![allow(unsafe_code)]

use bytes::Bytes;

use super::Strings;
use crate::simd::{self, Kernel, Simd};

const VECTOR: usize = 32;

/// Where each string starts and the last ends, and the strings.
pub fn pack(strings: &Strings) -> (Vec<i32>, Bytes) {
    let total = strings.ranges().map(|range| range.len()).sum::<usize>();
    match total / strings.starts.len().max(1) {
        0..20 => simd::run(Pack::<32>(strings)),
        _ => simd::run(Pack::<96>(strings)),
    }
}

/// Strings are copied in whole strides, so most take no branch on their length.
struct Pack<'a, const STRIDE: usize>(&'a Strings);

impl<const STRIDE: usize> Kernel for Pack<'_, STRIDE> {
    type Output = (Vec<i32>, Bytes);

    #[inline(always)]
    fn run(self, _: impl Simd) -> Self::Output {
        let (starts, ends, data) = (&self.0.starts[..], &self.0.ends[..], &self.0.data[..]);
        let spans =
            || starts.iter().zip(ends).map(|(&at, end)| (at as usize, end.wrapping_sub(at)));
        let total = spans().map(|(_, size)| u64::from(size)).sum::<u64>();
        let mut values = Vec::<u8>::with_capacity(usize::try_from(total).unwrap() + STRIDE);
        let (out, mut length) = (values.as_mut_ptr(), 0);
        let mut offsets = Vec::with_capacity(starts.len() + 1);
        offsets.push(0);
        let mut strided = 0;
        for ((start, size), offset) in spans().zip(offsets.spare_capacity_mut()) {
            let size = size as usize;
            if start as u64 + size as u64 + STRIDE as u64 > data.len() as u64 {
                break;
            }
            // SAFETY: the sizes add up to `total`, so `out` has room for this string and a stride
            // more. `data` was just checked to hold as much.
            unsafe {
                let (from, to) = (data.as_ptr().add(start), out.add(length));
                let mut copied = 0;
                loop {
                    // One copy of it all would store backwards, which is a fifth slower.
                    for at in (0..STRIDE / VECTOR).map(|number| copied + number * VECTOR) {
                        to.add(at).copy_from_nonoverlapping(from.add(at), VECTOR);
                    }
                    if copied + STRIDE >= size {
                        break;
                    }
                    copied = simd::opaque(copied + STRIDE);
                }
            }
            (length, strided) = (length + size, strided + 1);
            offset.write(length as i32);
        }
        // SAFETY: each string was written just after the one before, and so was each offset.
        unsafe {
            values.set_len(length);
            offsets.set_len(1 + strided);
        }
        for (start, size) in spans().skip(strided) {
            values.extend_from_slice(&data[start..][..size as usize]);
            offsets.push(values.len() as i32);
        }
        (offsets, values.into())
    }
}
