//! CSV's grammar, as Python's `csv` module has it, and where its rows end.

mod quotes;

pub use quotes::LookBack;

use super::encoding::Encoding;
use super::{Boundaries, Break, Search, Window};
use crate::error::{Error, ErrorKind, Result};

/// The ASCII characters that have a meaning, besides line ends.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub separator: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    FieldStart,
    Bare,
    Quoted,
    /// After a quote that ends the quotes, unless another follows.
    QuoteInQuoted,
    Escaped,
    EscapedInQuoted,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Meaning {
    Text,
    Syntax,
    FieldEnd,
    RowEnd,
}

/// Why a row's quotes cannot be what its writer meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    NeverClosed,
    /// Quotes span lines and then text follows them, so the first was a stray one.
    StrayOpening,
    /// Text follows a backslash and a quote, so the file has escapes.
    Backslash,
}

impl Dialect {
    /// The whole grammar. The faster scans are tested against it.
    #[inline]
    fn step(self, state: State, byte: u8) -> (State, Meaning) {
        let (is_quote, is_escape) = (Some(byte) == self.quote, Some(byte) == self.escape);
        match state {
            State::Escaped => (State::Bare, Meaning::Text),
            State::EscapedInQuoted => (State::Quoted, Meaning::Text),
            State::Quoted if is_escape => (State::EscapedInQuoted, Meaning::Syntax),
            State::Quoted if is_quote => (State::QuoteInQuoted, Meaning::Syntax),
            State::Quoted => (State::Quoted, Meaning::Text),
            State::QuoteInQuoted if is_quote => (State::Quoted, Meaning::Text),
            State::FieldStart if is_quote => (State::Quoted, Meaning::Syntax),
            State::FieldStart | State::Bare if is_escape => (State::Escaped, Meaning::Syntax),
            _ if byte == self.separator => (State::FieldStart, Meaning::FieldEnd),
            _ if byte == b'\n' || byte == b'\r' => (State::FieldStart, Meaning::RowEnd),
            _ => (State::Bare, Meaning::Text),
        }
    }

    /// Calls `visit` with each field of one row of UTF-8.
    pub fn split(
        self,
        row: &[u8],
        field: &mut Vec<u8>,
        mut visit: impl FnMut(&[u8]),
    ) -> Option<Flaw> {
        let (mut state, mut flaw) = (State::FieldStart, None);
        field.clear();
        for &byte in row {
            let (next, meaning) = self.step(state, byte);
            match (state, next) {
                // Before an ordinary character an escape is text, as in Spark's `C:\dir`.
                (State::Escaped | State::EscapedInQuoted, _) if !self.is_special(byte) => {
                    field.extend(self.escape)
                }
                (State::QuoteInQuoted, State::Bare)
                    if field.iter().any(|byte| b"\n\r".contains(byte)) =>
                {
                    flaw = Some(Flaw::StrayOpening)
                }
                (State::QuoteInQuoted, State::Bare) if field.ends_with(b"\\") => {
                    flaw = flaw.or(Some(Flaw::Backslash))
                }
                _ => {}
            }
            state = next;
            if meaning == Meaning::Text {
                field.push(byte);
            } else if meaning == Meaning::FieldEnd {
                visit(field);
                field.clear();
            }
        }
        visit(field);
        match state {
            State::FieldStart | State::Bare | State::QuoteInQuoted => flaw,
            _ => Some(Flaw::NeverClosed),
        }
    }

    fn is_special(self, byte: u8) -> bool {
        self.ends_a_field(byte) || [self.quote, self.escape].contains(&Some(byte))
    }

    #[inline]
    fn ends_a_field(self, byte: u8) -> bool {
        byte == self.separator || byte == b'\n' || byte == b'\r'
    }
}

/// The rows of one file.
#[derive(Clone)]
pub struct CsvRows {
    pub dialect: Dialect,
    pub encoding: Encoding,
    pub first_record: u64,
    /// Quotes that stay open for longer are a fault, so no look back need go further.
    pub longest_quoted: usize,
}

impl CsvRows {
    /// Whether each byte means the same wherever it stands, so that a file can be searched.
    pub fn is_searchable(encoding: &Encoding, escape: Option<u8>) -> bool {
        escape.is_none() && encoding.is_ascii_bytewise()
    }

