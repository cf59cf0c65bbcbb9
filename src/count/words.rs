//! Finds words by SIMD, and hands them to a table in groups so that its cache misses overlap.

use super::table::{LONGEST_SHORT, ShortWord, Table};
use crate::simd::{self, BLOCK, Kernel, Simd};

/// Word edges gathered before a visit to the table.
const GROUP: usize = 512;

/// Places are counted in 32 bits, so `text` must be under 4 GiB.
pub fn count(text: &[u8], table: &mut Table) {
    simd::run(CountWords { text, table });
}

struct CountWords<'a> {
    text: &'a [u8],
    table: &'a mut Table,
}

impl Kernel for CountWords<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, simd: impl Simd) {
        let Self { text, table } = self;
        let (whole, last) = simd::blocks(text, b' ');
        // Edges alternate: a word's start, then its end.
        let (mut edges, mut count) = ([0; GROUP + BLOCK], 0);
        let mut shorts = [ShortWord::default(); (GROUP + BLOCK) / 2];
        let mut in_word = 0;
        for number in 0..=whole.len() {
            let block = whole.get(number).unwrap_or(&last);
            let letters = !(simd.equal(block, b' ')
                | simd.equal(block, b'\n')
                | simd.equal(block, b'\r')
                | simd.equal(block, b'\t')
                | simd.equal(block, b'\x0c'));
            let room = edges[count..].first_chunk_mut().expect("a block's worth is free");
            count += simd::write_positions(
                letters ^ (letters << 1 | in_word),
                (number * BLOCK) as u32,
                room,
            );
            in_word = letters >> 63;
            if count >= GROUP || number == whole.len() {
                add_words(text, edges[..count].as_chunks().0, &mut shorts, table);
                edges[0] = edges[count.saturating_sub(1)];
                count %= 2;
            }
        }
    }
}

#[inline(always)]
fn add_words(text: &[u8], words: &[[u32; 2]], shorts: &mut [ShortWord], table: &mut Table) {
    table.reserve(words.len());
    let mut count = 0;
    for &[start, end] in words {
        let (start, length) = (start as usize, (end - start) as usize);
        match text.get(start..start + 16) {
            Some(head) if length <= LONGEST_SHORT => {
                shorts[count] = table.prepare(head.try_into().expect("16 bytes"), length, 1);
                count += 1;
            }
            _ => table.add_reserved(&text[start..][..length], 1),
        }
    }
    table.add_prepared(&shorts[..count]);
}
