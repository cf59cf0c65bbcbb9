//! What words are made of, where a word is any run of such letters.

use regex_syntax::hir::{Class, Hir, HirKind, Repetition};

use crate::simd::{Block, Simd};

/// A byte that is in no UTF-8.
const NEVER_UTF8: u8 = 0xff;

pub trait Letters {
    /// A byte that is in no word and that `push_lowercase` does not look past, to join values with.
    fn gap(&self) -> u8;

    /// Whether this byte is in no word, whatever its neighbours are.
    fn excludes(&self, byte: u8) -> bool;

    /// The bytes of `block` that are in letters which start in it. The last letter may reach past
    /// the block, so `onward` is all the text from the block's start.
    fn mask(&self, simd: impl Simd, block: &Block, onward: &[u8]) -> u128;
}

/// Hadoop's rule: all but space, tab, LF, CR and form feed.
pub struct NotSpace;

impl Letters for NotSpace {
    fn gap(&self) -> u8 {
        b'\n'
    }

    fn excludes(&self, byte: u8) -> bool {
        byte.is_ascii_whitespace()
    }

    #[inline(always)]
    fn mask(&self, simd: impl Simd, block: &Block, _: &[u8]) -> u128 {
        let spaces = simd.equal(block, b' ')
            | simd.equal(block, b'\n')
            | simd.equal(block, b'\r')
            | simd.equal(block, b'\t')
            | simd.equal(block, b'\x0c');
        u128::from(!spaces)
    }
}

/// The class of a pattern such as `[a-z]+` or `\w+`.
#[derive(Default)]
pub struct LetterClass {
    /// The bytes at which the one-byte letters start and stop, in turn.
    borders: Vec<u8>,
    /// Whether each code point is a letter. It is empty if all letters have one byte.
    wide: Vec<bool>,
}

impl LetterClass {
    /// `None` unless the pattern's matches, but for empty ones, are the longest runs of a class.
    pub fn of(pattern: &Hir) -> Option<Self> {
        let HirKind::Repetition(Repetition { min: 0 | 1, max: None, greedy: true, sub }) =
            ungrouped(pattern)
        else {
            return None;
        };
        let mut letters = Self::default();
        match ungrouped(sub) {
            HirKind::Class(Class::Bytes(class)) => {
                class.iter().for_each(|range| letters.add_bytes(range.start(), range.end()));
            }
            HirKind::Class(Class::Unicode(class)) => {
                class.iter().for_each(|range| letters.add_characters(range.start(), range.end()));
            }
            _ => return None,
        }
        letters.excludes(letters.gap()).then_some(letters)
    }

    fn add_bytes(&mut self, first: u8, last: u8) {
        self.borders.push(first);
        self.borders.extend(last.checked_add(1));
    }

    /// Ranges must come in order.
    fn add_characters(&mut self, first: char, last: char) {
        if first.is_ascii() {
            self.add_bytes(first as u8, last.min('\x7f') as u8);
        }
        if !last.is_ascii() {
            self.wide.resize(first as usize, false);
            self.wide.resize(last as usize + 1, true);
        }
    }

    /// As `mask`, for the letters of several bytes that may start at the bits of `starts`.
    fn wide_mask(&self, mut starts: u64, onward: &[u8]) -> u128 {
        let mut mask = 0;
        while starts != 0 {
            let at = starts.trailing_zeros() as usize;
            let length = onward[at].leading_ones() as usize;
            if let Some(Ok(text)) = onward.get(at..at + length).map(str::from_utf8)
                && text.starts_with(|letter| self.wide.get(letter as usize) == Some(&true))
            {
                mask |= ((1 << length) - 1) << at;
            }
            starts &= starts - 1;
        }
        mask
    }
}

impl Letters for LetterClass {
    fn gap(&self) -> u8 {
        if self.excludes(b'\n') { b'\n' } else { NEVER_UTF8 }
    }

    fn excludes(&self, byte: u8) -> bool {
        let may_be_wide = !self.wide.is_empty() && !byte.is_ascii() && byte != NEVER_UTF8;
        !may_be_wide && self.borders.partition_point(|&border| border <= byte).is_multiple_of(2)
    }

    #[inline(always)]
    fn mask(&self, simd: impl Simd, block: &Block, onward: &[u8]) -> u128 {
        let mut narrow = 0;
        for &border in &self.borders {
            narrow ^= simd.at_least(block, border);
        }
        let starts = if self.wide.is_empty() { 0 } else { simd.at_least(block, 0xc0) };
        u128::from(narrow) | if starts == 0 { 0 } else { self.wide_mask(starts, onward) }
    }
}

fn ungrouped(pattern: &Hir) -> &HirKind {
    match pattern.kind() {
        HirKind::Capture(group) => ungrouped(&group.sub),
        kind => kind,
    }
}
