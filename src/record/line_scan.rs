//! Frames a whole buffer of lines in one SIMD pass. `Terminator::next` is its plain twin.

use crate::simd::{self, BLOCK, Block, Kernel, Simd};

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

    /// Calls `visit` with each block, the last byte of each terminator in it, and each CRLF's CR.
    #[inline(always)]
    fn each_block(self, simd: impl Simd, bytes: &[u8], mut visit: impl FnMut(&Block, u64, u64)) {
        let padding = (0..).find(|&byte| byte != self.lf && Some(byte) != self.cr).unwrap_or(0);
        let (whole, last) = simd::blocks(bytes, padding);
        let mut block = whole.first().unwrap_or(&last);
        for following in 1..=whole.len() + 1 {
            let next = whole.get(following).unwrap_or(&last);
            let lf = simd.equal(block, self.lf);
            match self.cr.map_or(0, |cr| simd.equal(block, cr)) {
                0 => visit(block, lf, 0),
                cr => {
                    let crlf = cr & (lf >> 1 | u64::from(next[0] == self.lf) << 63);
                    visit(block, lf | cr ^ crlf, crlf);
                }
            }
            block = next;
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
            |_, ends, _| count += ends.count_ones() as usize,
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
        let (mut base, mut non_ascii, mut crlfs) = (1, 0, 0);
        line_ends.each_block(
            simd,
            bytes,
            #[inline(always)]
            |block, ends, crlf| {
                if count >= STAGED {
                    starts.extend_from_slice(&staged[..std::mem::take(&mut count)]);
                }
                let room = staged[count..].first_chunk_mut().expect("a block's worth is free");
                count += simd::write_positions(ends, base, room);
                base += BLOCK as u32;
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
