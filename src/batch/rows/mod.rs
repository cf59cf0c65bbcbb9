//! Rows of JSON and CSV. Both are parsed into one flat list of tokens, from which come Python's
//! objects, Arrow's columns and JSON text.

mod arrow;
mod csv;
mod csv_header;
mod json;
mod json_grammar;
mod json_string;
mod print;
mod scalar;
mod selection;
mod shapes;
mod tape;
mod widen;

use std::ops::Range;
use std::sync::Arc;

pub use arrow::{Fit, Misfit};
use arrow_buffer::ScalarBuffer;
use arrow_schema::TimeUnit;
use bytes::Bytes;
pub use csv::CsvLayout;
pub use json::JsonLayout;
pub use scalar::nanoseconds_in;
pub use selection::Selection;
pub use shapes::{Shape, Shapes};
pub use widen::Widener;

use super::{Content, Strings};
use crate::record::line_scan::Spans;

/// The most columns in a CSV file, and the most fields whose Arrow types are inferred.
pub const MOST_COLUMNS: usize = 20_480;
pub(super) const NAMES: [&str; 2] = ["offset", "row"];

/// A range of a tape's text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline(always)]
    fn of(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// One value. Those of a list or an object follow it, up to the token numbered `end`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    /// A number as it was written: an integer past 64 bits, or one that may become a decimal.
    Digits(Span),
    Text(Span),
    List {
        length: u32,
        end: u32,
    },
    Object {
        shape: Shape,
        end: u32,
    },
    // Only a schema makes the rest.
    Bytes(Span),
    Decimal(Span),
    /// Days since 1970.
    Date(i32),
    /// Nanoseconds since midnight.
    Time(i64),
    /// `zone` is an index into the tape's zones.
    Timestamp {
        count: i64,
        unit: TimeUnit,
        zone: Option<u16>,
    },
}

/// The token that stands for every missing value: a tape's first, which is null.
const ABSENT: u32 = 0;

/// The values of one buffer's rows.
pub struct Tape {
    pub tokens: Vec<Token>,
    pub text: Bytes,
    /// What is known of all of `text`.
    pub content: Content,
    pub shapes: Shapes,
    pub zones: Vec<Arc<str>>,
}

/// The number of the token after the value at `at`.
#[inline(always)]
fn after(tokens: &[Token], at: u32) -> u32 {
    match tokens[at as usize] {
        Token::List { end, .. } | Token::Object { end, .. } => end,
        _ => at + 1,
    }
}

/// The tokens of a list's items, or of an object's values.
#[inline(always)]
fn members(tokens: &[Token], parent: u32) -> impl Iterator<Item = u32> {
    let (mut next, end) = (parent + 1, after(tokens, parent));
    std::iter::from_fn(move || {
        let at = Some(next).filter(|&at| at < end)?;
        next = after(tokens, at);
        Some(at)
    })
}

/// A column of rows.
#[derive(Clone)]
pub struct Rows {
    pub tape: Arc<Tape>,
    /// Each row's token, in rising order.
    pub roots: ScalarBuffer<u32>,
}

impl Rows {
    pub fn weight(&self) -> usize {
        let Tape { tokens, text, shapes, .. } = &*self.tape;
        size_of_val(&tokens[..]) + text.len() + shapes.weight()
    }

    /// A string for each token, which is empty unless the token is text.
    pub fn token_texts(&self) -> Strings {
        let span = |token: &Token| match token {
            Token::Text(span) => (span.start, span.end),
            _ => (0, 0),
        };
        let (starts, ends) = self.tape.tokens.iter().map(span).unzip();
        Strings::new(self.tape.text.clone(), Spans { starts, ends }, self.tape.content)
    }

    /// The text of a row that holds one field, which is text or null.
    pub fn only_text(&self, row: usize) -> Option<&[u8]> {
        let (tokens, root) = (&self.tape.tokens, self.roots[row]);
        let is_one_field =
            matches!(tokens[root as usize], Token::Object { end, .. } if end == root + 2);
        match tokens[root as usize + usize::from(is_one_field)] {
            Token::Text(span) => Some(&self.tape.text[span.range()]),
            Token::Null => Some(&[]),
            _ => None,
        }
    }
}
