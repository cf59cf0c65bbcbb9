//! Where JSON documents end when they span lines, or are the items of one array.

use memchr::memchr2;

use super::encoding::Encoding;
use super::{Boundaries, Break, Search, Window};
use crate::error::{Error, ErrorKind, Result};

/// A record is a value and all that follows it up to the next, so an item includes its comma.
pub struct Documents {
    encoding: Encoding,
    pub are_items: bool,
    first_record: u64,
    /// Only a walk from its start finds a record's end, so a longer one cannot be passed over.
    longest: usize,
}

pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

impl Documents {
    /// For a file that starts with `head`, or `None` if more of it must be seen.
    pub fn of(head: Window<'_>, encoding: Encoding, longest: usize) -> Result<Option<Self>> {
        let mark = encoding.byte_order_mark();
        let start = if head.bytes.starts_with(&mark) { mark.len() } else { 0 };
        let mut found = Self { encoding, are_items: false, first_record: 0, longest };
        let mut first = found.past_spaces(head.bytes, start);
        if let (Some((b'[', next)), _) = first {
            first = found.past_spaces(head.bytes, next);
            found.are_items = true;
            if let (Some((b']', next)), _) = first {
                (first, found.are_items) = (found.past_spaces(head.bytes, next), false);
            }
        }
        found.first_record = first.1 as u64;
        match first.0 {
            _ if !head.at_end && head.bytes.len() < mark.len() => Ok(None),
            None if head.bytes.len() > longest => Err(found.too_large().at(0)),
            None if !head.at_end => Ok(None),
            None if found.are_items => Err(cut_short().at(0)),
            _ => Ok(Some(found)),
        }
    }

    /// The first character that is not white space, with its end; and its start.
    fn past_spaces(&self, bytes: &[u8], mut at: usize) -> (Option<(u8, usize)>, usize) {
        loop {
            match self.encoding.ascii_at(bytes, at) {
                Some((byte, next)) if is_space(byte) => at = next,
                other => return (other, at),
            }
        }
    }

    fn too_large(&self) -> Error {
        let size = self.longest;
        let cause = format!("a document does not end within max_record_size ({size} bytes)");
        Error::new(ErrorKind::TooLarge, cause)
    }

    /// Where the record after the one at `at` starts, if the window shows that.
    pub fn next_start(&self, bytes: &[u8], mut at: usize) -> Option<usize> {
        let mut depth = 0usize;
        loop {
            let byte;
            (byte, at) = self.encoding.ascii_at(bytes, at)?;
            match byte {
                b'"' => at = self.past_string(bytes, at)?,
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth > 0 => depth -= 1,
                b']' if self.are_items => return None,
                _ => {}
            }
            let is_end = match self.are_items {
                true => byte == b',',
                false => matches!(byte, b'}' | b']' | b'"') || is_space(byte),
            };
            if is_end && depth == 0 {
                let (next, start) = self.past_spaces(bytes, at);
                return next.map(|_| start);
            }
        }
    }

    /// A raw line end also ends a string, so that one lost quote does not swallow the file.
    fn past_string(&self, bytes: &[u8], mut at: usize) -> Option<usize> {
        loop {
            if self.encoding.is_ascii_bytewise() {
                let plain = &bytes[at..][..memchr2(b'"', b'\\', &bytes[at..])?];
                at += memchr::memchr(b'\n', plain).unwrap_or(plain.len());
            }
            match self.encoding.ascii_at(bytes, at)? {
                (b'"' | b'\n', next) => return Some(next),
                (b'\\', next) => at = self.encoding.ascii_at(bytes, next)?.1,
                (_, next) => at = next,
            }
        }
    }
}

/// Whether a bad record's brackets pair up and its strings end where strings can. If not, it may
/// have taken in its neighbours. It is UTF-8, and if it `is_item` ends with a comma or a bracket.
pub fn is_one_value(record: &[u8], is_item: bool) -> bool {
    let record = record.trim_ascii_end();
    let (mut bytes, mut open) = (record[..record.len() - usize::from(is_item)].iter(), Vec::new());
    while let Some(&byte) = bytes.next() {
        match byte {
            b'{' => open.push(b'}'),
            b'[' => open.push(b']'),
            b'}' | b']' if open.pop() != Some(byte) => return false,
            b'"' => {
                loop {
                    match bytes.next() {
                        Some(b'"') => break,
                        Some(b'\\') => _ = bytes.next(),
                        None | Some(b'\n') => return false,
                        _ => {}
                    }
                }
                if bytes
                    .clone()
                    .find(|&&byte| !is_space(byte))
                    .is_some_and(|next| !b",:]}".contains(next))
                {
                    return false;
                }
            }
            _ => {}
        }
    }
    open.is_empty()
}

fn cut_short() -> Error {
    Error::new(ErrorKind::Decode, "the file ends inside its array, so it was cut short")
}

impl Boundaries for Documents {
    fn next_break(&self, window: Window<'_>, from: usize) -> Result<Search> {
        match self.next_start(window.bytes, from) {
            Some(next) => Ok(Search::Found(Break::at(next))),
            None if window.bytes.len() - from > self.longest => {
                Err(self.too_large().at(window.offset + from as u64))
            }
            None => Ok(Search::Resume(from)),
        }
    }

    fn safe_break(&self, window: Window<'_>, _: usize) -> Search {
        Search::Resume(window.bytes.len())
    }

    fn check_end(&self, last: &[u8]) -> Result<()> {
        let (unit, mut at) = (self.encoding.unit(), last.len() - last.len() % self.encoding.unit());
        while self.are_items && at >= unit {
            at -= unit;
            match self.encoding.ascii_at(last, at) {
                Some((b']', _)) => break,
                Some((byte, _)) if is_space(byte) => {}
                _ => return Err(cut_short()),
            }
        }
        Ok(())
    }

    fn first_record(&self) -> u64 {
        self.first_record
    }
}
