//! A rising sequence of numbers, stored in about a byte or two each and read without loading it.
//!
//! A page holds 128 of them: a width, the first number, and each later one's step from the one
//! before, in that many bytes. A directory of the pages' places follows the last page.

use std::io::Write;

use crate::error::{Error, Result};
use crate::storage::ReadAt;

const PAGE: usize = 128;
const PAGE_HEADER: usize = 9;
const FLUSH_AT: usize = 256 << 10;

pub struct PageWriter<W> {
    out: W,
    waiting: Vec<u64>,
    encoded: Vec<u8>,
    flushed: u64,
    directory: Vec<u64>,
}

impl<W: Write> PageWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, waiting: Vec::new(), encoded: Vec::new(), flushed: 0, directory: Vec::new() }
    }

    pub fn extend(&mut self, numbers: impl Iterator<Item = u64>) -> Result<()> {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.extend(numbers);
        waiting.as_chunks::<PAGE>().0.iter().for_each(|page| self.encode(page));
        waiting.drain(..waiting.len() - waiting.len() % PAGE);
        self.waiting = waiting;
        if self.encoded.len() >= FLUSH_AT {
            self.out.write_all(&self.encoded)?;
            self.flushed += self.encoded.len() as u64;
            self.encoded.clear();
        }
        Ok(())
    }

    fn encode(&mut self, page: &[u64]) {
        let out = &mut self.encoded;
        self.directory.push(self.flushed + out.len() as u64);
        let steps = || page[1..].iter().zip(page).map(|(later, earlier)| later - earlier);
        let width = (steps().fold(1, |bits, step| bits | step).ilog2() as usize / 8 + 1) as u8;
        out.push(width);
        out.extend(page[0].to_le_bytes());
        match width {
            1 => out.extend(steps().map(|step| step as u8)),
            2 => out.extend(steps().flat_map(|step| (step as u16).to_le_bytes())),
            _ => steps().for_each(|step| out.extend(&step.to_le_bytes()[..width.into()])),
        }
    }

    /// Returns the output, and the place of the directory within what was written.
    pub fn finish(mut self) -> Result<(W, u64)> {
        let last = std::mem::take(&mut self.waiting);
        if !last.is_empty() {
            self.encode(&last);
        }
        let directory_at = self.flushed + self.encoded.len() as u64;
        self.directory.push(directory_at);
        self.encoded.extend(self.directory.iter().flat_map(|place| place.to_le_bytes()));
        self.out.write_all(&self.encoded)?;
        Ok((self.out, directory_at))
    }
}

pub struct PageReader<'a> {
    directory: Cached<'a>,
    pages: Cached<'a>,
    /// Where the first page and the directory are in the stored bytes.
    places: (u64, u64),
    page_number: Option<u64>,
    page: Vec<u64>,
}

impl<'a> PageReader<'a> {
    /// `read_size` suits how densely the numbers will be asked for.
    pub fn new(stored: &'a dyn ReadAt, start: u64, directory_at: u64, read_size: usize) -> Self {
        let cached = || Cached { stored, read_size, at: 0, bytes: Vec::new() };
        let places = (start, start.saturating_add(directory_at));
        Self { directory: cached(), pages: cached(), places, page_number: None, page: Vec::new() }
    }

    pub fn get(&mut self, index: u64) -> Result<u64> {
        let number = index / PAGE as u64;
        if self.page_number.take() != Some(number) {
            self.load(number)?;
        }
        self.page_number = Some(number);
        self.page.get(index as usize % PAGE).copied().ok_or_else(damaged)
    }

    fn load(&mut self, number: u64) -> Result<()> {
        let entries = self.directory.read(self.places.1.saturating_add(8 * number), 16)?;
        let (start, end) = (little_endian(&entries[..8]), little_endian(&entries[8..]));
        let sizes = PAGE_HEADER as u64..=(PAGE_HEADER + 8 * PAGE) as u64;
        let size =
            end.checked_sub(start).filter(|size| sizes.contains(size)).ok_or_else(damaged)?;
        let page = self.pages.read(self.places.0.saturating_add(start), size as usize)?;
        let (mut sum, steps) = (little_endian(&page[1..PAGE_HEADER]), &page[PAGE_HEADER..]);
        self.page.clear();
        self.page.push(sum);
        let add = |step: u64| {
            sum = sum.wrapping_add(step);
            sum
        };
        match page[0] {
            1 => self.page.extend(steps.iter().map(|&step| step.into()).map(add)),
            width @ 2..=8 => {
                self.page.extend(steps.chunks(width.into()).map(little_endian).map(add))
            }
            _ => return Err(damaged()),
        }
        Ok(())
    }
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

pub fn damaged() -> Error {
    Error::corrupt("the record index is damaged; call index() again to rebuild it")
}

/// The bytes last read, which serve the next lookups when those are near.
struct Cached<'a> {
    stored: &'a dyn ReadAt,
    read_size: usize,
    at: u64,
    bytes: Vec<u8>,
}

impl Cached<'_> {
    fn read(&mut self, at: u64, length: usize) -> Result<&[u8]> {
        let left = self.stored.size().checked_sub(at).filter(|&left| left >= length as u64);
        let left = left.ok_or_else(damaged)?;
        if at < self.at || at + length as u64 > self.at + self.bytes.len() as u64 {
            self.bytes.resize(left.min(length.max(self.read_size) as u64) as usize, 0);
            self.at = at;
            self.stored.read_exact_at(&mut self.bytes, at).inspect_err(|_| self.bytes.clear())?;
        }
        Ok(&self.bytes[(at - self.at) as usize..][..length])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_back_at_every_width() {
        let mut random = fastrand::Rng::with_seed(5);
        for bits in [0, 7, 8, 16, 20, 33, 50] {
            let steps = std::iter::repeat_with(|| random.u64(..=1 << bits));
            let numbers: Vec<_> = steps
                .take(1000)
                .scan(0, |sum, step| {
                    *sum += step;
                    Some(*sum)
                })
                .collect();
            let mut writer = PageWriter::new(vec![9; 3]);
            numbers.chunks(77).for_each(|some| writer.extend(some.iter().copied()).unwrap());
            let (stored, directory_at) = writer.finish().unwrap();
            let mut reader = PageReader::new(&stored, 3, directory_at, 100);
            for index in (0..3000).map(|_| random.usize(..1000)) {
                assert_eq!(reader.get(index as u64).unwrap(), numbers[index]);
            }
            assert!(reader.get(1000).is_err());
        }
    }
}
