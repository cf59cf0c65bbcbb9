//! The `record_start` pattern, and what it expects of the end of a line.
//!
//! A pattern sees a line without its terminator, so that `[^ ]` does not match a blank line. One
//! that spells the terminator out sees that too, and one that needs the next line is refused.

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input};
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::error::{Error, Result};

#[derive(Clone)]
pub struct RecordStart {
    regex: Regex,
    /// The pattern sees this much of a line. A longer line is in an oversized record either way.
    pub(super) longest_line: usize,
    pub(super) sees_line_end: bool,
    /// It matches no line without its terminator.
    pub needs_line_end: bool,
}

impl RecordStart {
    pub fn new(pattern: &str, delimiter: Option<&[u8]>, max_record_size: usize) -> Result<Self> {
        let invalid =
            |cause| Error::invalid(format!("record_start is not a valid pattern: {cause}"));
        let parsed = syntax::parse_with(pattern, &syntax::Config::new().utf8(false));
        let parsed = parsed.map_err(|error| invalid(error.to_string()))?;
        let regex = Regex::builder().build_from_hir(&parsed);
        let mut analysis = Analysis { delimiter, spells_line_end: false };
        let ends = analysis.moves(&parsed).apply(IN_LINE);
        if ends == 0 {
            return Err(Error::invalid(
                "record_start can never match: it is tried on one line, and sees nothing past that line's end",
            ));
        }
        Ok(Self {
            regex: regex.map_err(|error| invalid(error.to_string()))?,
            longest_line: max_record_size.max(64 << 10),
            sees_line_end: analysis.spells_line_end && ends != IN_LINE,
            needs_line_end: ends & IN_LINE == 0,
        })
    }

    pub(super) fn matches(&self, line: &[u8]) -> bool {
        self.regex.is_match(Input::new(line).anchored(Anchored::Yes))
    }
}

/// A set of the places in a line that a match can have reached.
type Places = u8;
const IN_LINE: Places = 1;
const AFTER_CR: Places = 2;
const AFTER_END: Places = 4;

/// Where a part of a pattern can lead from `IN_LINE`, `AFTER_CR` and `AFTER_END`.
#[derive(Clone, Copy)]
struct Moves([Places; 3]);

impl Moves {
    const STAY: Self = Self([IN_LINE, AFTER_CR, AFTER_END]);
    const IMPOSSIBLE: Self = Self([0; 3]);
    const TEXT: Self = Self([IN_LINE, 0, 0]);
    const CR: Self = Self([AFTER_CR, 0, 0]);
    const END: Self = Self([AFTER_END, AFTER_END, 0]);

    fn apply(self, from: Places) -> Places {
        (0..3).filter(|place| from >> place & 1 == 1).fold(0, |all, place| all | self.0[place])
    }

    fn then(self, next: Self) -> Self {
        Self(self.0.map(|places| next.apply(places)))
    }

    fn or(self, other: Self) -> Self {
        Self(std::array::from_fn(|place| self.0[place] | other.0[place]))
    }

    /// With three places, more than three rounds lead nowhere new.
    fn repeated(self, times: u32) -> Self {
        (0..times.min(3)).fold(Self::STAY, |all, _| all.then(self))
    }
}

struct Analysis<'a> {
    delimiter: Option<&'a [u8]>,
    /// Some part of the pattern can match nothing but a terminator.
    spells_line_end: bool,
}

impl Analysis<'_> {
    fn moves(&mut self, pattern: &Hir) -> Moves {
        let moves = match pattern.kind() {
            HirKind::Empty | HirKind::Look(_) => Moves::STAY,
            HirKind::Literal(literal) => self.literal(&literal.0),
            HirKind::Class(class) => self.class(class),
            HirKind::Capture(group) => self.moves(&group.sub),
            HirKind::Concat(parts) => {
                parts.iter().fold(Moves::STAY, |all, part| all.then(self.moves(part)))
            }
            HirKind::Alternation(choices) => {
                choices.iter().fold(Moves::IMPOSSIBLE, |all, choice| all.or(self.moves(choice)))
            }
            HirKind::Repetition(repeat) => {
                let once = self.moves(&repeat.sub);
                let optional = repeat.max.unwrap_or(u32::MAX) - repeat.min;
                once.repeated(repeat.min).then(once.or(Moves::STAY).repeated(optional))
            }
        };
        self.spells_line_end |= moves.apply(IN_LINE) & IN_LINE == 0;
        moves
    }

    fn literal(&self, bytes: &[u8]) -> Moves {
        let Some(delimiter) = self.delimiter else {
            return bytes
                .iter()
                .fold(Moves::STAY, |all, &byte| all.then(newline_moves(byte.into())));
        };
        match memchr::memmem::find(bytes, delimiter) {
            None => Moves::TEXT,
            Some(at) if at + delimiter.len() == bytes.len() => Moves::END,
            Some(_) => Moves::IMPOSSIBLE,
        }
    }

    fn class(&self, class: &Class) -> Moves {
        let ranges: Vec<(u32, u32)> = match class {
            _ if self.delimiter.is_some() => return Moves::TEXT,
            Class::Unicode(set) => {
                set.iter().map(|it| (it.start().into(), it.end().into())).collect()
            }
            Class::Bytes(set) => {
                set.iter().map(|it| (it.start().into(), it.end().into())).collect()
            }
        };
        // Every character after CR is alike, so a range's first few stand for all of it.
        let characters = ranges.into_iter().flat_map(|(first, last)| (first..=last).take(16));
        characters.map(newline_moves).fold(Moves::IMPOSSIBLE, Moves::or)
    }
}

fn newline_moves(character: u32) -> Moves {
    match char::from_u32(character) {
        Some('\r') => Moves::CR,
        Some('\n') => Moves::END,
        _ => Moves::TEXT,
    }
}
