//! The start of a SequenceFile.

use crate::codec::Codec;
use crate::codec::signature::Signature;
use crate::error::{Error, Result};
use crate::record::value::Fields;
use crate::record::writable::Writable;

const MAGIC: &[u8] = b"SEQ";
const VERSION: u8 = 6;
/// A damaged length must not make us read a whole file in search of the header's end.
const LONGEST: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct Header {
    pub key_class: String,
    pub value_class: String,
    pub codec: Option<Codec>,
    /// Whole blocks are compressed, rather than each value.
    pub blocks: bool,
    pub metadata: Vec<(String, String)>,
    /// A sync marker: `ff ff ff ff`, then this file's hash.
    pub marker: [u8; 20],
    pub length: usize,
}

impl Header {
    /// `None` if `head` is too short to tell.
    pub fn parse(head: &[u8], at_end: bool) -> Result<Option<Self>> {
        if !head.starts_with(MAGIC) && (at_end || !MAGIC.starts_with(head)) {
            let found = Signature::of(head).map(|signature| format!("it is {signature}"));
            let cause = found.unwrap_or("it does not start with \"SEQ\"".into());
            return Err(Error::corrupt(format!("not a SequenceFile: {cause}")));
        }
        if let Some(version) = head.get(MAGIC.len()).filter(|&&version| version != VERSION) {
            let cause = format!("SequenceFile version {version}; only version {VERSION} is read");
            return Err(Error::corrupt(cause));
        }
        let Some((mut header, codec_class)) = Self::fields(head) else {
            return match at_end || head.len() > LONGEST {
                true => Err(Error::corrupt("the SequenceFile header is cut short or damaged")),
                false => Ok(None),
            };
        };
        if let Some(class) = codec_class {
            let unknown = || Error::corrupt(format!("the codec {class:?} is not supported"));
            header.codec = Some(Codec::from_hadoop_class(&class).ok_or_else(unknown)?);
        } else if header.blocks {
            return Err(Error::corrupt("the header has compressed blocks but no codec"));
        }
        Ok(Some(header))
    }

    fn fields(head: &[u8]) -> Option<(Self, Option<String>)> {
        let text = |fields: &mut Fields<'_>| {
            Some(String::from_utf8_lossy(fields.string(Writable::Text)?).into_owned())
        };
        let fields = &mut Fields(head.get(MAGIC.len() + 1..)?);
        let (key_class, value_class) = (text(fields)?, text(fields)?);
        let [compressed, blocks] = fields.array()?.map(|flag: u8| flag != 0);
        let codec_class = if compressed { Some(text(fields)?) } else { None };
        let entries = 0..u32::try_from(fields.int()?).ok()?;
        let metadata =
            entries.map(|_| Some((text(fields)?, text(fields)?))).collect::<Option<_>>()?;
        let mut marker = [0xff; 20];
        marker[4..].copy_from_slice(fields.bytes(16)?);
        let length = head.len() - fields.0.len();
        let header = Self { key_class, value_class, codec: None, blocks, metadata, marker, length };
        Some((header, codec_class))
    }
}
