//! Tokens as JSON text.

use std::io::Write;

use arrow_array::temporal_conversions::{
    date32_to_datetime, time64ns_to_time, timestamp_s_to_datetime,
};

use super::scalar::nanoseconds_in;
use super::{Rows, Shapes, Token, members};

impl Rows {
    pub fn print(&self, row: usize, out: &mut Vec<u8>) {
        let tape = &self.tape;
        print(&tape.tokens, &tape.text, &tape.shapes, self.roots[row], out);
    }
}

pub(super) fn print(tokens: &[Token], text: &[u8], shapes: &Shapes, at: u32, out: &mut Vec<u8>) {
    let mut put =
        |shown: std::fmt::Arguments<'_>| out.write_fmt(shown).expect("a Vec takes any bytes");
    match tokens[at as usize] {
        Token::Null => put(format_args!("null")),
        Token::Boolean(value) => put(format_args!("{value}")),
        Token::Integer(value) => put(format_args!("{value}")),
        Token::Float(value) if value.is_infinite() => {
            put(format_args!("{}Infinity", if value < 0.0 { "-" } else { "" }));
        }
        Token::Float(value) => put(format_args!("{value:?}")),
        Token::Date(days) => {
            put(format_args!("\"{}\"", date32_to_datetime(days).unwrap_or_default().date()));
        }
        Token::Time(time) => {
            put(format_args!("\"{}\"", time64ns_to_time(time).unwrap_or_default()))
        }
        Token::Timestamp { count, unit, zone } => {
            let (size, mark) = (nanoseconds_in(unit), if zone.is_some() { "Z" } else { "" });
            let in_a_second = 1_000_000_000 / size;
            let time = timestamp_s_to_datetime(count.div_euclid(in_a_second)).unwrap_or_default()
                + std::time::Duration::from_nanos((count.rem_euclid(in_a_second) * size) as u64);
            put(format_args!("\"{time:?}{mark}\""));
        }
        Token::Digits(span) | Token::Decimal(span) => out.extend_from_slice(&text[span.range()]),
        Token::Text(span) | Token::Bytes(span) => print_string(&text[span.range()], out),
        token @ (Token::List { .. } | Token::Object { .. }) => {
            let (keys, brackets) = match token {
                Token::Object { shape, .. } => (shapes.keys(shape), b"{}"),
                _ => (Vec::new(), b"[]"),
            };
            out.push(brackets[0]);
            for (number, member) in members(tokens, at).enumerate() {
                out.extend((number > 0).then_some(b','));
                if let Some(key) = keys.get(number) {
                    print_string(key, out);
                    out.push(b':');
                }
                print(tokens, text, shapes, member, out);
            }
            out.push(brackets[1]);
        }
    }
}

fn print_string(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    while let Some(at) = text.iter().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\' | 0xed)) {
        out.extend_from_slice(&text[..at]);
        let mut escape = |unit: u32| out.extend(format!("\\u{unit:04x}").bytes());
        match text[at..] {
            // A lone surrogate.
            [0xed, high @ 0xa0..=0xff, low, ..] => {
                escape(0xd000 | u32::from(high & 0x3f) << 6 | u32::from(low & 0x3f));
                text = &text[2..];
            }
            [0xed, ..] => out.push(0xed),
            [byte @ (b'"' | b'\\' | b'\n' | b'\r' | b'\t'), ..] => out.extend(byte.escape_ascii()),
            _ => escape(text[at].into()),
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
    out.push(b'"');
}
