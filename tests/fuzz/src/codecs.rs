//! Compressing and decoding in memory.

use std::sync::Arc;

use mrformats::codec::{Codec, Decoder, Source, Start};
use mrformats::parallel::Workers;

use crate::blames_the_input;

/// Reading stops here, so that bombs do not slow the search.
pub const MOST_DECODED: usize = 1 << 20;

pub fn compress(codec: Codec, streams: &[Vec<u8>]) -> Vec<u8> {
    let (mut stored, level) = (Vec::new(), codec.level(Some(1)).ok());
    streams.iter().take(4).for_each(|text| codec.compress(text, level, &mut stored).unwrap());
    stored
}

pub fn open(codec: Codec, stored: &[u8], start: Start, threads: usize) -> Box<dyn Decoder> {
    let source = Source::File(Arc::new(stored.to_vec()));
    codec.decoder(source, start, u64::MAX, &Workers::new(Some(threads))).unwrap()
}

/// The bytes before any fault, and whether there was none. `None` for a bomb.
pub fn drain(decoder: &mut dyn Decoder, buffer_size: usize) -> Option<(Vec<u8>, bool)> {
    let (mut text, mut buffer) = (Vec::new(), vec![0; buffer_size]);
    while text.len() < MOST_DECODED {
        match decoder.read(&mut buffer).map_err(blames_the_input) {
            Ok(count) if count > 0 => text.extend(&buffer[..count]),
            outcome => return Some((text, outcome.is_ok())),
        }
    }
    None
}
