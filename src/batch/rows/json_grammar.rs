//! One JSON value into tokens. It accepts what Python's `json.loads` does, and nothing else.

use super::json_string::{Fault, Unescaped, past_string, stride_at};
use super::{Shape, Shapes, Span, Token};
use crate::record::documents::is_space;
use crate::simd::Simd;

const DEEPEST: usize = 1000;
const MOST_KEYS: usize = 1_000_000;
/// Python's own limit, since the time to convert an integer grows with the square of its length.
const MOST_DIGITS: usize = 4300;

/// Which values are put on the tape. The others are only checked.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    All,
    None,
    /// Those under these keys of the row. The rest become null.
    Keys(&'a [String]),
}

/// Which fractions are given as they were written, and not as floats.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum KeptDigits {
    #[default]
    None,
    /// Those that a float may not tell from a whole number.
    Long,
    All,
}

/// A list or an object that is open.
#[derive(Clone, Copy)]
pub(super) struct Open {
    token: u32,
    is_object: bool,
    /// An object's keys so far. For a list, those of the nearest object around it.
    shape: Shape,
    length: u32,
    is_kept: bool,
}

pub(super) struct Grammar<'a> {
    pub tokens: &'a mut Vec<Token>,
    pub shapes: &'a mut Shapes,
    pub text: Unescaped<'a>,
    pub wanted: Wanted<'a>,
    pub digits: KeptDigits,
    pub outer: Vec<Open>,
}

#[inline(always)]
pub(super) fn past_spaces(record: &[u8], mut at: usize) -> usize {
    while record.get(at).is_some_and(|&byte| is_space(byte)) {
        at += 1;
    }
    at
}

