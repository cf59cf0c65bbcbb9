//! What the fuzz targets share.

use std::sync::Arc;

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use mrformats::codec::{Codec, Decoder, Source, Start};
use mrformats::error::{Error, ErrorKind};
use mrformats::parallel::Workers;

/// Reading stops here, so that bombs do not slow the search.
pub const MOST_DECODED: usize = 1 << 20;

/// Changes to a sound file. Random bytes alone would rarely get past its first checksum.
#[derive(Arbitrary, Debug)]
pub struct Damage(Vec<Edit>);

#[derive(Arbitrary, Debug)]
enum Edit {
    Flip(u16, u8),
    Insert(u16, Vec<u8>),
    Remove(u16, u8),
    Cut(u16),
}

impl Damage {
    pub fn apply(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        for edit in &self.0 {
            let (Edit::Flip(at, _) | Edit::Insert(at, _) | Edit::Remove(at, _) | Edit::Cut(at)) =
                edit;
            let at = usize::from(*at) % (bytes.len() + 1);
            match edit {
                Edit::Flip(_, mask) => bytes.get_mut(at).into_iter().for_each(|byte| *byte ^= mask),
                Edit::Insert(_, more) => drop(bytes.splice(at..at, more.iter().copied())),
                Edit::Remove(_, count) => {
                    bytes.drain(at..bytes.len().min(at + usize::from(*count)));
                }
                Edit::Cut(_) => bytes.truncate(at),
            }
        }
        bytes
    }
}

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

/// Bad input must never surface as a bug or as a failure of the disk.
pub fn blames_the_input(error: Error) {
    assert!(!matches!(error.kind(), ErrorKind::Internal | ErrorKind::Io(_)), "{error}");
}
