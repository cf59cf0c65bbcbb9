//! Finds what ends a line: LF, CR and CRLF, or the user's delimiter.

use std::sync::Arc;

use memchr::memmem::Finder;

use super::encoding::{CharTable, Encoding};
use super::{Break, Search, Window};

pub enum Terminator {
    Newline(Newline),
    Delimiter(Box<Delimiter>),
    /// A delimiter whose bytes can also be part of another character, as `|` can in GBK. Only a
    /// walk over the characters finds it, so there are no safe breaks.
    Walked(Vec<u8>, Arc<CharTable>),
}

impl Terminator {
    pub fn new(delimiter: Option<Vec<u8>>, encoding: &Encoding) -> Self {
        match (delimiter, encoding) {
            (None, _) => Self::Newline(Newline::new(encoding)),
            (Some(bytes), Encoding::Table(table))
                if table.is_multi_byte() && bytes[0] >= CharTable::LEAST_TRAIL_BYTE =>
            {
                Self::Walked(bytes, table.clone())
            }
            (Some(bytes), _) => Self::Delimiter(Box::new(Delimiter::new(&bytes, encoding.unit()))),
        }
    }

    #[inline]
    pub fn next(&self, window: Window<'_>, from: usize) -> Search {
        match self {
            Self::Newline(newline) => newline.next(window, from),
            Self::Delimiter(delimiter) => delimiter.next(window, from),
            Self::Walked(delimiter, table) => walk(delimiter, table, window, from),
        }
    }

    pub fn safe(&self, window: Window<'_>, from: usize) -> Search {
        match self {
            Self::Newline(newline) => newline.next(window, from),
            Self::Delimiter(delimiter) => delimiter.head_of_chain(window, from),
            Self::Walked(..) => Search::Resume(window.bytes.len()),
        }
    }

    pub fn lookback(&self) -> usize {
        match self {
            Self::Delimiter(delimiter) if delimiter.period.is_some() => delimiter.bytes().len() - 1,
            _ => 0,
        }
    }
}

pub struct Newline {
    pub lf: u8,
    pub cr: u8,
    /// The width of a character, whose other bytes are zero.
    pub unit: usize,
    /// The place of `lf` or `cr` within the character.
    place: usize,
}

impl Newline {
    fn new(encoding: &Encoding) -> Self {
        let (lf, cr) = (encoding.encode("\n"), encoding.encode("\r"));
        let place = lf.iter().position(|&byte| byte != 0).unwrap_or(0);
        Self { lf: lf[place], cr: cr[place], unit: lf.len(), place }
    }

    #[inline]
    fn is(&self, character: &[u8], byte: u8) -> bool {
        let expected = |at| if at == self.place { byte } else { 0 };
        character.iter().enumerate().all(|(at, &found)| found == expected(at))
    }

    #[inline]
    fn next(&self, window: Window<'_>, from: usize) -> Search {
        let (bytes, unit) = (window.bytes, self.unit);
        let rest = bytes.get(from + self.place..).unwrap_or_default();
        for hit in memchr::memchr2_iter(self.lf, self.cr, rest) {
            let (start, byte) = (from + hit, rest[hit]);
            let next = start + unit;
            let is_it = || bytes.get(start..next).is_some_and(|found| self.is(found, byte));
            if unit > 1 && !(is_aligned(window, start, unit) && is_it()) {
                continue;
            }
            return match bytes.get(next..next + unit) {
                Some(after) if byte == self.cr && self.is(after, self.lf) => {
                    Search::Found(Break { start, decided: next, next: next + unit })
                }
                None if byte == self.cr && !window.at_end => Search::Resume(start),
                _ => Search::Found(Break { start, decided: start, next }),
            };
        }
        nothing_of_length(unit, window, from)
    }
}

pub struct Delimiter {
    finder: Finder<'static>,
    unit: usize,
    /// The least shift at which the delimiter overlaps itself.
    period: Option<usize>,
}

impl Delimiter {
    fn new(bytes: &[u8], unit: usize) -> Self {
        let mut shifts = (unit..bytes.len()).step_by(unit);
        let period = shifts.find(|&shift| bytes.starts_with(&bytes[shift..]));
        Self { finder: Finder::new(bytes).into_owned(), unit, period }
    }

    pub fn bytes(&self) -> &[u8] {
        self.finder.needle()
    }

    #[inline]
    fn next(&self, window: Window<'_>, mut from: usize) -> Search {
        let length = self.bytes().len();
        while let Some(start) = self.finder.find(&window.bytes[from..]).map(|hit| from + hit) {
            if is_aligned(window, start, self.unit) {
                return Search::Found(Break { start, decided: start, next: start + length });
            }
            from = start + 1;
        }
        nothing_of_length(length, window, from)
    }

    /// The first occurrence that no earlier one overlaps. Any left-to-right read takes it.
    fn head_of_chain(&self, window: Window<'_>, from: usize) -> Search {
        let Some(period) = self.period else { return self.next(window, from) };
        let (bytes, length) = (window.bytes, self.bytes().len());
        let (mut search, mut chain_end) = (from.saturating_sub(length - 1), 0);
        loop {
            match self.next(window, search) {
                Search::Resume(resume) => return Search::Resume(resume.max(from)),
                Search::Found(found) if found.start >= from.max(chain_end) => {
                    return Search::Found(found);
                }
                Search::Found(Break { next, .. }) => {
                    // A long run of delimiters is passed in one step.
                    let repeats = bytes[next..].iter().zip(&bytes[next - period..]);
                    let run = repeats.take_while(|(byte, earlier)| byte == earlier).count();
                    chain_end = next + run - run % period;
                    search = chain_end - length + 1;
                }
            }
        }
    }
}

fn walk(delimiter: &[u8], table: &CharTable, window: Window<'_>, mut start: usize) -> Search {
    let bytes = window.bytes;
    // Short of the end, a character is judged only once all its bytes are there.
    let needed = if window.at_end { delimiter.len() } else { delimiter.len().max(3) };
    while start + needed <= bytes.len() {
        if bytes[start] == delimiter[0] && bytes[start..].starts_with(delimiter) {
            return Search::Found(Break { start, decided: start, next: start + delimiter.len() });
        }
        start += table.width(&bytes[start..]);
    }
    Search::Resume(start.min(bytes.len()))
}

#[inline]
fn is_aligned(window: Window<'_>, index: usize, unit: usize) -> bool {
    (window.offset as usize).wrapping_add(index) & (unit - 1) == 0
}

/// A terminator of `length` bytes may yet begin in the window's last bytes.
fn nothing_of_length(length: usize, window: Window<'_>, from: usize) -> Search {
    Search::Resume(from.max((window.bytes.len() + 1).saturating_sub(length)))
}
