//! Decodes and verifies one block, wherever in a file it came from.

use std::io::{self, Cursor, Read};

use bzip2::bufread::BzDecoder;
use mibz2::bits::Bits;
use mibz2::block::{END_MAGIC, Item, Symbols, read_item};
use mibz2::{ErrorKind, Kernels, crc, rle};

use super::column::LastColumn;
use super::markers::{MARKER_BITS, bits_at};
use super::walk::Walk;
use crate::parallel::Spares;
use crate::simd::{self, Kernel, Simd};

/// A block's runs can expand to 45 MB. Past this size they are expanded only as they are read.
const LONGEST_HELD: usize = 2 << 20;
/// Where the flag is that says the block was randomised: after the marker and the checksum.
const RANDOMISED_BIT: u64 = MARKER_BITS + 32;
/// A reader that starts inside a stream has not seen its level.
const HIGHEST_LEVEL: u32 = 9;

pub struct Block {
    pub stored_bits: u64,
    pub checksum: u32,
    /// The length before runs are expanded, which a stream's level limits.
    pub packed_size: usize,
    pub contents: Box<dyn Read + Send>,
}

/// About 7 MB, kept from block to block.
#[derive(Default)]
struct Scratch {
    symbols: Vec<u16>,
    column: LastColumn,
    walk: Walk,
}

static SCRATCH: Spares<Scratch> = Spares::new(16);

/// Decodes the block whose marker is at `bit`. `Truncated` means that it runs past `bytes`.
pub fn decode(bytes: &[u8], bit: u64) -> Result<Block, ErrorKind> {
    SCRATCH.with(|scratch| {
        let kernels = Kernels::detect();
        let randomised = bits_at(bytes, bit + RANDOMISED_BIT, 1) == Some(1);
        let (symbols, end) = if randomised {
            // mibz2 refuses the flag, but without it can still tell where the block ends.
            let (mut bytes, flag) = (bytes.to_vec(), bit + RANDOMISED_BIT);
            bytes[(flag / 8) as usize] ^= 0x80 >> (flag % 8);
            scratch.parse(&bytes, bit)?
        } else {
            scratch.parse(bytes, bit)?
        };
        scratch.column.fill(&symbols)?;
        let packed_size = scratch.column.len();
        let Symbols { crc: checksum, orig_ptr: origin, syms, .. } = symbols;
        scratch.symbols = syms;
        if origin as usize >= packed_size {
            return Err(ErrorKind::BadOrigPtr);
        }
        let contents = if randomised {
            decode_randomised(as_own_stream(bytes, bit, end, checksum))?
        } else {
            expand(scratch.walk.text(&scratch.column, origin), checksum, kernels)?
        };
        Ok(Block { stored_bits: end - bit, checksum, packed_size, contents })
    })
}

impl Scratch {
    fn parse(&mut self, bytes: &[u8], bit: u64) -> Result<(Symbols, u64), ErrorKind> {
        let mut bits = Bits::at(bytes, bit);
        match read_item(&mut bits, HIGHEST_LEVEL, std::mem::take(&mut self.symbols)) {
            _ if bits.overran() => Err(ErrorKind::Truncated),
            Ok(Item::Block(symbols)) => Ok((symbols, bits.bit_pos())),
            Ok(Item::End(_)) => Err(ErrorKind::BadBlockMagic),
            Err((kind, _)) => Err(kind),
        }
    }
}

fn expand(packed: &[u8], stored: u32, kernels: Kernels) -> Result<Box<dyn Read + Send>, ErrorKind> {
    let bound = simd::run(ExpandedBound(packed));
    let (computed, contents): (_, Box<dyn Read + Send>) = if bound <= LONGEST_HELD {
        let mut text = Vec::with_capacity(bound + 64);
        rle::unrle(packed, &mut text, kernels)?;
        (crc::crc32(&text, kernels), Box::new(Cursor::new(text)))
    } else {
        let mut runs = Runs { packed: packed.to_vec(), next: 0, text: Cursor::default() };
        let mut register = !0;
        while runs.expand_more()? {
            register = crc::update(register, runs.text.get_ref());
        }
        runs.next = 0;
        (!register, Box::new(runs))
    };
    if computed == stored { Ok(contents) } else { Err(ErrorKind::BlockCrc { stored, computed }) }
}

/// Four equal bytes are followed by a count of more. This counts too many only where a count
/// happens to equal its neighbours, and unlike an exact walk it vectorises.
struct ExpandedBound<'a>(&'a [u8]);

impl Kernel for ExpandedBound<'_> {
    type Output = usize;

    #[inline(always)]
    fn run(self, _: impl Simd) -> usize {
        let from = |start: usize| self.0.get(start..).unwrap_or_default();
        let fives = from(0).iter().zip(from(1)).zip(from(2)).zip(from(3)).zip(from(4));
        let mut bound = self.0.len() as u32;
        for ((((a, b), c), d), &count) in fives {
            bound += u32::from(count * u8::from((a == b) & (a == c) & (a == d)));
        }
        bound as usize
    }
}

struct Runs {
    packed: Vec<u8>,
    next: usize,
    text: Cursor<Vec<u8>>,
}

impl Runs {
    /// Replaces `text` with the next stretch, and tells whether there was one.
    fn expand_more(&mut self) -> Result<bool, ErrorKind> {
        let (start, packed) = (self.next, &self.packed);
        while self.next < packed.len().min(start + 4096) {
            let is_run = packed[self.next..].starts_with(&[packed[self.next]; 4]);
            self.next = packed.len().min(self.next + if is_run { 5 } else { 1 });
        }
        self.text.set_position(0);
        self.text.get_mut().clear();
        rle::unrle(&packed[start..self.next], self.text.get_mut(), Kernels::detect())?;
        Ok(self.next > start)
    }
}

impl Read for Runs {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.text.position() == self.text.get_ref().len() as u64 {
            self.expand_more().map_err(mibz2::Error::new)?;
        }
        self.text.read(out)
    }
}

/// Wraps the block in `bytes` between two bits as a whole stream, for the reference decoder.
fn as_own_stream(bytes: &[u8], start: u64, end: u64, checksum: u32) -> Vec<u8> {
    let whole_bytes = (start..end - 7).step_by(8).filter_map(|bit| bits_at(bytes, bit, 8));
    let mut stream = b"BZh9".to_vec();
    stream.extend(whole_bytes.map(|byte| byte as u8));
    let odd_count = (end - start) % 8;
    let odd_bits = bits_at(bytes, end - odd_count, odd_count).unwrap_or_default();
    let tail = u128::from(odd_bits) << 80 | u128::from(END_MAGIC) << 32 | u128::from(checksum);
    stream
        .extend(&(tail << (48 - odd_count)).to_be_bytes()[..(80 + odd_count).div_ceil(8) as usize]);
    stream
}

/// Hadoop still randomises blocks of repetitive text, which only the reference decoder reads.
fn decode_randomised(stream: Vec<u8>) -> Result<Box<dyn Read + Send>, ErrorKind> {
    let (mut decoder, mut text) = (BzDecoder::new(&stream[..]), Vec::new());
    let beyond = (decoder.by_ref().take(LONGEST_HELD as u64).read_to_end(&mut text))
        .and_then(|_| io::copy(&mut decoder, &mut io::sink()));
    match beyond {
        Ok(0) => Ok(Box::new(Cursor::new(text))),
        Ok(_) => Ok(Box::new(BzDecoder::new(Cursor::new(stream)))),
        Err(_) => Err(ErrorKind::Randomised),
    }
}
