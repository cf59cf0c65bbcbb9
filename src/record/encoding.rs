//! Text encodings: how each turns into UTF-8, and where its characters begin.

use std::sync::Arc;

#[derive(Clone)]
pub enum Encoding {
    /// Not decoded at all.
    Bytes,
    Utf8,
    /// UTF-16 or UTF-32. Without a byte order, each file's mark decides.
    Wide {
        unit: usize,
        big_endian: Option<bool>,
    },
    Table(Arc<CharTable>),
    /// Only the caller's decoder knows it. Control bytes stand for themselves.
    Foreign,
}

impl Encoding {
    /// The size that every character's place is a multiple of.
    pub fn unit(&self) -> usize {
        if let Self::Wide { unit, .. } = self { *unit } else { 1 }
    }

    /// Whether a byte under 128 is that ASCII character wherever it stands.
    pub fn is_ascii_bytewise(&self) -> bool {
        match self {
            Self::Table(table) => table.keeps_ascii && !table.is_multi_byte(),
            other => matches!(other, Self::Bytes | Self::Utf8),
        }
    }

    /// The character that starts at `at` and its end, if it is all there. One that is not ASCII
    /// gives a byte over 127.
    #[inline]
    pub fn ascii_at(&self, bytes: &[u8], at: usize) -> Option<(u8, usize)> {
        let first = *bytes.get(at)?;
        match *self {
            Self::Wide { unit, big_endian } => {
                let units = bytes.get(at..at + unit)?;
                let (&low, high) = if big_endian == Some(true) {
                    units.split_last()
                } else {
                    units.split_first()
                }?;
                Some((if high.iter().all(|&byte| byte == 0) { low } else { 0x80 }, at + unit))
            }
            Self::Table(ref table) => {
                let end = Some(at + table.width(&bytes[at..])).filter(|&end| end <= bytes.len())?;
                let [byte, .., length] = table.single[usize::from(first)];
                Some((if length == 1 { byte } else { 0x80 }, end))
            }
            _ => Some((first, at + 1)),
        }
    }

    pub fn needs_mark(&self) -> bool {
        matches!(self, Self::Wide { big_endian: None, .. })
    }

    /// Settles the byte order from a file's first bytes. With no mark it is little-endian.
    pub fn for_file(&self, head: &[u8]) -> Self {
        match *self {
            Self::Wide { unit, big_endian: None } => {
                let mark = Self::Wide { unit, big_endian: Some(true) }.byte_order_mark();
                Self::Wide { unit, big_endian: Some(head.starts_with(&mark)) }
            }
            _ => self.clone(),
        }
    }

    pub fn byte_order_mark(&self) -> Vec<u8> {
        match self {
            Self::Table(_) | Self::Foreign => Vec::new(),
            _ => self.encode("\u{feff}"),
        }
    }

    /// For a table or a foreign encoding, `text` must be line ends only.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        match *self {
            Self::Wide { unit, big_endian } => {
                let units: Vec<u32> = match unit {
                    2 => text.encode_utf16().map(u32::from).collect(),
                    _ => text.chars().map(u32::from).collect(),
                };
                let bytes = |value: u32| match big_endian {
                    Some(true) => value.to_be_bytes()[4 - unit..].to_vec(),
                    _ => value.to_le_bytes()[..unit].to_vec(),
                };
                units.into_iter().flat_map(bytes).collect()
            }
            Self::Table(ref table) => text.chars().map(|c| table.byte_of(c)).collect(),
            _ => text.into(),
        }
    }

    /// Appends `record` as UTF-8. At anything that it cannot decode it stops, and returns false.
    pub fn append_utf8(&self, record: &[u8], out: &mut Vec<u8>) -> bool {
        match *self {
            Self::Bytes | Self::Foreign => false,
            Self::Utf8 => {
                let valid = simdutf8::basic::from_utf8(record).is_ok();
                out.extend_from_slice(if valid { record } else { &[] });
                valid
            }
            Self::Table(ref table) => table.append_utf8(record, out),
            Self::Wide { unit: 2, big_endian: Some(true) } => {
                append_wide(record, |unit| u16::from_be_bytes(unit).into(), out)
            }
            Self::Wide { unit: 2, .. } => {
                append_wide(record, |unit| u16::from_le_bytes(unit).into(), out)
            }
            Self::Wide { big_endian: Some(true), .. } => {
                append_wide(record, u32::from_be_bytes, out)
            }
            Self::Wide { .. } => append_wide(record, u32::from_le_bytes, out),
        }
    }
}

