//! Frames a whole buffer of lines in one SIMD pass. `Terminator::next` is its plain twin.

use crate::simd::{self, BLOCK, Kernel, Simd};

/// How many blocks go through each stage together. They stay in the nearest cache, and several
/// tight loops beat one that runs out of registers.
const TILE: usize = 64;

/// Records as ranges of one buffer, which is under 4 GiB.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Spans {
    pub starts: Vec<u32>,
    pub ends: Vec<u32>,
}

impl Spans {
    pub fn with_capacity(records: usize) -> Self {
        Self { starts: Vec::with_capacity(records), ends: Vec::with_capacity(records) }
    }

    #[inline]
    pub fn push(&mut self, start: usize, end: usize) {
        self.starts.push(start as u32);
        self.ends.push(end as u32);
    }

    pub fn ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.starts.iter().zip(&self.ends).map(|(&start, &end)| start as usize..end as usize)
    }
}

/// One-byte line ends. For a one-byte delimiter, `lf` is that and `cr` is `None`.
#[derive(Clone, Copy)]
pub struct LineEnds {
    pub lf: u8,
    pub cr: Option<u8>,
}

/// Which bytes are sure to decode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Allowed {
    Ascii,
    Utf8,
    Anything,
}

impl LineEnds {
    /// The lines of `bytes`, and whether all of it is ASCII.
    pub fn frame(self, bytes: &[u8]) -> (Spans, bool) {
        simd::run(Frame(self, bytes))
    }

    /// The number of lines, unless `bytes` hold more than `allowed`.
    pub fn count(self, bytes: &[u8], allowed: Allowed) -> Option<usize> {
        let ends_open = bytes.last().is_some_and(|&last| last != self.lf && Some(last) != self.cr);
        Some(simd::run(Count(self, bytes, allowed))? + usize::from(ends_open))
    }

    /// Calls `visit` with each tile's place in `bytes`, its ends, and whether it is ASCII. Returns
    /// how many of the ends are CRLFs, and whether all is ASCII.
    #[inline(always)]
    fn each_tile(
        self,
        simd: impl Simd,
        bytes: &[u8],
        mut visit: impl FnMut(usize, &[u64], bool),
    ) -> (usize, bool) {
        let padding = (0..).find(|&byte| byte != self.lf && Some(byte) != self.cr).unwrap_or(0);
        let (whole, last) = simd::blocks(bytes, padding);
        let (mut ends, mut start, mut crlfs, mut ascii) = ([0; TILE], 0, 0, true);
        for tile in whole.chunks(TILE).chain([std::slice::from_ref(&last)]) {
            let (ends, after) = (&mut ends[..tile.len()], start + tile.len() * BLOCK);
            let survey = simd.survey(tile, self.lf, self.cr.unwrap_or(self.lf), ends);
            ascii &= survey.is_ascii;
            if let Some(cr) = self.cr.filter(|_| survey.has_other) {
                let mut next_is_lf = u64::from(bytes.get(after) == Some(&self.lf));
                for (ends, block) in ends.iter_mut().zip(tile).rev() {
                    let (lf, cr) = (*ends, simd.equal(block, cr));
                    let crlf = cr & (lf >> 1 | next_is_lf << 63);
                    (*ends, next_is_lf) = (lf | cr ^ crlf, lf & 1);
                    crlfs += crlf.count_ones() as usize;
                }
            }
            visit(start, ends, survey.is_ascii);
            start = after;
        }
        (crlfs, ascii)
    }
}

struct Count<'a>(LineEnds, &'a [u8], Allowed);

impl Kernel for Count<'_> {
    type Output = Option<usize>;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> Option<usize> {
        let Self(line_ends, bytes, allowed) = self;
        let (mut count, mut checked, mut is_valid) = (0, 0, true);
        line_ends.each_tile(
            simd,
            bytes,
            #[inline(always)]
            |start, tile, is_ascii| {
                for ends in tile {
                    count += ends.count_ones() as usize;
                }
                if !is_ascii && allowed != Allowed::Anything {
                    // Checked now, while the tile is in the nearest cache.
                    let from = start.max(checked);
                    checked = end_of_character(bytes, start + tile.len() * BLOCK);
                    is_valid &= allowed == Allowed::Utf8
                        && simdutf8::basic::from_utf8(&bytes[from..checked]).is_ok();
                }
            },
        );
        is_valid.then_some(count)
    }
}

/// Moves `at` past the rest of a UTF-8 character that began before it.
#[inline]
fn end_of_character(bytes: &[u8], at: usize) -> usize {
    let at = at.min(bytes.len());
    at + bytes[at..].iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count()
}

struct Frame<'a>(LineEnds, &'a [u8]);

impl Kernel for Frame<'_> {
    type Output = (Spans, bool);

    #[inline(always)]
    fn run(self, simd: impl Simd) -> (Spans, bool) {
        let Self(line_ends, bytes) = self;
        let mut starts = Vec::with_capacity(bytes.len() / 16 + 2);
        starts.push(0);
        const STAGED: usize = 512;
        let mut staged = [0; STAGED + BLOCK];
        let (crlfs, ascii) = line_ends.each_tile(
            simd,
            bytes,
            #[inline(always)]
            |start, tile, _| {
                let (mut with_ends, mut count) = (0u64, 0);
                for (number, &ends) in tile.iter().enumerate() {
                    with_ends |= u64::from(ends != 0) << number;
                }
                while with_ends != 0 {
                    if count >= STAGED {
                        starts.extend_from_slice(&staged[..std::mem::take(&mut count)]);
                    }
                    let number = with_ends.trailing_zeros() as usize;
                    let room = staged[count..].first_chunk_mut().expect("a block's worth is free");
                    let base = (start + number * BLOCK + 1) as u32;
                    count += simd::write_positions(tile[number], base, room);
                    with_ends &= with_ends - 1;
                }
                starts.extend_from_slice(&staged[..count]);
            },
        );

        let nexts = starts[1..].iter();
        let mut ends = Vec::with_capacity(starts.len());
        if crlfs == 0 || crlfs == nexts.len() {
            let gap = 1 + u32::from(crlfs > 0);
            ends.extend(nexts.map(|next| next - gap));
        } else {
            let crlf = [line_ends.cr.unwrap_or_default(), line_ends.lf];
            let gap = |next: u32| 1 + u32::from(bytes[..next as usize].ends_with(&crlf));
            ends.extend(nexts.map(|&next| next - gap(next)));
        }
        if starts.last() == Some(&(bytes.len() as u32)) {
            starts.pop();
        } else {
            ends.push(bytes.len() as u32);
        }
        (Spans { starts, ends }, ascii)
    }
}
