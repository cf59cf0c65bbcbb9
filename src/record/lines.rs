//! Text records: single lines, or runs of lines that each begin with a `record_start` match.

use super::encoding::Encoding;
use super::line_scan::{LineEnds, Spans};
pub use super::record_start::RecordStart;
use super::terminator::Terminator;
use super::{Boundaries, Break, Search, Window};
use crate::error::Result;

pub struct Lines {
    pub terminator: Terminator,
    pub record_start: Option<RecordStart>,
    pub encoding: Encoding,
    /// After any lines that are skipped.
    pub first_record: u64,
}

impl Lines {
    /// The records of a window that holds only whole ones, and whether it is all ASCII.
    pub fn frame(&self, window: Window<'_>) -> (Spans, bool) {
        match self.line_ends() {
            Some(line_ends) => line_ends.frame(window.bytes),
            None => (self.frame_one_by_one(window), window.bytes.is_ascii()),
        }
    }

    /// Where a file that starts with `head` goes on after so many records, if `head` shows that.
    pub fn after_records(&self, head: Window<'_>, count: u64) -> Option<usize> {
        let mut start = 0;
        for _ in 0..count {
            match self.search(head, start, Terminator::next) {
                Search::Found(found) => start = found.next,
                Search::Resume(_) => return head.at_end.then_some(head.bytes.len()),
            }
        }
        Some(start)
    }

    /// Set when the SIMD scan applies.
    pub fn line_ends(&self) -> Option<LineEnds> {
        match &self.terminator {
            _ if self.record_start.is_some() || self.encoding.unit() > 1 => None,
            Terminator::Newline(newline) => Some(LineEnds { lf: newline.lf, cr: Some(newline.cr) }),
            Terminator::Delimiter(delimiter) if let &[lf] = delimiter.bytes() => {
                Some(LineEnds { lf, cr: None })
            }
            _ => None,
        }
    }

    fn frame_one_by_one(&self, window: Window<'_>) -> Spans {
        let (mut spans, mut start) = (Spans::default(), 0);
        while start < window.bytes.len() {
            let end = match self.search(window, start, Terminator::next) {
                Search::Found(found) => found,
                Search::Resume(_) => Break::at(window.bytes.len()),
            };
            spans.push(start, end.start);
            start = end.next;
        }
        spans
    }

    /// The first terminator from `find` that is followed by a record's first line, or by nothing.
    #[inline]
    fn search(
        &self,
        window: Window<'_>,
        from: usize,
        find: impl Fn(&Terminator, Window<'_>, usize) -> Search,
    ) -> Search {
        let mut candidate = find(&self.terminator, window, from);
        let Some(record_start) = &self.record_start else { return candidate };
        while let Search::Found(found) = candidate {
            let line_end = match self.terminator.next(window, found.next) {
                Search::Found(after) => after,
                _ if window.at_end => Break::at(window.bytes.len()),
                Search::Resume(known) if known - found.next >= record_start.longest_line => {
                    Break::at(known)
                }
                Search::Resume(_) => return Search::Resume(found.start),
            };
            // So that `$` can stand before, inside or after a CRLF.
            let last = if record_start.sees_line_end { line_end.next } else { line_end.start };
            let is_match = |end| self.starts_record(record_start, &window.bytes[found.next..end]);
            if found.next == window.bytes.len() || (line_end.start..last + 1).rev().any(is_match) {
                break;
            }
            candidate = find(&self.terminator, window, line_end.start);
        }
        candidate
    }

    fn starts_record(&self, record_start: &RecordStart, line: &[u8]) -> bool {
        let mut line = &line[..line.len().min(record_start.longest_line)];
        let mut decoded = Vec::new();
        if let Encoding::Wide { .. } | Encoding::Table(_) = self.encoding {
            self.encoding.append_utf8(line, &mut decoded);
            line = &decoded;
        }
        record_start.matches(line)
    }
}

impl Boundaries for Lines {
    fn next_break(&self, window: Window<'_>, from: usize) -> Result<Search> {
        Ok(self.search(window, from, Terminator::next))
    }

    fn safe_break(&self, window: Window<'_>, from: usize) -> Search {
        self.search(window, from, Terminator::safe)
    }

    fn lookback(&self) -> usize {
        self.terminator.lookback()
    }

    fn first_record(&self) -> u64 {
        self.first_record
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::line_scan::Allowed;

    fn lines(delimiter: Option<&[u8]>) -> Lines {
        let terminator = Terminator::new(delimiter.map(<[u8]>::to_vec), &Encoding::Bytes);
        Lines { terminator, record_start: None, encoding: Encoding::Bytes, first_record: 0 }
    }

    #[test]
    fn the_simd_scan_agrees_with_the_plain_search() {
        let mut random = fastrand::Rng::with_seed(2);
        let alphabets: [&[&[u8]]; 5] = [
            &[b"\n", b"\r", b"a", b"\0", b"\xff"],
            &[b"\r\n", b"abc"],
            &[b"\n"],
            &[&[b'a'; 701], b"\r", b"\n"],
            &[&[b'a'; 300], &[b'b'; 1023], b"\xff", b"\r\n"],
        ];
        for round in 0..3000 {
            let lines = lines([None, None, Some(&b"\0"[..]), Some(b"\r")][round % 4]);
            let alphabet = alphabets[round % 5];
            let most = if round % 5 < 3 { [700, 700, 9000][round % 3] } else { 12 };
            let pieces =
                (0..random.usize(..most)).map(|_| alphabet[random.usize(..alphabet.len())]);
            let bytes = pieces.collect::<Vec<_>>().concat();
            let window = Window { bytes: &bytes, offset: 0, at_end: true };
            let expected = lines.frame_one_by_one(window);
            let count = lines.line_ends().unwrap().count(&bytes, Allowed::Anything);
            assert_eq!(count, Some(expected.starts.len()));
            assert_eq!(lines.frame(window), (expected, bytes.is_ascii()));
        }
    }

    #[test]
    fn a_count_checks_characters_that_lie_across_tiles() {
        let line_ends = lines(None).line_ends().unwrap();
        let texts: [&[u8]; 6] =
            ["é".as_bytes(), "😀😀".as_bytes(), b"\x80", b"\xe2\x82", b"\xc3\xa9\xa9", b"\xff"];
        for (text, before) in
            texts.into_iter().flat_map(|text| (4085..4165).map(move |n| (text, n)))
        {
            for after in [0, 1, 64, 5000] {
                let bytes = [&vec![b'a'; before], text, &vec![b'a'; after]].concat();
                let expected = str::from_utf8(text).is_ok().then_some(1);
                assert_eq!(line_ends.count(&bytes, Allowed::Utf8), expected);
                assert_eq!(line_ends.count(&bytes, Allowed::Ascii), None);
            }
        }
    }

    #[test]
    fn only_the_head_of_a_chain_is_a_safe_break() {
        let window = Window { bytes: b"a\n\n\n\n\nb\n\nc", offset: 0, at_end: true };
        let decided = |from| match lines(Some(b"\n\n")).safe_break(window, from) {
            Search::Found(found) => Some(found.decided),
            Search::Resume(_) => None,
        };
        assert_eq!([1, 2, 5, 7, 8].map(decided), [Some(1), Some(7), Some(7), Some(7), None]);
    }
}
