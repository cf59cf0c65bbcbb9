//! zstd frames, through the reference library.

use std::cell::Cell;

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_memory_allocation;
use zstd::zstd_safe::{self, CCtx, CParameter, DCtx, DParameter, InBuffer, OutBuffer};

use super::Codec;
use super::stored::{Stored, truncated};
use super::unpack::{Step, Unpack, agrees, damaged};
use crate::error::{Error, ErrorKind, Result};

pub const MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// The longest window that the `zstd` tool writes. Its memory is touched only as it fills.
const LONGEST_WINDOW_LOG: u32 = if usize::BITS == 64 { 31 } else { 30 };
/// A frame that does not state its size is guessed to expand by no more than this.
const LIKELY_RATIO: usize = 8;

pub struct Zstd {
    context: DCtx<'static>,
    begun: bool,
}

/// LZ4 frames share this kind of frame.
pub fn is_skippable_frame(head: &[u8]) -> bool {
    head.split_first().is_some_and(|(first, rest)| first >> 4 == 5 && agrees(rest, b"\x2a\x4d\x18"))
}

impl Zstd {
    pub fn new() -> Result<Self> {
        let mut context = DCtx::try_create().ok_or_else(out_of_memory)?;
        context.set_parameter(DParameter::WindowLogMax(LONGEST_WINDOW_LOG)).map_err(failure)?;
        Ok(Self { context, begun: false })
    }

    /// Decodes a frame that is all at hand straight into `out`, which needs no window and no copy.
    /// Returns its stored and decoded sizes.
    fn whole_frame(&mut self, input: &[u8], out: &mut [u8]) -> Option<(usize, usize)> {
        let frame = &input[..zstd_safe::find_frame_compressed_size(input).ok()?];
        let stated = zstd_safe::get_frame_content_size(frame).ok()?;
        if stated.unwrap_or((frame.len() * LIKELY_RATIO) as u64) > out.len() as u64 {
            return None;
        }
        Some((frame.len(), self.context.decompress(out, frame).ok()?))
    }

    /// Returns the bytes consumed, and the step made.
    fn stream(&mut self, input: &[u8], out: &mut [u8]) -> Result<(usize, Step)> {
        let (mut input, mut out) = (InBuffer::around(input), OutBuffer::around(out));
        let wanted = self.context.decompress_stream(&mut out, &mut input).map_err(failure)?;
        self.begun = wanted > 0;
        Ok((input.pos(), Step { written: out.pos(), ended: wanted == 0 }))
    }
}

impl Unpack for Zstd {
    fn recognises(&self, head: &[u8]) -> bool {
        agrees(head, MAGIC) || is_skippable_frame(head)
    }

    /// A failed call does not say what it wrote, so a call either takes input or gives output.
    fn step(&mut self, stored: &mut dyn Stored, out: &mut [u8]) -> Result<Step> {
        if self.begun {
            let (_, step) = self.stream(&[], out)?;
            if step.written > 0 || step.ended {
                return Ok(step);
            }
        }
        let input = stored.peek(1)?;
        if input.is_empty() {
            return Err(truncated());
        }
        let whole = if self.begun { None } else { self.whole_frame(input, out) };
        let (consumed, step) = match whole {
            Some((consumed, written)) => (consumed, Step { written, ended: true }),
            None => self.stream(input, &mut [])?,
        };
        stored.consume(consumed);
        Ok(step)
    }
}

fn out_of_memory() -> Error {
    Error::new(ErrorKind::Io(None), "there is not enough memory for this zstd stream's window")
}

fn failure(code: zstd_safe::ErrorCode) -> Error {
    match zstd_safe::is_error_kind(code, ZSTD_error_memory_allocation) {
        true => out_of_memory(),
        false => damaged(Codec::Zstd, zstd_safe::get_error_name(code).to_lowercase()),
    }
}

pub fn compress(data: &[u8], level: i32, out: &mut Vec<u8>) -> Result<()> {
    thread_local! {
        static SPARE: Cell<Option<CCtx<'static>>> = const { Cell::new(None) };
    }
    let mut context = SPARE.take().or_else(CCtx::try_create).ok_or_else(out_of_memory)?;
    context.set_parameter(CParameter::CompressionLevel(level)).map_err(failure)?;
    context.set_parameter(CParameter::ChecksumFlag(true)).map_err(failure)?;
    let start = out.len();
    out.resize(start + zstd_safe::compress_bound(data.len()), 0);
    let length = context.compress2(&mut out[start..], data).map_err(failure)?;
    out.truncate(start + length);
    SPARE.set(Some(context));
    Ok(())
}
