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
pub(super) fn prefix(bytes: &[u8]) -> u128 {
    u128::from_be_bytes(bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    }))
}