fn append_wide<const UNIT: usize>(
    record: &[u8],
    read: impl Fn([u8; UNIT]) -> u32,
    out: &mut Vec<u8>,
) -> bool {
    let (units, rest) = record.as_chunks();
    let mut units = units.iter().map(|&bytes| read(bytes));
    if units.clone().fold(0, |all, unit| all | unit) < 0x80 {
        out.extend(units.map(|unit| unit as u8));
        return rest.is_empty();
    }
    let mut length = out.len();
    out.resize(length + 4 * units.len(), 0);
    let (room, mut is_valid) = (&mut out[..], rest.is_empty());
    while let Some(unit) = units.next() {
        let character = match char::from_u32(unit) {
            None if UNIT == 2 => {
                let pair = [unit, units.next().unwrap_or(0)].map(|unit| unit as u16);
                char::decode_utf16(pair).next().and_then(Result::ok)
            }
            other => other,
        };
        let Some(character) = character else {
            is_valid = false;
            break;
        };
        length += character.encode_utf8(&mut room[length..][..4]).len();
    }
    out.truncate(length);
    is_valid
}

/// A stateless encoding's characters of one and two bytes, as its own codec decodes them.
pub struct CharTable {
    /// By byte: up to three bytes of UTF-8, then their count, which is 0 for no character.
    single: [[u8; 4]; 256],
    /// Likewise by `lead << 8 | trail`; empty for a one-byte encoding.
    double: Vec<[u8; 4]>,
    /// The length of the character that each byte starts.
    widths: [u8; 256],
    pub keeps_ascii: bool,
}

impl CharTable {
    /// In every multi-byte encoding, a smaller byte is a whole character wherever it stands.
    pub const LEAST_TRAIL_BYTE: u8 = 0x30;

    /// `single` has a character for each byte and `double` for each pair from 0x8000, if it has any,
    /// with U+FFFD for none. `triple_leads` are the bytes that start a three-byte character.
    pub fn new(single: &str, double: &str, triple_leads: &[u8]) -> Self {
        let entry = |c: char| {
            let mut bytes = [0; 4];
            if c != char::REPLACEMENT_CHARACTER && c.len_utf8() < 4 {
                bytes[3] = c.encode_utf8(&mut bytes).len() as u8;
            }
            bytes
        };
        let mut singles = single.chars().map(entry);
        let single: [_; 256] = std::array::from_fn(|_| singles.next().unwrap_or_default());
        let mut double: Vec<_> = double.chars().map(entry).collect();
        if !double.is_empty() {
            double.splice(..0, [[0; 4]; 0x8000]);
        }
        let widths = std::array::from_fn(|byte| match single[byte][3] {
            _ if triple_leads.contains(&(byte as u8)) => 3,
            0 if byte >= 0x80 && !double.is_empty() => 2,
            _ => 1,
        });
        let keeps_ascii = (0..0x80).all(|byte| single[usize::from(byte)] == [byte, 0, 0, 1]);
        Self { single, double, widths, keeps_ascii }
    }

    /// Whether every byte is a character, as in Latin-1.
    pub fn has_every_byte(&self) -> bool {
        self.single.iter().all(|entry| entry[3] > 0)
    }

    pub fn is_multi_byte(&self) -> bool {
        !self.double.is_empty()
    }

    /// The length of the character that `bytes` starts with, which may run past their end.
    pub fn width(&self, bytes: &[u8]) -> usize {
        let width = usize::from(self.widths[usize::from(bytes[0])]);
        let mut trail = bytes[1..].iter().take(width - 1);
        trail.position(|&byte| byte < Self::LEAST_TRAIL_BYTE).map_or(width, |at| at + 1)
    }

    fn byte_of(&self, ascii: char) -> u8 {
        let found = self.single.iter().position(|entry| *entry == [ascii as u8, 0, 0, 1]);
        found.map_or(ascii as u8, |byte| byte as u8)
    }

    fn append_utf8(&self, mut record: &[u8], out: &mut Vec<u8>) -> bool {
        if self.keeps_ascii && record.is_ascii() {
            out.extend_from_slice(record);
            return true;
        }
        out.reserve(3 * record.len() + 1);
        while let [lead, ref rest @ ..] = *record {
            let mut entry = self.single[usize::from(lead)];
            record = rest;
            if entry[3] == 0 {
                let [trail, ref rest @ ..] = *record else { return false };
                match self.double.get(usize::from(lead) << 8 | usize::from(trail)) {
                    Some(&pair) if pair[3] > 0 => (entry, record) = (pair, rest),
                    _ => return false,
                }
            }
            let length = out.len() + usize::from(entry[3]);
            out.extend_from_slice(&entry);
            out.truncate(length);
        }
        true
    }
}