    pub fn unclosed_quote(&self) -> Error {
        let size = self.longest_quoted;
        let cause = format!(
            "a quote is still open after max_record_size ({size} bytes); raise that, or check quote= and escape="
        );
        Error::new(ErrorKind::TooLarge, cause)
    }

    /// Goes through the characters from a row's start.
    fn walk(&self, window: Window<'_>, from: usize) -> Search {
        let (mut at, mut state) = (from, State::FieldStart);
        while let Some((byte, next)) = self.encoding.ascii_at(window.bytes, at) {
            let meaning;
            (state, meaning) = self.dialect.step(state, byte);
            if meaning == Meaning::RowEnd {
                return self.line_end(window, at).map_or(Search::Resume(from), Search::Found);
            }
            at = next;
        }
        Search::Resume(from)
    }

    /// `None` for a CR that may yet be followed by an LF.
    fn line_end(&self, window: Window<'_>, start: usize) -> Option<Break> {
        let (byte, next) = self.encoding.ascii_at(window.bytes, start)?;
        match self.encoding.ascii_at(window.bytes, next) {
            Some((b'\n', after)) if byte == b'\r' => {
                Some(Break { start, decided: next, next: after })
            }
            None if byte == b'\r' && !window.at_end => None,
            _ => Some(Break { start, decided: start, next }),
        }
    }

    /// The next break, or the index outside quotes from which to search again.
    pub fn search(&self, window: Window<'_>, from: usize) -> Search {
        match Self::is_searchable(&self.encoding, self.dialect.escape) {
            true => self.leap(window, from),
            false => self.walk(window, from),
        }
    }
}

impl Boundaries for CsvRows {
    fn next_break(&self, window: Window<'_>, from: usize) -> Result<Search> {
        match self.search(window, from) {
            Search::Resume(open) if window.bytes.len() - open > self.longest_quoted => {
                Err(self.unclosed_quote().at(window.offset + from as u64))
            }
            found => Ok(found),
        }
    }

    /// `from` must be outside quotes, as `look_back` makes sure.
    fn safe_break(&self, window: Window<'_>, from: usize) -> Search {
        // The range that owns a row with such quotes fails on it.
        self.next_break(window, from).unwrap_or(Search::Resume(window.bytes.len()))
    }

    fn break_after(&self, window: Window<'_>, known: usize, from: usize) -> Search {
        if !Self::is_searchable(&self.encoding, self.dialect.escape) {
            return Search::Resume(from);
        }
        let Some(mut look) = self.look_back(window.offset + from as u64) else {
            return self.leap(window, from);
        };
        let outside = look.feed(&window.bytes[known..from]);
        let outside = outside.unwrap_or_else(|| look.finish(self.starts_field(window, known)));
        self.leap(window, (outside - window.offset) as usize)
    }

    fn look_back(&self, from: u64) -> Option<LookBack> {
        Some(LookBack::new(self.dialect, self.dialect.quote?, from, self.longest_quoted))
    }

    fn lookback(&self) -> usize {
        1
    }

    fn first_record(&self) -> u64 {
        self.first_record
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_from_any_byte_finds_the_breaks_of_a_walk_from_the_start() {
        let dialect = Dialect { separator: b',', quote: Some(b'"'), escape: None };
        let rows =
            CsvRows { dialect, encoding: Encoding::Utf8, first_record: 0, longest_quoted: 99 };
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..5000 {
            let bytes: Vec<u8> = (0..30).map(|_| b"\"\"\",\n\ra"[random.usize(..7)]).collect();
            let window = Window { bytes: &bytes, offset: 0, at_end: true };
            let found = |search| if let Search::Found(found) = search { Some(found) } else { None };
            let first = found(rows.walk(window, 0));
            let all: Vec<_> =
                std::iter::successors(first, |it| found(rows.walk(window, it.next))).collect();
            for from in 0..=bytes.len() {
                let expected = all.iter().find(|it| it.decided >= from).map(|it| it.next);
                let next = found(rows.break_after(window, 0, from)).map(|it| it.next);
                assert_eq!(next, expected, "{} from {from}", bytes.escape_ascii());
            }
        }
    }
}
