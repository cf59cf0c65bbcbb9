//! Undoes the block sort by walking from each row to the one before it in the text.
//!
//! Each step is a cache miss that depends on the last, so many stretches of the text are walked at
//! once, from rows chosen without knowing where in the text they lie. mibz2's is the plain twin.

use super::column::{LastColumn, ROWS};
use crate::simd::{self, Kernel, Simd};

/// How many stretches are walked at once.
const LANES: usize = 32;
/// A stretch starts at each row that is a multiple of this, and ends at the next that it meets.
const SPACING: u32 = 256;
/// No row is walked twice, so a lane takes at most its share. The odd size spreads the lanes over
/// the cache.
const LANE_SIZE: usize = ROWS / LANES + 192;

pub struct Walk {
    /// Each lane's bytes, written from its end backwards.
    lanes: Box<[[u8; LANE_SIZE]; LANES]>,
    stretches: Vec<Stretch>,
    text: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Stretch {
    /// Where its bytes are, among those of all the lanes.
    start: u32,
    end: u32,
    next_row: u32,
}

impl Default for Walk {
    fn default() -> Self {
        Self { lanes: bytemuck::zeroed_box(), stretches: Vec::new(), text: Vec::new() }
    }
}

impl Walk {
    /// The block's text, with its runs still packed. `origin` must be a row of `column`.
    pub fn text(&mut self, column: &LastColumn, origin: u32) -> &[u8] {
        self.stretches.clear();
        simd::run(Stretches { walk: self, column });

        // Rows that no stretch covers are walked singly. Periodic text goes round more than once.
        let (walked, mut row, mut left) = (self.lanes.as_flattened(), origin, column.len());
        self.text.resize(self.text.len().max(left), 0);
        while left > 0 {
            match self.stretches.get((row / SPACING) as usize) {
                Some(stretch) if row.is_multiple_of(SPACING) => {
                    let bytes = &walked[stretch.start as usize..stretch.end as usize];
                    let bytes = &bytes[bytes.len().saturating_sub(left)..];
                    left -= bytes.len();
                    self.text[left..][..bytes.len()].copy_from_slice(bytes);
                    row = stretch.next_row;
                }
                _ => {
                    left -= 1;
                    (self.text[left], row) = column.step(row);
                }
            }
        }
        &self.text[..column.len()]
    }
}

struct Stretches<'a> {
    walk: &'a mut Walk,
    column: &'a LastColumn,
}

impl Kernel for Stretches<'_> {
    type Output = ();

    /// Stops once a lane finds no stretch to begin. The others leave theirs unfinished.
    #[inline(always)]
    fn run(self, _: impl Simd) {
        let (Walk { lanes, stretches, .. }, column) = (self.walk, self.column);
        let (count, mut at) = (column.len().div_ceil(SPACING as usize), LANE_SIZE);
        if count < LANES {
            return;
        }
        let place = |lane: usize, at: usize| (lane * LANE_SIZE + at) as u32;
        let begun =
            |number: usize, end| Stretch { start: end, end, next_row: number as u32 * SPACING };
        stretches.extend((0..LANES).map(|lane| begun(lane, place(lane, at))));
        let mut numbers: [usize; LANES] = std::array::from_fn(|lane| lane);
        let mut rows = numbers.map(|number| stretches[number].next_row);
        let mut lanes_are_full = true;
        while lanes_are_full {
            at -= 1;
            assert!(at < LANE_SIZE);
            let mut ended = 0u64;
            for (row, bytes) in rows.iter_mut().zip(lanes.iter_mut()).rev() {
                (bytes[at], *row) = column.step(*row);
                column.prefetch(*row);
                ended = 2 * ended + u64::from(row.is_multiple_of(SPACING));
            }
            lanes_are_full = stretches.len() + ended.count_ones() as usize <= count;
            while lanes_are_full && ended != 0 {
                let lane = ended.trailing_zeros() as usize;
                let stretch = &mut stretches[numbers[lane]];
                (stretch.start, stretch.next_row) = (place(lane, at), rows[lane]);
                let next = begun(stretches.len(), place(lane, at));
                (numbers[lane], rows[lane]) = (stretches.len(), next.next_row);
                stretches.push(next);
                ended &= ended - 1;
            }
        }
        for lane in 0..LANES {
            let stretch = &mut stretches[numbers[lane]];
            (stretch.start, stretch.next_row) = (place(lane, at), rows[lane]);
        }
    }
}

#[cfg(test)]
mod tests {
    use mibz2::block::Symbols;
    use mibz2::bwt::{InverseBwt, Plain};

    use super::*;
    use crate::codec::bzip2::compress;

    fn first_block(text: &[u8]) -> Symbols {
        let mut stored = Vec::new();
        compress(text, 9, &mut stored).unwrap();
        match mibz2::block::read_item(&mut mibz2::bits::Bits::at(&stored, 32), 9, Vec::new()) {
            Ok(mibz2::block::Item::Block(symbols)) => symbols,
            _ => panic!("no block"),
        }
    }

    #[test]
    fn any_text_comes_back_as_the_plain_walk_gives_it() {
        let (mut random, mut column) = (fastrand::Rng::with_seed(8), LastColumn::default());
        let (mut walk, mut plain) = (Walk::default(), Plain::default());
        let borders = (LANES - 1) * SPACING as usize;
        let lengths = [1, 2, 300, borders, borders + 1, borders + 257, 40_000, 900_000, 7];
        for (length, repeats) in lengths.into_iter().flat_map(|n| [(n, 1), (n.min(9000), 4)]) {
            let unit: Vec<_> = (0..length).map(|_| random.u8(..) % 40).collect();
            let symbols = first_block(&unit.repeat(repeats));
            let (mut last, mut counts, mut expected) = (Vec::new(), [0; 256], Vec::new());
            mibz2::mtf::mtf_scalar(&symbols, &mut last, &mut counts).unwrap();
            plain.invert(&last, &counts, symbols.orig_ptr, &mut expected);
            column.fill(&symbols).unwrap();
            assert!(walk.text(&column, symbols.orig_ptr) == expected, "{length} {repeats}");
        }
    }
}
