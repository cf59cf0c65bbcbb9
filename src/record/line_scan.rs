//! Frames a whole buffer of lines in one SIMD pass. `Terminator::next` is its plain twin.

use crate::simd::{self, BLOCK, Block, Kernel, Simd};

/// How many blocks are looked at to tell whether lines are long.
const SAMPLED: usize = 16;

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

impl LineEnds {
    /// The lines of `bytes`, and whether all of it is ASCII.
    pub fn frame(self, bytes: &[u8]) -> (Spans, bool) {
        simd::run(Frame(self, bytes))
    }

    pub fn count(self, bytes: &[u8]) -> usize {
        let ends_open = bytes.last().is_some_and(|&last| last != self.lf && Some(last) != self.cr);
        simd::run(Count(self, bytes)) + usize::from(ends_open)
    }

    /// Calls `visit` with a block's number, the block, the last byte of each terminator in it, and
    /// each CRLF's CR. It may leave out blocks of ASCII that hold none.
    #[inline(always)]
    fn each_block(
        self,
        simd: impl Simd,
        bytes: &[u8],
        mut visit: impl FnMut(usize, &Block, u64, u64),
    ) {
        let padding = (0..).find(|&byte| byte != self.lf && Some(byte) != self.cr).unwrap_or(0);
        let (whole, last) = simd::blocks(bytes, padding);
        let highest = self.lf.max(self.cr.unwrap_or(0)).min(127);
        // Skipping takes a branch, which pays only where lines are long enough to predict it.
        let mut plain = 0;
        for block in whole.iter().take(SAMPLED) {
            plain += usize::from(simd.all_above(block, highest));
        }
        let skips = plain >= SAMPLED * 3 / 4;
        let mut number = 0;
        while number <= whole.len() {
            while skips && number < whole.len() && simd.all_above(&whole[number], highest) {
                number += 1;
            }
            let block = whole.get(number).unwrap_or(&last);
            let (mut ends, mut crlf) = (simd.equal(block, self.lf), 0);
            let cr = match self.cr {
                Some(cr) => simd.equal(block, cr),
                None => 0,
            };
            if cr != 0 {
                let next = whole.get(number + 1).unwrap_or(&last)[0];
                crlf = cr & (ends >> 1 | u64::from(next == self.lf) << 63);
                ends |= cr ^ crlf;
            }
            visit(number, block, ends, crlf);
            number += 1;
        }
    }
}

struct Count<'a>(LineEnds, &'a [u8]);

impl Kernel for Count<'_> {
    type Output = usize;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> usize {
        let mut count = 0;
        self.0.each_block(
            simd,
            self.1,
            #[inline(always)]
            |_, _, ends, _| count += ends.count_ones() as usize,
        );
        count
    }
}

struct Frame<'a>(LineEnds, &'a [u8]);

impl Kernel for Frame<'_> {
    type Output = (Spans, bool);

    #[inline(always)]
    fn run(self, simd: impl Simd) -> (Spans, bool) {
        const STAGED: usize = 512;
        let Self(line_ends, bytes) = self;
        let mut starts = Vec::with_capacity(bytes.len() / 16 + 2);
        starts.push(0);
        let (mut staged, mut count) = ([0; STAGED + BLOCK], 0);
        let (mut non_ascii, mut crlfs) = (0, 0);
        line_ends.each_block(
            simd,
            bytes,
            #[inline(always)]
            |number, block, ends, crlf| {
                if count >= STAGED {
                    starts.extend_from_slice(&staged[..std::mem::take(&mut count)]);
                }
                let room = staged[count..].first_chunk_mut().expect("a block's worth is free");
                count += simd::write_positions(ends, (number * BLOCK + 1) as u32, room);
                non_ascii |= simd.non_ascii(block);
                crlfs += crlf.count_ones() as usize;
            },
        );
        starts.extend_from_slice(&staged[..count]);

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
        (Spans { starts, ends }, non_ascii == 0)
    }
}
