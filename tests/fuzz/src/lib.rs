//! What the fuzz targets share.

mod codecs;
mod damage;
mod reading;

pub use codecs::{MOST_DECODED, compress, drain, open};
pub use damage::{Damage, blames_the_input};
pub use reading::{Reading, Record, plain_text, read, read_splits, text_layout};
