//! Refuses to read as text a file that is plainly something else, and says what it is.

use std::sync::Arc;

use super::opening::SharedFile;
use super::{Compression, Input, Spec};
use crate::batch::Layout;
use crate::codec::signature::{SIGNATURE_SIZE, Signature, starts_utf8};
use crate::codec::{Plain, Source, Start};
use crate::error::{Error, ErrorKind, Result};
use crate::parallel::Workers;
use crate::record::Window;
use crate::record::encoding::Encoding;
use crate::split::Segment;
use crate::storage::{FileInfo, FileKind, ReadAt};

impl Spec {
    /// The error for a file that starts with `head`, if that is plainly not this format's text.
    pub(super) fn not_text(&self, file: &FileInfo, head: &[u8]) -> Option<Error> {
        let head = &head[..head.len().min(SIGNATURE_SIZE)];
        let objection = objection(head, &self.layout.text()?.encoding, self.codec(file).is_some());
        let cause = objection.or_else(|| self.layout.objection(head).map(Into::into))?;
        Some(Error::new(ErrorKind::Decode, cause).at(0))
    }
}

impl Input {
    /// Looks at the start of the segment's file. `held` is what the segment's reader has read, which
    /// often is that start; without `may_read`, nothing more is read. False if it must be asked again.
    pub(super) fn refuse_unless_text(
        &self,
        segment: &Segment,
        shared: &SharedFile,
        held: Window<'_>,
        may_read: bool,
    ) -> Result<bool> {
        let Some(layout) = self.spec.layout.text() else { return Ok(true) };
        let takes_any_bytes = matches!(self.spec.compression, Compression::Always(None))
            || matches!(self.spec.layout, Layout::Whole(_));
        let wants_raw_bytes = takes_any_bytes && matches!(layout.encoding, Encoding::Bytes);
        // An exact place in a file comes from a reader that has looked already.
        if wants_raw_bytes || segment.from.is_some() {
            return Ok(true);
        }
        let is_pipe = segment.file.kind == FileKind::Pipe;
        let is_all = held.bytes.len() >= SIGNATURE_SIZE || held.at_end && segment.to.is_none();
        let head = match shared.stored() {
            Some(stored) if may_read && !(held.offset == 0 && is_all) => {
                &self.read_head(segment, stored)?
            }
            _ if held.offset == 0 => &held.bytes[..held.bytes.len().min(SIGNATURE_SIZE)],
            _ => return Ok(true),
        };
        match self.spec.not_text(&segment.file, head) {
            Some(error) => Err(error),
            // A pipe's reader does not wait for more than has come.
            None => Ok(is_all || !is_pipe),
        }
    }

    fn read_head(&self, segment: &Segment, stored: Arc<dyn ReadAt>) -> Result<Vec<u8>> {
        let (source, alone) = (Source::File(stored), Workers::new(Some(1)));
        let mut decoder = match self.spec.codec(&segment.file) {
            Some(codec) => codec.decoder(source, Start::Beginning, 0, &alone)?,
            None => Box::new(Plain::new(source, 0)),
        };
        let (mut head, mut filled) = (vec![0; SIGNATURE_SIZE], 0);
        while filled < head.len() {
            match decoder.read(&mut head[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) => {
                    // Damage is left to the reader that meets it, unless the codec is the wrong one.
                    let is_damage = matches!(error.kind(), ErrorKind::Corrupt);
                    if is_damage && (filled > 0 || segment.decoded) {
                        break;
                    }
                    return Err(error.at(0));
                }
            }
        }
        head.truncate(filled);
        Ok(head)
    }
}

/// Why a file that starts with `head` is not text in `encoding`, if that is plain.
fn objection(head: &[u8], encoding: &Encoding, is_decompressed: bool) -> Option<String> {
    let subject = if is_decompressed { "once decompressed, this" } else { "this" };
    if let Some(signature) = Signature::of(head) {
        let remedy = match is_decompressed {
            true if signature == Signature::Archive("tar") => {
                "its members are read if it is named like a.tar.gz and is in no other archive"
                    .into()
            }
            true => "unpack it first".into(),
            false => signature.remedy(),
        };
        return Some(format!(
            "{subject} is {signature}, not text; {remedy}, or for the bytes as they are pass encoding=None and compression=None"
        ));
    }
    let unit = marked_unit(head, encoding).filter(|&unit| unit != encoding.unit())?;
    let bits = 8 * unit;
    Some(format!(
        "{subject} starts with a UTF-{bits} byte order mark; pass encoding=\"utf-{bits}\""
    ))
}

/// The size of the code units that a UTF-16 or UTF-32 byte order mark announces.
fn marked_unit(head: &[u8], encoding: &Encoding) -> Option<usize> {
    match head {
        _ if matches!(encoding, Encoding::Bytes) => None,
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Some(4),
        // The same two bytes can be dirt before UTF-8, or letters of another encoding.
        [0xff, 0xfe, rest @ ..] | [0xfe, 0xff, rest @ ..] => {
            let is_utf8 = matches!(encoding, Encoding::Utf8);
            let is_wide = rest.contains(&0) || is_utf8 && rest.len() % 2 == 0 && !starts_utf8(rest);
            is_wide.then_some(2)
        }
        _ => None,
    }
}
