//! Text in quotes. Only what JSON forbids there is escaped.

use wide::u8x16;

/// `text` is UTF-8.
#[inline(always)]
pub fn write_string(text: &[u8], out: &mut Vec<u8>) {
    out.reserve(text.len() + 2);
    out.push(b'"');
    write_escaped(text, out);
    out.push(b'"');
}

/// `text` is UTF-8 but for surrogates, in three bytes each. Those become escapes.
#[cold]
pub fn write_string_with_surrogates(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    while let Some(at) = text.windows(3).position(|bytes| bytes[0] == 0xed && bytes[1] >= 0xa0) {
        write_escaped(&text[..at], out);
        write_unit(
            0xd000 | u16::from(text[at + 1] & 0x3f) << 6 | u16::from(text[at + 2] & 0x3f),
            out,
        );
        text = &text[at + 3..];
    }
    write_escaped(text, out);
    out.push(b'"');
}

#[inline(always)]
fn write_escaped(text: &[u8], out: &mut Vec<u8>) {
    // Most keys and many values are short, and two loads that overlap cover them.
    let is_plain = match text.len() {
        0..4 => !text.iter().any(|&byte| needs_escape(byte)),
        4..8 => marks(bytemuck::cast([ends::<4>(text); 2])) == 0,
        8..16 => marks(bytemuck::cast(ends::<8>(text))) == 0,
        16..32 => ends::<16>(text).map(marks) == [0, 0],
        _ => false,
    };
    if is_plain { out.extend_from_slice(text) } else { write_in_blocks(text, out) }
}

#[inline(always)]
fn ends<const N: usize>(text: &[u8]) -> [[u8; N]; 2] {
    [text.first_chunk(), text.last_chunk()].map(|end| *end.expect("the text is long enough"))
}

/// Copies a block before it looks at it, since a copy of a fixed size needs no call.
fn write_in_blocks(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some((block, rest)) = text.split_first_chunk::<32>() {
        out.extend_from_slice(block);
        let [low, high] = ends::<16>(block).map(marks);
        match (low | high << 16).trailing_zeros() as usize {
            32 => text = rest,
            plain => {
                out.truncate(out.len() - 32 + plain);
                write_escape(block[plain], out);
                text = &text[plain + 1..];
            }
        }
    }
    let mut last = [b' '; 32];
    last[..text.len()].copy_from_slice(text);
    let [low, high] = ends::<16>(&last).map(marks);
    let (mut found, mut done) = (low | high << 16, 0);
    while found != 0 {
        let at = found.trailing_zeros() as usize;
        out.extend_from_slice(&text[done..at]);
        write_escape(text[at], out);
        (found, done) = (found & (found - 1), at + 1);
    }
    out.extend_from_slice(&text[done..]);
}

fn needs_escape(byte: u8) -> bool {
    byte < b' ' || byte == b'"' || byte == b'\\'
}

/// A bit for each byte that `needs_escape`.
#[inline(always)]
fn marks(bytes: [u8; 16]) -> u32 {
    let lanes = u8x16::from_array(bytes);
    let is = |byte| lanes.simd_eq(u8x16::splat(byte));
    (lanes.min(u8x16::splat(0x1f)).simd_eq(lanes) | is(b'"') | is(b'\\')).to_bitmask()
}

#[inline(always)]
fn write_escape(byte: u8, out: &mut Vec<u8>) {
    let letter = match byte {
        b'\n' => b'n',
        b'"' | b'\\' => byte,
        b'\r' => b'r',
        b'\t' => b't',
        0x08 => b'b',
        0x0c => b'f',
        _ => return write_unit(byte.into(), out),
    };
    out.extend_from_slice(&[b'\\', letter]);
}

#[cold]
fn write_unit(unit: u16, out: &mut Vec<u8>) {
    out.extend_from_slice(b"\\u");
    out.extend([12, 8, 4, 0].map(|shift| b"0123456789abcdef"[usize::from(unit >> shift & 15)]));
}
