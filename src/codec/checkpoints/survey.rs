//! One pass over one file, to verify it and choose its checkpoints.

use std::sync::Arc;

use super::Point;
use super::block_finder::{BlockFinder, Stop};
use super::file::WindowWriter;
use crate::codec::deflate::GZIP_MAGIC;
use crate::codec::stored::{Buffered, Stored};
use crate::codec::unpack::{HEAD_SIZE, agrees, no_stream};
use crate::codec::{Anchor, Codec, Source, Start};
use crate::error::Result;
use crate::parallel::{Workers, interrupt};
use crate::storage::ReadAt;

/// Decoded bytes between checkpoints that need a window, each of which costs up to 32 KiB.
const WINDOW_SPACING: u64 = 1 << 20;
const BUFFER_SIZE: usize = 256 << 10;

/// Decoded bytes between checkpoints that need no window. A small file keeps nearly all of its
/// own, and a large one with a stream for each line does not swamp the table.
fn spacing(decoded: u64) -> u64 {
    (decoded / 256).clamp(1, 256 << 10)
}

/// The file's decoded size and checkpoints.
pub fn survey(
    codec: Codec,
    file: Arc<dyn ReadAt>,
    windows: &WindowWriter,
    workers: &Workers,
) -> Result<(u64, Vec<Point>)> {
    if codec == Codec::Gzip {
        return survey_gzip(Buffered::new(Source::File(file), 0)?, windows);
    }
    let mut decoder = codec.decoder(Source::File(file), Start::Beginning, u64::MAX, workers)?;
    let (mut buffer, mut points) = (vec![0; BUFFER_SIZE], Vec::new());
    let (mut decoded, mut asked) = (0, 0);
    loop {
        interrupt::check()?;
        match decoder.read(&mut buffer)? {
            0 => return Ok((decoded, points)),
            count => decoded += count as u64,
        }
        while asked < decoded {
            let anchor = decoder.anchor_before(asked).filter(|it| it.decoded > last(&points));
            points.extend(anchor.map(|anchor| Point { anchor, window: None }));
            asked += spacing(asked);
        }
    }
}

fn last(points: &[Point]) -> u64 {
    points.last().map_or(0, |point| point.anchor.decoded)
}

fn survey_gzip(mut stored: Buffered, windows: &WindowWriter) -> Result<(u64, Vec<Point>)> {
    let (mut finder, mut buffer) = (BlockFinder::new()?, vec![0; BUFFER_SIZE]);
    let (mut decoded, mut points) = (0, Vec::new());
    loop {
        let position = stored.position();
        let head = stored.peek(HEAD_SIZE)?;
        if head.is_empty() && position > 0 {
            return Ok((decoded, points));
        }
        if head.is_empty() || !agrees(head, GZIP_MAGIC) {
            return Err(no_stream(Codec::Gzip, position, head));
        }
        if decoded >= last(&points) + spacing(decoded) {
            points
                .push(Point { anchor: Anchor { stored_bit: 8 * position, decoded }, window: None });
        }
        loop {
            interrupt::check()?;
            let (written, stop) = finder.advance(&mut stored, &mut buffer)?;
            decoded += written as u64;
            match stop {
                Stop::MemberEnd => break stored.skip_padding()?,
                Stop::BlockStart { unused_bits } if decoded >= last(&points) + WINDOW_SPACING => {
                    let anchor =
                        Anchor { stored_bit: 8 * stored.position() - unused_bits, decoded };
                    points.push(Point { anchor, window: Some(windows.add(&finder.history())?) });
                }
                _ => {}
            }
        }
    }
}
