//! A key and a value as they are stored: both lengths, then both.

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub(super) stored: &'a [u8],
}

impl<'a> Entry<'a> {
    /// The entry at the start of `bytes`, if all of it is there.
    #[inline]
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut rest = bytes;
        let (key, value) = (take_length(&mut rest)?, take_length(&mut rest)?);
        let (key, value) = (rest.split_off(..key)?, rest.split_off(..value)?);
        Some(Self { key, value, stored: &bytes[..bytes.len() - rest.len()] })
    }

    #[inline]
    pub(super) fn put(out: &mut Vec<u8>, key: &[u8], value: &[u8]) {
        put_length(out, key.len());
        put_length(out, value.len());
        out.extend_from_slice(key);
        out.extend_from_slice(value);
    }
}

/// Seven bits to a byte, the lowest first.
#[inline]
pub fn put_length(out: &mut Vec<u8>, mut length: usize) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

#[inline]
pub fn take_length(bytes: &mut &[u8]) -> Option<usize> {
    let mut length = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(length);
        }
    }
    None
}

/// The first 16 bytes, padded with zeros, as a number that sorts as they do.
#[inline]
pub fn prefix(bytes: &[u8]) -> u128 {
    // Two loads that may overlap are quicker than a copy of any length.
    let shift = |width: usize| 8 * (16 - width);
    let ends = |first: u128, last: u128, width| first << shift(width) | last << shift(bytes.len());
    if let Some(first) = bytes.first_chunk() {
        u128::from_be_bytes(*first)
    } else if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        ends(u64::from_be_bytes(*first).into(), u64::from_be_bytes(*last).into(), 8)
    } else if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        ends(u32::from_be_bytes(*first).into(), u32::from_be_bytes(*last).into(), 4)
    } else {
        bytes.iter().rfold(0, |rest, byte| u128::from(*byte) << shift(1) | rest >> 8)
    }
}
