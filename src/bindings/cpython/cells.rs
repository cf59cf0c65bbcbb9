//! The commonest cells of a batch as Python objects: offsets and strings.
#![allow(unsafe_code)]

use std::ops::Range;

use pyo3::prelude::*;

use super::KnownLayouts;
use super::raw::{self, Made};
use super::wide::{Narrowest, Wide};
use crate::batch::rows::{Tape, Token};
use crate::batch::{Batch, Column, Content};

/// Where those objects come from. A string is a range of a buffer.
pub trait Maker {
    fn offset<'py>(&mut self, py: Python<'py>, value: i64) -> Made<'py>;

    /// # Safety
    /// The range must be all ASCII.
    unsafe fn ascii<'py>(&mut self, py: Python<'py>, text: &[u8], range: Range<usize>)
    -> Made<'py>;

    /// # Safety
    /// The range must hold a unit over 0xff.
    unsafe fn ucs2<'py>(&mut self, py: Python<'py>, text: &[u16], range: Range<usize>)
    -> Made<'py>;
}

/// Makes each object anew.
pub struct Fresh;

impl Maker for Fresh {
    #[inline(always)]
    fn offset<'py>(&mut self, py: Python<'py>, value: i64) -> Made<'py> {
        raw::integer(py, value)
    }

    #[inline(always)]
    unsafe fn ascii<'py>(
        &mut self,
        py: Python<'py>,
        text: &[u8],
        range: Range<usize>,
    ) -> Made<'py> {
        // SAFETY: by the caller's promise.
        unsafe { raw::string::<_, 0x7f>(py, &text[range]) }
    }

    #[inline(always)]
    unsafe fn ucs2<'py>(
        &mut self,
        py: Python<'py>,
        text: &[u16],
        range: Range<usize>,
    ) -> Made<'py> {
        // SAFETY: by the caller's promise.
        unsafe { raw::string::<_, 0xffff>(py, &text[range]) }
    }
}

/// `None` for a column of another kind. It runs no Python code. `wide` is of this very column.
#[inline(always)]
pub fn plain_cell<'py>(
    (py, known): (Python<'py>, KnownLayouts),
    maker: &mut impl Maker,
    batch: &Batch,
    (column, wide): (&Column, Option<&Wide>),
    record: usize,
) -> Option<Made<'py>> {
    let strings = match column {
        Column::Offsets => return Some(maker.offset(py, batch.offset(record) as i64)),
        Column::Strings(strings) => strings,
        _ => return None,
    };
    Some(string_cell(
        (py, known),
        maker,
        (strings.data(), strings.content()),
        strings.range(record),
        wide.map(|wide| wide.get(record)),
    ))
}

/// The text of the token numbered `at`, which is a `Token::Text`. `wide` is of these rows' texts.
#[inline(always)]
pub fn text_token<'py>(
    token: (Python<'py>, KnownLayouts),
    (tape, wide): (&Tape, Option<&Wide>),
    at: usize,
) -> Made<'py> {
    let Token::Text(span) = tape.tokens[at] else { unreachable!("the caller saw text there") };
    string_cell(
        token,
        &mut Fresh,
        (&tape.text, tape.content),
        span.range(),
        wide.map(|wide| wide.get(at)),
    )
}

/// `content` is what is known of `data`, and `wide` of this very range.
#[inline(always)]
fn string_cell<'py>(
    (py, _): (Python<'py>, KnownLayouts),
    maker: &mut impl Maker,
    (data, content): (&[u8], Content),
    range: Range<usize>,
    wide: Option<Narrowest<'_>>,
) -> Made<'py> {
    let narrowest = match (content, wide) {
        (Content::Ascii, _) => Narrowest::Ascii,
        (_, Some(wide)) => wide,
        (Content::Binary, _) => return raw::bytes(py, &data[range]),
        _ => return raw::decoded(py, &data[range]),
    };
    // SAFETY: `Content::Ascii` and each kind of `Narrowest` promise what these calls need.
    unsafe {
        match narrowest {
            Narrowest::Ascii => maker.ascii(py, data, range),
            Narrowest::Ucs2(text, range) => maker.ucs2(py, text, range),
            Narrowest::Latin1(units) => raw::string::<_, 0xff>(py, units),
            Narrowest::Ucs4(units) => raw::string::<_, 0x10ffff>(py, units),
        }
    }
}