impl Grammar<'_> {
    /// Reads the value at `at`, and returns its end. `record` is the start of `source`.
    #[inline(always)]
    pub fn value(
        &mut self,
        simd: impl Simd,
        (source, record): (&[u8], &[u8]),
        mut at: usize,
    ) -> Result<usize, Fault> {
        let mut keeps = !matches!(self.wanted, Wanted::None);
        let mut open =
            Open { token: 0, is_object: false, shape: Shape::ROW, length: 0, is_kept: keeps };
        self.outer.clear();
        'value: loop {
            // Whether a list or an object has only just opened.
            let mut is_first = false;
            match record.get(at).copied().unwrap_or(0) {
                b'"' if !keeps
                    && let Some(end) =
                        past_string(simd, source, at + 1).filter(|&end| end <= record.len()) =>
                {
                    at = end
                }
                b'"' => {
                    let start = self.text.length;
                    at = self.text.string(simd, (source, record), at + 1)?;
                    match keeps {
                        true => self.tokens.push(Token::Text(Span::of(start..self.text.length))),
                        false => self.text.length = start,
                    }
                }
                b'-' | b'0'..=b'9' => at = self.number(record, at, keeps)?,
                first @ (b'{' | b'[') => {
                    if self.outer.len() == DEEPEST {
                        return Err(("it is nested more than 1,000 deep", at));
                    }
                    let is_object = first == b'{';
                    let starts_anew = is_object && !self.outer.is_empty();
                    let shape =
                        if starts_anew { self.shapes.inner(open.shape) } else { open.shape };
                    let token = self.tokens.len() as u32;
                    self.outer.push(open);
                    open = Open { token, is_object, shape, length: 0, is_kept: keeps };
                    if keeps {
                        self.tokens.push(Token::Null);
                    }
                    (at, is_first) = (at + 1, true);
                }
                b' ' | b'\t' | b'\n' | b'\r' => {
                    at = past_spaces(record, at);
                    continue;
                }
                _ => at = self.word(record, at, keeps)?,
            }
            // Closes what ends here, and moves to the next value.
            while !self.outer.is_empty() {
                if open.is_object {
                    let expected = self.shapes.expected(open.shape);
                    let length = usize::from(expected.length);
                    let same = simd.same_bytes(&stride_at(source, at), &expected.source);
                    let is_expected = length > 0 && same.trailing_ones() as usize >= length;
                    let key = match is_expected && at + length <= record.len() {
                        true => Some((expected.shape, at + length)),
                        false => match record.get(past_spaces(record, at)) {
                            Some(b'}') => None,
                            _ => Some(self.key(simd, (source, record), at, open.shape)?),
                        },
                    };
                    if let Some(key) = key {
                        (open.shape, at) = key;
                        keeps = open.is_kept && !self.shapes.is_unwanted(open.shape);
                        if keeps != open.is_kept {
                            self.tokens.push(Token::Null);
                        }
                        continue 'value;
                    }
                    at = past_spaces(record, at);
                } else {
                    at = past_spaces(record, at);
                    match record.get(at) {
                        Some(b']') => {}
                        next if is_first || next == Some(&b',') => {
                            at = past_spaces(record, at + usize::from(!is_first));
                            (open.length, keeps) = (open.length + 1, open.is_kept);
                            continue 'value;
                        }
                        _ => return Err(("expected , or ]", at)),
                    }
                }
                if open.is_kept {
                    let end = self.tokens.len() as u32;
                    self.tokens[open.token as usize] = match open.is_object {
                        true => Token::Object { shape: open.shape, end },
                        false => Token::List { length: open.length, end },
                    };
                }
                (at, is_first, open) = (at + 1, false, self.outer.pop().unwrap_or(open));
            }
            return Ok(at);
        }
    }

    /// Reads from the end of an object's last value, or from its brace, to the start of its next.
    #[inline(always)]
    fn key(
        &mut self,
        simd: impl Simd,
        (source, record): (&[u8], &[u8]),
        from: usize,
        earlier: Shape,
    ) -> Result<(Shape, usize), Fault> {
        let past = |at: usize, byte: u8, complaint: &'static str| match past_spaces(record, at) {
            at if record.get(at) == Some(&byte) => Ok(at + 1),
            at => Err((complaint, at)),
        };
        let at = match self.shapes.length(earlier) {
            0 => from,
            MOST_KEYS => return Err(("an object has over a million keys", from)),
            _ => past(from, b',', "expected , or }")?,
        };
        let (at, start) = (past(at, b'"', "expected a key in double quotes")?, self.text.length);
        let at = self.text.string(simd, (source, record), at)?;
        let key = &self.text.buffer[start..std::mem::replace(&mut self.text.length, start)];
        let at = past_spaces(record, past(at, b':', "expected :")?);
        let shape = self.shapes.with_key(earlier, key, || match self.wanted {
            Wanted::Keys(keys) if self.outer.len() == 1 => {
                keys.iter().all(|it| it.as_bytes() != key)
            }
            _ => false,
        });
        self.shapes.expect(earlier, shape, &record[from..at]);
        Ok((shape, at))
    }

    #[inline(always)]
    fn word(&mut self, record: &[u8], at: usize, keeps: bool) -> Result<usize, Fault> {
        let (token, length) = match record.get(at..).unwrap_or_default() {
            [b't', b'r', b'u', b'e', ..] => (Token::Boolean(true), 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Token::Boolean(false), 5),
            [b'n', b'u', b'l', b'l', ..] => (Token::Null, 4),
            [b'N', b'a', b'N', ..] => (Token::Float(f64::NAN), 3),
            rest if rest.starts_with(b"Infinity") => (Token::Float(f64::INFINITY), 8),
            rest if rest.starts_with(b"-Infinity") => (Token::Float(f64::NEG_INFINITY), 9),
            _ => return Err(("expected a value", at)),
        };
        if keeps {
            self.tokens.push(token);
        }
        Ok(at + length)
    }

    #[inline(always)]
    fn number(&mut self, record: &[u8], start: usize, keeps: bool) -> Result<usize, Fault> {
        let is_negative = record[start] == b'-';
        let first = start + usize::from(is_negative);
        let (mut mantissa, mut at) = digits(record, first, 0);
        if at == first {
            return self.word(record, start, keeps);
        } else if record[first] == b'0' && at > first + 1 {
            return Err(("a number starts with 0", first));
        }
        let (whole_end, mut places) = (at, 0);
        if record.get(at) == Some(&b'.') {
            (mantissa, at) = digits(record, at + 1, mantissa);
            places = at - whole_end - 1;
            if places == 0 {
                return Err(("expected a digit", at));
            }
        }
        let has_exponent = matches!(record.get(at), Some(b'e' | b'E'));
        if has_exponent {
            let from = at + 1 + usize::from(matches!(record.get(at + 1), Some(b'+' | b'-')));
            (_, at) = digits(record, from, 0);
            if at == from {
                return Err(("expected a digit", at));
            }
        }
        let (is_integer, count) = (at == whole_end, whole_end - first + places);
        if is_integer && count > MOST_DIGITS {
            return Err(("an integer has over 4,300 digits", start));
        } else if !keeps {
            return Ok(at);
        }
        let token = if is_integer && count <= 18 {
            Token::Integer(if is_negative { -(mantissa as i64) } else { mantissa as i64 })
        } else if count <= 15 && !has_exponent && self.digits != KeptDigits::All {
            // Both are exact as floats, so their quotient is correctly rounded.
            let size = mantissa as i64 as f64 / POWERS_OF_TEN[places];
            Token::Float(if is_negative { -size } else { size })
        } else {
            self.long_number(&record[start..at], is_integer)
        };
        self.tokens.push(token);
        Ok(at)
    }

    fn long_number(&mut self, written: &[u8], is_integer: bool) -> Token {
        let text = str::from_utf8(written).unwrap_or_default();
        let parsed = match is_integer {
            true => text.parse().ok().map(Token::Integer),
            false => {
                text.parse().ok().filter(|_| self.digits == KeptDigits::None).map(Token::Float)
            }
        };
        parsed.unwrap_or_else(|| {
            let range = self.text.length..self.text.length + written.len();
            self.text.length = range.end;
            self.text.buffer[range.clone()].copy_from_slice(written);
            Token::Digits(Span::of(range))
        })
    }
}

const POWERS_OF_TEN: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// `value` with the digits at `at` appended, wrapping, and where they end.
#[inline(always)]
fn digits(record: &[u8], mut at: usize, mut value: u64) -> (u64, usize) {
    while let Some(digit) = record.get(at).map(|byte| byte.wrapping_sub(b'0')).filter(|&it| it < 10)
    {
        (value, at) = (value.wrapping_mul(10).wrapping_add(digit.into()), at + 1);
    }
    (value, at)
}
