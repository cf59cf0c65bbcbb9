//! Finds words by SIMD, and hands them to a table in groups so that its cache misses overlap.

use super::letters::Letters;
use super::table::{LONGEST_SHORT, ShortWord, Table};
use crate::simd::{self, BLOCK, Kernel, Simd};

/// Word edges gathered before a visit to the table.
const GROUP: usize = 512;
const MOST_WORDS: usize = (GROUP + BLOCK) / 2;

/// Places are counted in 32 bits, so `text` must be under 4 GiB.
pub fn count_runs(text: &[u8], letters: &impl Letters, table: &mut Table) {
    simd::run(CountRuns { text, letters, table });
}

/// Counts words that were found in some other way. A span is a start and an end in `text`.
pub fn count_spans(text: &[u8], spans: &[[u32; 2]], table: &mut Table) {
    let mut prepared = Prepared::new();
    spans.chunks(MOST_WORDS).for_each(|group| prepared.add(text, group, table));
}

struct CountRuns<'a, L> {
    text: &'a [u8],
    letters: &'a L,
    table: &'a mut Table,
}

impl<L: Letters> Kernel for CountRuns<'_, L> {
    type Output = ();

    #[inline(always)]
    fn run(self, simd: impl Simd) {
        let Self { text, letters, table } = self;
        let (whole, last) = simd::blocks(text, 0);
        // Edges alternate: a word's start, then its end.
        let (mut edges, mut count) = ([0; GROUP + BLOCK], 0);
        let mut prepared = Prepared::new();
        let (mut in_word, mut overhang) = (0, 0);
        for number in 0..=whole.len() {
            let (block, in_text) = match whole.get(number) {
                Some(block) => (block, u64::MAX),
                None => (&last, (1 << (text.len() % BLOCK)) - 1),
            };
            let mask = letters.mask(simd, block, &text[number * BLOCK..]);
            let letters = (mask as u64 | overhang) & in_text;
            overhang = (mask >> BLOCK) as u64;
            let room = edges[count..].first_chunk_mut().expect("a block's worth is free");
            count += simd::write_positions(
                letters ^ (letters << 1 | in_word),
                (number * BLOCK) as u32,
                room,
            );
            in_word = letters >> 63;
            if count >= GROUP || number == whole.len() {
                prepared.add(text, edges[..count].as_chunks().0, table);
                edges[0] = edges[count.saturating_sub(1)];
                count %= 2;
            }
        }
    }
}

/// Room for one group of words, whose places in the table are on their way into the cache.
struct Prepared {
    short: [ShortWord; MOST_WORDS],
    /// Each one's span and hash.
    long: Vec<([u32; 2], u32)>,
}

impl Prepared {
    fn new() -> Self {
        Self { short: [ShortWord::default(); MOST_WORDS], long: Vec::new() }
    }

    #[inline(always)]
    fn add(&mut self, text: &[u8], spans: &[[u32; 2]], table: &mut Table) {
        let word = |[start, end]: [u32; 2]| &text[start as usize..end as usize];
        table.reserve(spans.len());
        let mut count = 0;
        for &span @ [start, end] in spans {
            let (start, length) = (start as usize, (end - start) as usize);
            if length > LONGEST_SHORT {
                self.long.push((span, table.prepare_long(word(span))));
                continue;
            }
            self.short[count] = match text.get(start..start + 16) {
                Some(head) => table.prepare(head.try_into().expect("16 bytes"), length, 1),
                None => table.prepare_padded(word(span), 1),
            };
            count += 1;
        }
        table.add_prepared(&self.short[..count]);
        for (span, hash) in self.long.drain(..) {
            table.add_long((word(span), 1), hash);
        }
    }
}
