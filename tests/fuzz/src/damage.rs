//! Bad input, and what it may cause.

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use mrformats::error::{Error, ErrorKind};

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

/// Bad input must never surface as a bug or as a failure of the disk.
pub fn blames_the_input(error: Error) {
    assert!(!matches!(error.kind(), ErrorKind::Internal | ErrorKind::Io(_)), "{error}");
}
