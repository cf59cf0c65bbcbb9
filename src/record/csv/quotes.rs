//! Tells whether a byte is inside quotes by looking at the quotes alone.
//!
//! A run of an even number of quotes changes nothing. An odd run after a separator or a line end
//! switches between inside and outside. After any other odd run, a closing quote or a stray one as
//! in `5" disk`, we are outside whatever came before. So a look back can stop at the first of those.

use memchr::{memchr, memchr3, memrchr};

use super::{CsvRows, Dialect};
use crate::record::{Search, Window};

impl CsvRows {
    /// The next break. `at` is outside quotes, and not in the midst of a run of them.
    pub(super) fn leap(&self, window: Window<'_>, mut at: usize) -> Search {
        let (bytes, quote) = (window.bytes, self.dialect.quote.unwrap_or(b'\n'));
        while let Some(hit) = memchr3(b'\n', b'\r', quote, &bytes[at..]).map(|hit| at + hit) {
            if matches!(bytes[hit], b'\n' | b'\r') {
                return self.line_end(window, hit).map_or(Search::Resume(hit), Search::Found);
            }
            at = hit + 1;
            while self.starts_field(window, hit) {
                let Some(closing) = memchr(quote, &bytes[at..]) else { return Search::Resume(hit) };
                at += closing + 1;
                match bytes.get(at) {
                    None => return Search::Resume(hit),
                    Some(&next) if next == quote => at += 1,
                    Some(_) => break,
                }
            }
        }
        Search::Resume(bytes.len())
    }

    /// For a byte outside quotes. A window lacks the byte before only at a row's start.
    pub(super) fn starts_field(&self, window: Window<'_>, at: usize) -> bool {
        at == 0
            || self.dialect.ends_a_field(window.bytes[at - 1])
            || window.offset + at as u64 == self.first_record
    }
}

/// Finds the last place at or before an offset that is outside quotes. No row ends between the two.
pub struct LookBack {
    dialect: Dialect,
    quote: u8,
    longest_quoted: u64,
    /// The bytes from here on have been seen.
    seen_from: u64,
    /// How many quotes start those bytes.
    run: u64,
    /// The offset asked about, moved to the start of any quotes that it follows.
    asked: u64,
    /// Where the latest and the earliest odd runs seen start, and whether their number is odd.
    switches: Option<(u64, u64, bool)>,
}

impl LookBack {
    pub(super) fn new(dialect: Dialect, quote: u8, from: u64, longest_quoted: usize) -> Self {
        let longest_quoted = longest_quoted as u64;
        Self {
            dialect,
            quote,
            longest_quoted,
            seen_from: from,
            run: 0,
            asked: from,
            switches: None,
        }
    }

    /// Takes the bytes just before those seen so far, and gives the answer once it is certain.
    pub fn feed(&mut self, mut bytes: &[u8]) -> Option<u64> {
        while let Some((&last, rest)) = bytes.split_last() {
            if last == self.quote {
                match self.seen_from == self.asked {
                    true => self.asked -= 1,
                    false => self.run += 1,
                }
                (bytes, self.seen_from) = (rest, self.seen_from - 1);
                continue;
            }
            if !self.end_run(self.dialect.ends_a_field(last)) {
                return Some(self.answer());
            }
            let kept = memrchr(self.quote, rest).map_or(0, |at| at + 1);
            self.seen_from -= (bytes.len() - kept) as u64;
            bytes = &bytes[..kept];
            let quiet_until = self.switches.map_or(self.asked, |(_, earliest, _)| earliest);
            if quiet_until - self.seen_from > self.longest_quoted {
                return Some(self.answer());
            }
        }
        None
    }

    /// The answer, given that the bytes seen start outside quotes.
    pub fn finish(mut self, at_field_start: bool) -> u64 {
        self.end_run(at_field_start);
        self.answer()
    }

    /// False if nothing before the run matters.
    fn end_run(&mut self, at_field_start: bool) -> bool {
        let is_odd = std::mem::take(&mut self.run) % 2 == 1;
        if is_odd && at_field_start {
            let (latest, _, odd) = self.switches.unwrap_or((self.seen_from, 0, false));
            self.switches = Some((latest, self.seen_from, !odd));
        }
        !is_odd || at_field_start
    }

    fn answer(&self) -> u64 {
        match self.switches {
            Some((opening, _, true)) => opening,
            _ => self.asked,
        }
    }
}
