//! Keys as bytes that sort as the keys do, and are equal only if they are.
//!
//! A key is a tag and its contents. A tuple's are its items and `END`. No key is another followed
//! by zeros, so keys may be padded with them for comparing.

use std::borrow::Cow;
use std::cmp::Ordering;

pub const END: u8 = 0;
pub const NONE: u8 = 1;
pub const NUMBER: u8 = 2;
pub const BYTES: u8 = 3;
pub const TEXT: u8 = 4;
pub const TUPLE: u8 = 5;
/// Follows a zero that is part of a string, and sorts after anything that can follow `END`.
const ESCAPE: u8 = 0xff;
const SIGN: u64 = 1 << 63;
const EXACT: u8 = 1;

#[inline]
fn first_zero(bytes: &[u8]) -> Option<usize> {
    const SHORT: usize = 16; // as most keys are, for which a call would cost more than the search
    if bytes.len() < SHORT {
        bytes.iter().position(|byte| *byte == 0)
    } else {
        memchr::memchr(0, bytes)
    }
}

#[inline]
pub fn put_string(out: &mut Vec<u8>, tag: u8, mut bytes: &[u8]) {
    out.push(tag);
    while let Some(zero) = first_zero(bytes) {
        out.extend_from_slice(&bytes[..=zero]);
        out.push(ESCAPE);
        bytes = &bytes[zero + 1..];
    }
    out.extend_from_slice(bytes);
    out.push(END);
}

fn put_nearest(out: &mut Vec<u8>, number: f64) {
    let bits = (number + 0.0).to_bits(); // Adding makes -0.0 into 0.0.
    out.push(NUMBER);
    out.extend((if bits & SIGN == 0 { bits | SIGN } else { !bits }).to_be_bytes());
}

/// `number` must not be NaN.
#[inline]
pub fn put_float(out: &mut Vec<u8>, number: f64) {
    put_nearest(out, number);
    out.push(EXACT);
}

/// A number that no float equals: the `nearest` one, the `side` of it that the number is on, and
/// bytes that order the numbers there.
pub fn put_inexact(out: &mut Vec<u8>, nearest: f64, side: Ordering, rest: &[u8]) {
    put_nearest(out, nearest);
    put_string(out, EXACT.wrapping_add_signed(side as i8), rest);
}

/// One step through a key.
pub enum Token<'a> {
    None,
    /// The number, or the float nearest to it.
    Number(f64),
    Bytes(Cow<'a, [u8]>),
    Text(Cow<'a, [u8]>),
    Tuple,
    End,
}

/// `None` if the key is cut short.
#[inline]
pub fn take_token<'a>(key: &mut &'a [u8]) -> Option<Token<'a>> {
    Some(match *key.split_off_first()? {
        NONE => Token::None,
        NUMBER => {
            let bits = u64::from_be_bytes(*key.split_off(..8)?.first_chunk()?);
            if *key.split_off_first()? != EXACT {
                take_string(key)?;
            }
            Token::Number(f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN }))
        }
        BYTES => Token::Bytes(take_string(key)?),
        TEXT => Token::Text(take_string(key)?),
        TUPLE => Token::Tuple,
        _ => Token::End,
    })
}

#[inline]
fn take_string<'a>(key: &mut &'a [u8]) -> Option<Cow<'a, [u8]>> {
    let mut string = Cow::Borrowed(key.split_off(..first_zero(key)?)?);
    while let Some(rest) = key.strip_prefix(&[0, ESCAPE]) {
        *key = rest;
        string.to_mut().push(0);
        string.to_mut().extend_from_slice(key.split_off(..first_zero(key)?)?);
    }
    key.split_off_first().map(|_| string)
}

/// The two kinds, if the keys first differ in kind, and so have no order. They may be cut short.
#[inline]
pub fn clash(mut left: &[u8], mut right: &[u8]) -> Option<[&'static str; 2]> {
    if left.first() == right.first() && left.first() != Some(&TUPLE) {
        return None;
    }
    loop {
        let tags = [*left.first()?, *right.first()?];
        if tags[0] != tags[1] {
            let names = ["", "None", "numbers", "bytes", "text", "tuples"];
            let name = |tag: u8| names.get(usize::from(tag)).copied().filter(|_| tag != END);
            return Some([name(tags[0])?, name(tags[1])?]);
        }
        let before = (left, right);
        take_token(&mut left).zip(take_token(&mut right))?;
        if before.0[..before.0.len() - left.len()] != before.1[..before.1.len() - right.len()] {
            return None;
        }
    }
}
