//! A block's last column, from its symbols: undoes the runs and the move-to-front coding, and ranks
//! each byte among its equals in the same pass. The list's front stays in registers, and runs take
//! no branch of their own.

use mibz2::ErrorKind;
use mibz2::block::Symbols;
use wide::u8x16;

use crate::simd::{self, Kernel, Simd};

/// A power of two above the longest block, so that a mask keeps any row in bounds.
pub const ROWS: usize = 1 << 20;
/// How much of the list is in registers.
const FRONT: usize = 32;
/// How many rows each symbol writes, needed or not.
const WRITTEN: usize = 16;
/// A row holds its byte, and above that how many equal bytes come before it.
const RANK: u32 = 1 << 8;
/// In a shuffle, it picks no byte.
const NONE: u8 = 0x80;

/// `MOVES[index][to][from]` picks, from one half of the front, what the other half or the same one
/// holds once the byte at `index` has moved to the very front.
static MOVES: [[[[u8; 16]; 2]; 2]; FRONT] = {
    let (mut moves, mut cell) = ([[[[NONE; 16]; 2]; 2]; FRONT], 0);
    while cell < FRONT * FRONT {
        let (index, to) = (cell / FRONT, cell % FRONT);
        let from = if to == 0 { index } else { to - (to <= index) as usize };
        moves[index][to / 16][from / 16][to % 16] = (from % 16) as u8;
        cell += 1;
    }
    moves
};

pub struct LastColumn {
    rows: Box<[u32; ROWS]>,
    length: usize,
    /// For each byte, how many smaller ones there are.
    smaller: [u32; 256],
}

impl Default for LastColumn {
    fn default() -> Self {
        Self { rows: bytemuck::zeroed_box(), length: 0, smaller: [0; 256] }
    }
}

impl LastColumn {
    pub fn fill(&mut self, symbols: &Symbols) -> Result<(), ErrorKind> {
        let mut next_rows = std::array::from_fn(|byte| byte as u32);
        let length = simd::run(Undo { symbols, rows: &mut self.rows, next_rows: &mut next_rows });
        let length = length.filter(|&length| length <= symbols.max_len);
        self.length = length.ok_or(ErrorKind::BlockTooLong)?;
        let mut total = 0;
        for (smaller, next_row) in self.smaller.iter_mut().zip(next_rows) {
            (*smaller, total) = (total, total + next_row / RANK);
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.length
    }

    /// A row's byte, and the row of the byte before that one in the text. No two rows give the same.
    #[inline(always)]
    pub fn step(&self, row: u32) -> (u8, u32) {
        let entry = self.rows[row as usize % ROWS];
        (entry as u8, self.smaller[usize::from(entry as u8)] + entry / RANK)
    }

    #[inline(always)]
    pub fn prefetch(&self, row: u32) {
        simd::prefetch(&self.rows[row as usize % ROWS]);
    }
}

struct Undo<'a> {
    symbols: &'a Symbols,
    rows: &'a mut [u32; ROWS],
    /// What the next row with each byte will hold.
    next_rows: &'a mut [u32; 256],
}

impl Kernel for Undo<'_> {
    type Output = Option<usize>;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> Option<usize> {
        let Self { symbols, rows, next_rows } = self;
        let mut list = symbols.seq_to_unseq;
        let mut front: [u8x16; 2] = bytemuck::pod_read_unaligned(&list[..FRONT]);
        // Symbols 0 and 1 are the digits of a run's length, lowest first. The last ends the block.
        let (mut length, mut digit) = (0, 0);
        for &symbol in symbols.syms.split_last()?.1 {
            let (symbol, is_run) = (usize::from(symbol), symbol < 2);
            let count = std::hint::select_unpredictable(is_run, (symbol + 1) << digit, 1);
            digit = std::hint::select_unpredictable(is_run, digit + 1, 0);
            let index = symbol.saturating_sub(1);
            if let Some([to_low, to_high]) = MOVES.get(index) {
                let pick = |half: usize, places: [u8; 16]| simd.shuffle(front[half], places.into());
                front = [
                    pick(0, to_low[0]) | pick(1, to_low[1]),
                    pick(0, to_high[0]) | pick(1, to_high[1]),
                ];
            } else {
                front = move_from_afar(front, &mut list, index);
            }
            let next_row = &mut next_rows[usize::from(front[0].to_array()[0])];
            let first = *next_row;
            *rows.get_mut(length..)?.first_chunk_mut::<WRITTEN>()? =
                std::array::from_fn(|at| first + RANK * at as u32);
            if count > WRITTEN {
                let run = rows.get_mut(length..length + count)?.iter_mut().enumerate();
                run.for_each(|(at, row)| *row = first + RANK * at as u32);
            }
            *next_row = first + RANK * count as u32;
            length += count;
        }
        Some(length)
    }
}

#[inline(always)]
fn move_from_afar(front: [u8x16; 2], list: &mut [u8; 256], index: usize) -> [u8x16; 2] {
    let mut moved = [list[index]; FRONT + 1];
    moved[1..].copy_from_slice(bytemuck::bytes_of(&front));
    list.copy_within(FRONT..index, FRONT + 1);
    list[FRONT] = moved[FRONT];
    bytemuck::pod_read_unaligned(&moved[..FRONT])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_symbols_give_what_the_plain_loop_gives() {
        let (mut random, mut ours) = (fastrand::Rng::with_seed(6), LastColumn::default());
        for round in 0..2000 {
            let eob = random.u16(2..=257);
            let symbol = |_| {
                let most = [2, 3, 34, eob][random.usize(..=round % 4)];
                random.u16(..most.min(eob))
            };
            let syms = (0..round / 4).map(symbol).chain([eob]).collect();
            let seq_to_unseq = std::array::from_fn(|_| random.u8(..));
            let max_len = random.usize(..3000);
            let symbols = Symbols { crc: 0, orig_ptr: 0, seq_to_unseq, syms, eob, max_len };
            let (mut column, mut counts) = (Vec::new(), [0; 256]);
            let outcome = mibz2::mtf::mtf_scalar(&symbols, &mut column, &mut counts);
            assert_eq!(ours.fill(&symbols).is_ok(), outcome.is_ok());
            if outcome.is_ok() {
                let smaller = std::array::from_fn(|byte| counts[..byte].iter().sum::<u32>());
                assert_eq!(ours.smaller, smaller);
                assert!((0..ours.len() as u32).map(|row| ours.step(row).0).eq(column));
            }
        }
    }
}
