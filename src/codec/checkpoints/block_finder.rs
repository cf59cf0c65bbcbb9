//! Inflates gzip members a block at a time. Only zlib's C interface tells where blocks start.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_uint};

use libz_rs_sys as zlib;

use crate::codec::Codec;
use crate::codec::deflate::WINDOW_SIZE;
use crate::codec::stored::{Stored, truncated};
use crate::codec::unpack::damaged;
use crate::error::{Error, ErrorKind, Result};

/// zlib's way to ask for a 32 KiB window and a gzip wrapper.
const GZIP_WINDOW_BITS: c_int = 15 + 16;
/// The parts of `data_type` after a call.
const UNUSED_BITS: c_int = 63;
const IN_LAST_BLOCK: c_int = 64;
const BETWEEN_BLOCKS: c_int = 128;

/// The stream is initialised from `new` until `drop`, and boxed because zlib's may not move.
pub struct BlockFinder(Box<zlib::z_stream>);

pub enum Stop {
    InsideBlock,
    /// A block starts this many bits before the first unconsumed byte.
    BlockStart {
        unused_bits: u64,
    },
    /// The member's checksum was right; the next call starts another.
    MemberEnd,
}

impl BlockFinder {
    pub fn new() -> Result<Self> {
        let mut stream = Box::<zlib::z_stream>::default();
        let size = size_of::<zlib::z_stream>() as c_int;
        // SAFETY: the stream is a default one, and the version and size are the library's own.
        match unsafe {
            zlib::inflateInit2_(&mut *stream, GZIP_WINDOW_BITS, zlib::zlibVersion(), size)
        } {
            zlib::Z_OK => Ok(Self(stream)),
            _ => Err(Error::new(ErrorKind::Io(None), "there is not enough memory to inflate")),
        }
    }

    /// Decodes into `out`, at most to the end of a block, and says how many bytes that gave.
    pub fn advance(&mut self, stored: &mut dyn Stored, out: &mut [u8]) -> Result<(usize, Stop)> {
        let (stream, input) = (&mut *self.0, stored.peek(1)?);
        let length = |bytes: &[u8]| c_uint::try_from(bytes.len()).unwrap_or(c_uint::MAX);
        let (offered, room) = (length(input), length(out));
        (stream.next_in, stream.avail_in) = (input.as_ptr(), offered);
        (stream.next_out, stream.avail_out) = (out.as_mut_ptr(), room);
        // SAFETY: the stream is initialised and points into two live slices, within their lengths.
        // No other call reads through those pointers, and this one always sets them first.
        let code = unsafe { zlib::inflate(stream, zlib::Z_BLOCK) };
        stored.consume((offered - stream.avail_in) as usize);
        let written = (room - stream.avail_out) as usize;
        let stop = match code {
            zlib::Z_OK if stream.data_type & (BETWEEN_BLOCKS | IN_LAST_BLOCK) == BETWEEN_BLOCKS => {
                Stop::BlockStart { unused_bits: (stream.data_type & UNUSED_BITS) as u64 }
            }
            zlib::Z_OK => Stop::InsideBlock,
            zlib::Z_STREAM_END => {
                // SAFETY: the stream is initialised.
                unsafe { zlib::inflateReset(stream) };
                Stop::MemberEnd
            }
            // No progress. With input on offer, that was a block that ended within bits it held.
            zlib::Z_BUF_ERROR if offered > 0 => Stop::InsideBlock,
            zlib::Z_BUF_ERROR => return Err(truncated()),
            _ if stream.msg.is_null() => return Err(damaged(Codec::Gzip, "invalid data")),
            _ => {
                // SAFETY: a message that is not null is one of the library's static C strings.
                let message = unsafe { CStr::from_ptr(stream.msg) };
                return Err(damaged(Codec::Gzip, message.to_string_lossy()));
            }
        };
        Ok((written, stop))
    }

    /// The member's last decoded bytes, as far back as a match can reach.
    pub fn history(&self) -> Vec<u8> {
        let (mut history, mut length) = (vec![0; WINDOW_SIZE], 0);
        // SAFETY: the stream is initialised, and zlib promises that 32 KiB is always room enough.
        unsafe { zlib::inflateGetDictionary(&*self.0, history.as_mut_ptr(), &mut length) };
        history.truncate(length as usize);
        history
    }
}

impl Drop for BlockFinder {
    fn drop(&mut self) {
        // SAFETY: the stream is initialised, and is not used again.
        unsafe { zlib::inflateEnd(&mut *self.0) };
    }
}
