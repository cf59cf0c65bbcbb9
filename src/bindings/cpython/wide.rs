//! Turns UTF-8 into the forms that CPython stores, on a worker, so that the interpreter's thread
//! only has to copy.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use crate::batch::{Buffer, Content, Strings};
use crate::simd::{self, BLOCK, Kernel, Simd};

/// A string in the narrowest form that holds it, as `str` requires.
pub enum Narrowest<'a> {
    Ascii,
    /// Every unit is under 256, and one is over 127.
    Latin1(&'a [u16]),
    /// A range of the whole buffer.
    Ucs2(&'a [u16], Range<usize>),
    Ucs4(&'a [u32]),
}

#[derive(Clone, Copy)]
struct Line {
    start: u32,
    length: u32,
    /// How many of `ABOVE` it has a character for.
    width: u8,
}

/// The least first bytes of characters over U+007F, U+00FF and U+FFFF.
const ABOVE: [u8; 3] = [0xc0, 0xc4, 0xf0];

pub struct Wide {
    text: Arc<Utf16>,
    /// The lines that UTF-16 would need pairs for.
    points: Vec<u32>,
    lines: Vec<Line>,
}

/// A whole buffer in UTF-16, and what it takes to find a byte's place there.
struct Utf16 {
    units: Buffer,
    length: usize,
    /// The address of the UTF-8.
    source: usize,
    blocks: Vec<[Marks; 4]>,
}

impl Wide {
    /// `None` where it would not help. A `sibling` over the same buffer shares its work.
    pub fn new(strings: &Strings, sibling: Option<&Self>) -> Option<Self> {
        let data = &strings.data()[..];
        let is_valid = strings.content() == Content::Utf8;
        if !(is_valid || strings.content() == Content::Surrogates) || data.len() > LONGEST {
            return None;
        }
        let shared = sibling.filter(|sibling| sibling.text.source == data.as_ptr() as usize);
        let text = shared
            .map_or_else(|| Utf16::new(data, is_valid).into(), |sibling| sibling.text.clone());
        let mut lines = simd::run(Locate(&text.blocks, strings));
        let mut points = Vec::new();
        for (line, bytes) in
            lines.iter_mut().zip(strings.iter()).filter(|(line, _)| line.width == 3)
        {
            points.reserve(bytes.len());
            line.start = points.len() as u32;
            if !is_valid {
                points.extend(code_points(bytes));
                line.length = points.len() as u32 - line.start;
                continue;
            }
            // SAFETY: `Content::Utf8` makes each string valid, and it has no more characters than
            // bytes, for which there is room. simdutf returns how many it wrote.
            unsafe {
                let end = points.as_mut_ptr_range().end;
                let count = simdutf::convert_valid_utf8_to_utf32(bytes.as_ptr(), bytes.len(), end);
                points.set_len(points.len() + count);
                line.length = count as u32;
            }
        }
        Some(Self { text, points, lines })
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Narrowest<'_> {
        let Line { start, length, width } = self.lines[index];
        let range = start as usize..start as usize + length as usize;
        match width {
            0 => Narrowest::Ascii,
            2 => Narrowest::Ucs2(self.text.units(), range),
            1 => Narrowest::Latin1(&self.text.units()[range]),
            _ => Narrowest::Ucs4(&self.points[range]),
        }
    }

    pub fn weight(&self) -> usize {
        self.text.units.len() + 4 * self.points.len() + size_of_val(&self.lines[..])
    }
}

/// Longer buffers are rare, and tripling their memory would cost more than it saves.
const LONGEST: usize = 16 << 20;

impl Utf16 {
    /// `text` must be UTF-8, though unless it `is_valid` it may hold surrogates.
    fn new(text: &[u8], is_valid: bool) -> Self {
        let blocks = simd::run(Mark(text));
        let length = units_before(&blocks, text.len()) as usize;
        // simdutf writes whole vectors, so it gets some room to spare.
        let mut units = Buffer::of_at_least(2 * (length + BLOCK));
        let room: &mut [u16] = bytemuck::cast_slice_mut(&mut units[..2 * (length + BLOCK)]);
        if is_valid {
            // SAFETY: the text is valid, and `length` is how many units it has.
            let written = unsafe {
                simdutf::convert_valid_utf8_to_utf16(text.as_ptr(), text.len(), room.as_mut_ptr())
            };
            debug_assert_eq!(written, length);
        } else {
            // A line with a pair is served from `points`, so the pair only has to take its room.
            let mut at = 0;
            for point in code_points(text) {
                room[at] = point as u16;
                at += 1 + usize::from(point > 0xffff);
            }
        }
        Self { units, length, source: text.as_ptr() as usize, blocks }
    }

    #[inline(always)]
    fn units(&self) -> &[u16] {
        bytemuck::cast_slice(&self.units[..2 * self.length])
    }
}

/// Decodes UTF-8 that may hold surrogates, which simdutf and `str` refuse.
fn code_points(text: &[u8]) -> impl Iterator<Item = u32> {
    let mut bytes = text.iter().map(|&byte| u32::from(byte));
    std::iter::from_fn(move || {
        let first = bytes.next()?;
        if first < 0x80 {
            return Some(first);
        }
        let length = (first as u8).leading_ones();
        let rest = bytes.by_ref().take(length as usize - 1);
        Some(rest.fold(first & 0x7f >> length, |point, byte| point << 6 | byte & 0x3f))
    })
}

/// Some of a block's bytes, and how many such there were in earlier blocks.
#[derive(Clone, Copy, Default)]
struct Marks {
    mask: u64,
    earlier: u32,
}

impl Marks {
    #[inline(always)]
    fn before(self, at: usize) -> u32 {
        self.earlier + (self.mask & ((1 << (at % BLOCK)) - 1)).count_ones()
    }
}

/// Each character is one unit, and one over U+FFFF is two.
#[inline(always)]
fn units_before(blocks: &[[Marks; 4]], at: usize) -> u32 {
    let [characters, .., pairs] = blocks[at / BLOCK];
    characters.before(at) + pairs.before(at)
}

/// Marks where characters start, and then those of each kind in `ABOVE`.
struct Mark<'a>(&'a [u8]);

impl Kernel for Mark<'_> {
    type Output = Vec<[Marks; 4]>;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> Self::Output {
        let (whole, last) = simd::blocks(self.0, 0);
        let (mut blocks, mut totals) = (Vec::with_capacity(whole.len() + 1), [0; 4]);
        for number in 0..=whole.len() {
            let block = whole.get(number).unwrap_or(&last);
            let leads = simd.at_least(block, ABOVE[0]);
            let masks = [
                !simd.non_ascii(block) | leads,
                leads,
                simd.at_least(block, ABOVE[1]),
                simd.at_least(block, ABOVE[2]),
            ];
            let mut marks = [Marks::default(); 4];
            for kind in 0..4 {
                marks[kind] = Marks { mask: masks[kind], earlier: totals[kind] };
                totals[kind] += masks[kind].count_ones();
            }
            blocks.push(marks);
        }
        blocks
    }
}

/// Finds each string among the units by counting marks, with no look at its bytes.
struct Locate<'a>(&'a [[Marks; 4]], &'a Strings);

impl Kernel for Locate<'_> {
    type Output = Vec<Line>;

    #[inline(always)]
    fn run(self, _: impl Simd) -> Vec<Line> {
        let Self(blocks, strings) = self;
        let mut lines = Vec::with_capacity(strings.ranges().len());
        for range in strings.ranges() {
            let (first, last) = (&blocks[range.start / BLOCK], &blocks[range.end / BLOCK]);
            let mut width = 0;
            for kind in 1..4 {
                width += u8::from(first[kind].before(range.start) != last[kind].before(range.end));
            }
            let start = units_before(blocks, range.start);
            lines.push(Line { start, length: units_before(blocks, range.end) - start, width });
        }
        lines
    }
}
