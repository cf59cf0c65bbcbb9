//! Hadoop's standard Writable classes, and the variable-length integer that they are built on.

const PACKAGE: &str = "org.apache.hadoop.io.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writable {
    Text,
    Bytes,
    Byte,
    Short,
    Int,
    Long,
    VInt,
    VLong,
    Float,
    Double,
    Boolean,
    Null,
    Map,
    SortedMap,
    Md5,
    PrimitiveArray,
}

/// Each class's name, and the id that it has in every MapWritable, if any.
const CLASSES: [(Writable, &str, Option<i8>); 16] = [
    (Writable::Text, "Text", Some(-116)),
    (Writable::Bytes, "BytesWritable", Some(-125)),
    (Writable::Byte, "ByteWritable", None),
    (Writable::Short, "ShortWritable", None),
    (Writable::Int, "IntWritable", Some(-123)),
    (Writable::Long, "LongWritable", Some(-122)),
    (Writable::VInt, "VIntWritable", Some(-114)),
    (Writable::VLong, "VLongWritable", Some(-113)),
    (Writable::Float, "FloatWritable", Some(-124)),
    (Writable::Double, "DoubleWritable", None),
    (Writable::Boolean, "BooleanWritable", Some(-126)),
    (Writable::Null, "NullWritable", Some(-119)),
    (Writable::Map, "MapWritable", Some(-121)),
    (Writable::SortedMap, "SortedMapWritable", Some(-117)),
    (Writable::Md5, "MD5Hash", Some(-120)),
    (Writable::PrimitiveArray, "ArrayPrimitiveWritable", None),
];

impl Writable {
    /// From a full class name, or one of the two aliases that Hadoop resolves.
    pub fn from_class(class: &str) -> Option<Self> {
        match class {
            "long" => Some(Self::Long),
            "null" => Some(Self::Null),
            _ => Self::from_short_name(class.strip_prefix(PACKAGE)?),
        }
    }

    pub fn from_short_name(name: &str) -> Option<Self> {
        CLASSES.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    pub fn from_map_id(id: i8) -> Option<Self> {
        CLASSES.iter().find(|row| row.2 == Some(id)).map(|row| row.0)
    }

    pub fn class(self) -> String {
        format!("{PACKAGE}{}", CLASSES[self as usize].1)
    }

    pub fn map_id(self) -> Option<i8> {
        CLASSES[self as usize].2
    }
}

/// The value and its encoded length, or `None` if `bytes` ends inside it.
#[inline]
pub fn read_vlong(bytes: &[u8]) -> Option<(i64, usize)> {
    let first = *bytes.first()? as i8;
    if first >= -112 {
        return Some((first.into(), 1));
    }
    let negative = first < -120;
    let length = (if negative { -120 - first } else { -112 - first }) as usize;
    let digits = bytes.get(1..=length)?;
    let magnitude = digits.iter().fold(0i64, |sum, &digit| sum << 8 | i64::from(digit));
    Some((if negative { !magnitude } else { magnitude }, 1 + length))
}

#[inline]
pub fn write_vlong(value: i64, out: &mut Vec<u8>) {
    if (-112..=127).contains(&value) {
        return out.push(value as u8);
    }
    let (magnitude, first) = if value < 0 { (!value, -120i8) } else { (value, -112) };
    let length = 8 - magnitude.leading_zeros() as usize / 8;
    out.push((first - length as i8) as u8);
    out.extend_from_slice(&magnitude.to_be_bytes()[8 - length..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variable_integers_have_hadoops_bytes() {
        let cases: [(i64, &[u8]); 7] = [
            (127, b"\x7f"),
            (128, b"\x8f\x80"),
            (256, b"\x8e\x01\x00"),
            (-112, b"\x90"),
            (-113, b"\x87\x70"),
            (-257, b"\x86\x01\x00"),
            (i64::MIN, b"\x80\x7f\xff\xff\xff\xff\xff\xff\xff"),
        ];
        for (value, bytes) in cases {
            let mut written = Vec::new();
            write_vlong(value, &mut written);
            assert_eq!(written, bytes);
            assert_eq!(read_vlong(bytes), Some((value, bytes.len())));
            assert_eq!(read_vlong(&bytes[..bytes.len() - 1]), None);
        }
    }
}
