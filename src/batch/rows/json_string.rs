//! JSON's strings, checked and unescaped in one pass. Most of a corpus's bytes go through here.

use crate::simd::{BLOCK, STRIDE, Simd};

/// What went wrong, and at which byte.
pub(super) type Fault = (&'static str, usize);

/// Where strings are unescaped to. It has room for all the source and a stride more.
pub(super) struct Unescaped<'a> {
    pub buffer: &'a mut [u8],
    pub length: usize,
    /// The bits of every character that was written as `\uXXXX`.
    pub escaped_bits: u32,
    pub has_lone_surrogate: bool,
}

const NOT_HEX: u32 = 1 << 16;

const HEX: [u32; 256] = {
    let (mut table, mut byte) = ([NOT_HEX; 256], 0);
    while byte < 128 {
        if let Some(digit) = (byte as u8 as char).to_digit(16) {
            table[byte] = digit;
        }
        byte += 1;
    }
    table
};

/// What each letter after a backslash stands for, or 0.
const ESCAPES: [u8; 256] = {
    let (mut table, mut at) = ([0; 256], 0);
    while at < 8 {
        table[b"\"\\/bfnrt"[at] as usize] = b"\"\\/\x08\x0c\n\r\t"[at];
        at += 1;
    }
    table
};

/// The number in a `\uXXXX` at `at`.
#[inline(always)]
fn code_unit(record: &[u8], at: usize) -> Option<u32> {
    let &[b'\\', b'u', a, b, c, d] = record.get(at..at + 6)? else { return None };
    let digit = |byte: u8| HEX[usize::from(byte)];
    Some(digit(a) << 12 | digit(b) << 8 | digit(c) << 4 | digit(d)).filter(|&unit| unit < NOT_HEX)
}

/// `STRIDE` bytes from `at`, filled up with zeros at the buffer's end.
#[inline(always)]
pub(super) fn stride_at(source: &[u8], at: usize) -> [u8; STRIDE] {
    #[cold]
    fn padded(rest: &[u8]) -> [u8; STRIDE] {
        let mut stride = [0; STRIDE];
        stride[..rest.len()].copy_from_slice(rest);
        stride
    }
    match source.get(at..at + STRIDE).and_then(<[u8]>::first_chunk) {
        Some(stride) => *stride,
        None => padded(source.get(at..).unwrap_or_default()),
    }
}

/// Where the string at `at` ends, after its quote, if it is plainly valid. It takes no branch for an
/// escape, as `Unescaped::string` does, which is its plain twin and finds what is wrong.
#[inline(always)]
pub(super) fn past_string(simd: impl Simd, source: &[u8], mut at: usize) -> Option<usize> {
    const ODD: u64 = 0xaaaa_aaaa_aaaa_aaaa;
    let first = at + simd.string_stops(&stride_at(source, at)).trailing_zeros() as usize;
    if *source.get(first)? == b'"' {
        return Some(first + 1);
    }
    // Whether the block starts with an escaped byte, and which of its first must be hex digits.
    let (mut starts_escaped, mut digits_due) = (0, 0);
    loop {
        let block = source.get(at..)?.first_chunk::<BLOCK>()?;
        let (backslashes, quotes) = (simd.equal(block, b'\\'), simd.equal(block, b'"'));
        // The subtraction carries through each run of backslashes, and marks every other one.
        let free = backslashes & !starts_escaped;
        let marks = (free << 1 | ODD).wrapping_sub(free) ^ ODD;
        let escaped = marks ^ (backslashes | starts_escaped);
        let ends = quotes & !escaped | !simd.at_least(block, b' ');
        let inside = ends ^ ends.wrapping_sub(1);
        let rare = escaped & inside & !(backslashes | quotes | simd.equal(block, b'n'));
        if rare | digits_due != 0 {
            let units = rare & simd.equal(block, b'u');
            let mut known = units;
            for letter in *b"/bfrt" {
                known |= simd.equal(block, letter);
            }
            let mut digits = 0;
            for [low, high] in [*b"09", *b"af", *b"AF"] {
                digits |= simd.at_least(block, low) & !simd.at_least(block, high + 1);
            }
            let due = (1..=4).fold(0, |due, shift| due | u128::from(units) << shift)
                | u128::from(digits_due);
            if rare & !known | due as u64 & !digits != 0 {
                return None;
            }
            digits_due = (due >> BLOCK) as u64;
        }
        if ends != 0 {
            let end = ends.trailing_zeros() as usize;
            return (block[end] == b'"').then_some(at + end + 1);
        }
        (at, starts_escaped) = (at + BLOCK, (marks & backslashes) >> 63);
    }
}

impl Unescaped<'_> {
    /// Reads from just after an opening quote to just after the closing one, and appends
    /// the text. `record` is the start of `source`, which may be read beyond it.
    #[inline(always)]
    pub fn string(
        &mut self,
        simd: impl Simd,
        (source, record): (&[u8], &[u8]),
        mut at: usize,
    ) -> Result<usize, Fault> {
        let (buffer, mut length) = (&mut *self.buffer, self.length);
        loop {
            let stride = stride_at(source, at);
            buffer[length..length + STRIDE].copy_from_slice(&stride);
            let stops = simd.string_stops(&stride);
            if stops == 0 && at < record.len() {
                (at, length) = (at + STRIDE, length + STRIDE);
                continue;
            }
            let plain = stops.trailing_zeros() as usize;
            (at, length) = (at + plain, length + plain);
            match record.get(at) {
                Some(b'"') => {
                    self.length = length;
                    return Ok(at + 1);
                }
                Some(b'\\') => {}
                Some(_) => return Err(("a string holds a raw control character", at)),
                None => return Err(("a string is not closed", record.len())),
            }
            let simple = ESCAPES[usize::from(*record.get(at + 1).unwrap_or(&0))];
            if simple != 0 {
                buffer[length] = simple;
                (at, length) = (at + 2, length + 1);
                continue;
            }
            let first = at;
            while let Some(mut point) = code_unit(record, at) {
                at += 6;
                if point & 0xf800 == 0xd800 {
                    match code_unit(record, at) {
                        Some(low @ 0xdc00..0xe000) if point < 0xdc00 => {
                            (point, at) = (0x10000 + ((point & 0x3ff) << 10 | low & 0x3ff), at + 6);
                        }
                        _ => self.has_lone_surrogate = true,
                    }
                }
                self.escaped_bits |= point;
                let (bytes, count) = utf8(point);
                buffer[length..length + 4].copy_from_slice(&bytes.to_le_bytes());
                length += count;
            }
            if at == first {
                return Err(("a string holds an unknown escape", at));
            }
        }
    }
}

/// The bytes, lowest first, and their number. Unlike `char`, it takes surrogates.
#[inline(always)]
fn utf8(point: u32) -> (u32, usize) {
    let six = |shift: u32| point >> shift & 0x3f | 0x80;
    match point {
        0x800..0x10000 => (0xe0 | point >> 12 | six(6) << 8 | six(0) << 16, 3),
        0..0x80 => (point, 1),
        0x80..0x800 => (0xc0 | point >> 6 | six(0) << 8, 2),
        _ => (0xf0 | point >> 18 | six(12) << 8 | six(6) << 16 | six(0) << 24, 4),
    }
}
