//! Undoes a block's runs and move-to-front coding, the slowest stage of mibz2, whose own is the
//! plain twin. Here the list's front stays in registers, and runs take no branch of their own.

use mibz2::ErrorKind;
use mibz2::block::Symbols;
use wide::u8x16;

use crate::simd::{self, Kernel, Simd};

/// How much of the list is in registers, and how many bytes each symbol writes.
const FRONT: usize = 32;
/// Bytes take turns at these, so that counting a byte seldom waits for its last count.
const TALLIES: usize = 8;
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

/// The block's last column, in `buffer`, and how often each byte is in it.
pub fn undo<'a>(
    symbols: &Symbols,
    buffer: &'a mut Vec<u8>,
) -> Result<(&'a [u8], [u32; 256]), ErrorKind> {
    buffer.resize(symbols.max_len + FRONT, 0);
    let length = simd::run(Undo { symbols, out: buffer });
    let length = length.filter(|&length| length <= symbols.max_len);
    let column = &buffer[..length.ok_or(ErrorKind::BlockTooLong)?];
    Ok((column, histogram(column)))
}

fn histogram(bytes: &[u8]) -> [u32; 256] {
    let mut tallies = [[0; 256]; TALLIES];
    let mut add = |group: &[u8]| {
        tallies.iter_mut().zip(group).for_each(|(tally, &byte)| tally[usize::from(byte)] += 1);
    };
    let (groups, rest) = bytes.as_chunks::<TALLIES>();
    groups.iter().for_each(|group| add(group));
    add(rest);
    std::array::from_fn(|byte| tallies.iter().map(|tally| tally[byte]).sum())
}

struct Undo<'a> {
    symbols: &'a Symbols,
    out: &'a mut [u8],
}

impl Kernel for Undo<'_> {
    type Output = Option<usize>;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> Option<usize> {
        let Self { symbols, out } = self;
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
            let repeated = simd.shuffle(front[0], u8x16::splat(0));
            *out.get_mut(length..)?.first_chunk_mut::<FRONT>()? = bytemuck::cast([repeated; 2]);
            if count > FRONT {
                out.get_mut(length..length + count)?.fill(repeated.to_array()[0]);
            }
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
        let mut random = fastrand::Rng::with_seed(6);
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
            let expected = outcome.ok().map(|_| (&column[..], counts));
            assert_eq!(undo(&symbols, &mut Vec::new()).ok(), expected);
        }
    }
}
